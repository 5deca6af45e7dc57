add_executable(dsec-bare-loop main.cc)
target_link_libraries(dsec-bare-loop PRIVATE dsec_jail dsec_spawner_program)
