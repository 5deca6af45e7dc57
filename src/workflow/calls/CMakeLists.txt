dsec_folder(USES backend/fncall base model workflow/calls/runner)
dsec_embed(dsec_workflow_calls RunnerProgram ${PROJECT_BINARY_DIR}/embedded/dsec-runner
           DEPENDS dsec-runner)
