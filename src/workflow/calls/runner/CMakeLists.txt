dsec_folder(USES base)
dsec_static_program(dsec-runner FOLDERS dsec_workflow_calls_runner dsec_base)
