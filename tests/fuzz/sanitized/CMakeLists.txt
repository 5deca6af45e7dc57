# The targets under libFuzzer, ASan and UBSan, for `./dev fuzz`. It is a project of its own, so that
# clang compiles only the parsers.
cmake_minimum_required(VERSION 3.25)
project(dsec_fuzz LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
cmake_path(SET src NORMALIZE ${PROJECT_SOURCE_DIR}/../../../src)

set(parsers
    api/e2b/gunzip api/e2b/multipart api/e2b/rpc api/native/body api/native/query
    base/base64 base/error base/files base/json_text base/message base/result base/sha256 base/text
    egress/address egress/inspector egress/names egress/rule
    http/message http/parser http/router
    image/budget image/data_file image/erofs image/erofs_reader image/file_data image/input
    image/json_fields image/layer_builder image/manifest image/name image/overlay_path image/platform
    image/refusal image/tar_reader image/tree image/xattrs
    machine/monitor/answer_check machine/mux node/journal_file node/masking wire/bulk
    wire/protocol
    workflow/build/dockerfile workflow/build/encoding workflow/build/expand workflow/build/ignore
    workflow/build/paths workflow/build/plan workflow/functions/compact_json workflow/judge/compare
    workflow/verify/junit workflow/verify/rewards)
# These read no input, and compile far sooner as they are.
set(support base/log base/loop guest/connection guest/poller model/names)
foreach(list parsers support)
  list(TRANSFORM ${list} PREPEND ${src}/)
  list(TRANSFORM ${list} APPEND .cc)
endforeach()
file(GLOB targets CONFIGURE_DEPENDS ../*.cc)
list(FILTER targets EXCLUDE REGEX "_test\\.cc$")

find_package(spdlog REQUIRED)
add_executable(dsec-fuzz ${parsers} ${targets} ${support})
target_include_directories(dsec-fuzz PRIVATE ${src})
target_compile_definitions(dsec-fuzz PRIVATE _GLIBCXX_ASSERTIONS)
# Dropping what no target reaches spares us the rest of the server.
target_compile_options(dsec-fuzz PRIVATE -w -gline-tables-only -ffunction-sections -fdata-sections)
set_source_files_properties(${parsers} PROPERTIES COMPILE_OPTIONS
                            "-O1;-fsanitize=fuzzer,address,undefined;-fno-sanitize-recover=all")
set_source_files_properties(${targets} PROPERTIES COMPILE_OPTIONS -fsanitize=address)
target_link_options(dsec-fuzz PRIVATE -fsanitize=fuzzer,address,undefined -Wl,--gc-sections,-z,start-stop-gc)
target_link_libraries(dsec-fuzz PRIVATE archive boost_json boost_url crypto expat fmt spdlog::spdlog ssl z)
