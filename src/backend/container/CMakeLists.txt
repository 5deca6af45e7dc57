dsec_folder(USES base jail metrics model wire)
target_link_libraries(dsec_backend_container PRIVATE dsec_spawner_program)
dsec_embed(dsec_backend_container GuestProgram ${PROJECT_BINARY_DIR}/embedded/dsec-guest
           DEPENDS dsec-guest)
