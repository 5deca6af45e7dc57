add_library(dsec-interposer MODULE interposer.cc)
target_compile_options(dsec-interposer PRIVATE -fno-exceptions -U_FORTIFY_SOURCE)
set_target_properties(dsec-interposer PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
