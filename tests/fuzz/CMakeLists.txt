# The targets on the usual libraries. sanitized/ builds them for libFuzzer; libfuzzer.cc is here too,
# so that lint reads it.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(dsec_fuzz_test ${sources})
target_compile_options(dsec_fuzz_test PRIVATE -O0)
target_compile_definitions(dsec_fuzz_test PRIVATE DSEC_FINDINGS="${CMAKE_CURRENT_SOURCE_DIR}/findings")
target_link_libraries(dsec_fuzz_test PRIVATE dsec_api_e2b dsec_cli_archive dsec_cli_display
                      dsec_cli_registry dsec_egress dsec_image dsec_machine_monitor dsec_node
                      dsec_workflow_build OpenSSL::SSL z GTest::gtest_main)
set_target_properties(dsec_fuzz_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
add_test(NAME dsec_fuzz COMMAND dsec_fuzz_test)
