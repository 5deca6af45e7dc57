dsec_folder(IN_PIECES USES base)
target_link_libraries(dsec_jail PRIVATE seccomp)
dsec_static_program(dsec-spawner FOLDERS dsec_jail dsec_base)

# A library of its own, because the spawner is itself linked from dsec_jail.
add_library(dsec_spawner_program STATIC)
dsec_embed(dsec_spawner_program SpawnerProgram ${PROJECT_BINARY_DIR}/embedded/dsec-spawner
           DEPENDS dsec-spawner)
