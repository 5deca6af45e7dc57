cmake_minimum_required(VERSION 3.25)
project(dsec VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

include(cmake/toolchain.cmake)
include(cmake/sanitizers.cmake)
include(cmake/folders.cmake)

find_package(PkgConfig REQUIRED)
find_package(Boost 1.81 REQUIRED COMPONENTS json url)
find_package(fmt REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
find_package(tl-expected REQUIRED)

option(BUILD_TESTING "Build the tests and the benchmarks' programs" ON)
if(BUILD_TESTING)
  find_package(GTest REQUIRED)
  enable_testing()
endif()

# A folder may include only the folders that it names in USES; docs/architecture.md has the order.
file(GLOB_RECURSE folders CONFIGURE_DEPENDS src/CMakeLists.txt)
foreach(list_file IN LISTS folders)
  cmake_path(GET list_file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

if(BUILD_TESTING)
  add_subdirectory(bench/simulated)
  add_subdirectory(bench/bare)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/crashes)
endif()

include(cmake/install.cmake)
