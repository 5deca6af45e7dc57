find_package(CLI11 REQUIRED)
dsec_folder(APART parser.cc
            USES cli/archive cli/client cli/display cli/eval cli/grading cli/process cli/registry
                 cli/settings cli/shells cli/starter cli/top
                 api/console api/e2b api/fusion api/gateway api/native backend/container backend/fncall backend/vm cluster egress
                 image jail loader node workflow/build workflow/calls)
target_link_libraries(dsec_cli PRIVATE CLI11::CLI11)
# CLI11 is slow to optimise and runs once.
set_source_files_properties(parser.cc PROPERTIES COMPILE_OPTIONS -O0)

add_executable(dsec main.cc)
target_link_libraries(dsec PRIVATE dsec_cli)
