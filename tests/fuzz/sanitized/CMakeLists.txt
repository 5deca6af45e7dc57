# The targets under libFuzzer, ASan and UBSan, for `./dev fuzz`. It is a project of its own, so that
# clang compiles only the parsers.
cmake_minimum_required(VERSION 3.25)
project(dsec_fuzz LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
cmake_path(SET src NORMALIZE ${PROJECT_SOURCE_DIR}/../../../src)

set(parsers
    api/e2b/address api/e2b/gunzip api/e2b/multipart api/e2b/rpc api/native/body api/native/query
    base/base64 base/error base/files base/json_text base/message base/result base/sha256 base/text
    cli/archive/pending_file cli/archive/unpack cli/display/printable cli/registry/reference
    egress/address egress/inspector egress/names egress/rule guest/account
    http/message http/parser http/router
    image/budget image/data_file image/decompress image/erofs image/erofs_reader image/file_data
    image/input image/json_fields image/layer_builder image/manifest image/name image/overlay_path
    image/platform image/record image/refusal image/tar_reader image/tree image/xattrs
    jail/tree_stream jail/xattrs machine/monitor/answer_check machine/monitor/qmp machine/mux
    model/composition model/disk_image node/journal_file node/masking node/record
    store/entry store/layer_index store/s3_answers wire/bulk wire/protocol
    workflow/build/copy workflow/build/dockerfile workflow/build/encoding workflow/build/expand
    workflow/build/ignore workflow/build/paths workflow/build/plan workflow/build/spool
    workflow/build/steps workflow/build/tar workflow/build/tree
    workflow/functions/compact_json workflow/judge/compare workflow/verify/junit
    workflow/verify/rewards)
# These read no input, and compile far sooner as they are.
set(support base/log base/loop guest/connection guest/poller model/hooks model/languages
            model/names)
foreach(list parsers support)
  list(TRANSFORM ${list} PREPEND ${src}/)
  list(TRANSFORM ${list} APPEND .cc)
endforeach()
file(GLOB targets CONFIGURE_DEPENDS ../*.cc)
list(FILTER targets EXCLUDE REGEX "_test\\.cc$")

find_package(spdlog REQUIRED)
link_libraries(spdlog::spdlog)
include_directories(${src})
add_compile_definitions(_GLIBCXX_ASSERTIONS)
# Dropping what no target reaches spares us the rest of the server.
add_compile_options(-w -gline-tables-only -ffunction-sections -fdata-sections)

# A folder's files are compiled together, as in the usual build, but for the folders IN_PIECES.
add_library(parsers OBJECT ${parsers})
set_target_properties(parsers PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(file IN LISTS parsers)
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET folder FILENAME folder)
  if(NOT folder MATCHES "^(base|guest|jail)$")
    set_source_files_properties(${file} PROPERTIES UNITY_GROUP ${folder})
  endif()
endforeach()
target_compile_options(parsers PRIVATE -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)

add_executable(dsec-fuzz ${targets} ${support})
set_source_files_properties(${targets} PROPERTIES COMPILE_OPTIONS -fsanitize=address)
target_link_options(dsec-fuzz PRIVATE -fsanitize=fuzzer,address,undefined -Wl,--gc-sections,-z,start-stop-gc)
target_link_libraries(dsec-fuzz PRIVATE parsers archive boost_json boost_url crypto expat fmt lzma ssl z zstd)
