#!/bin/bash
# Makes build/bin/dsec, build/venv and build/base.tar.
source "$(dirname "$0")/common.sh"

bash scripts/install.sh build run vm
bash scripts/venv.sh
root_file_system base base

say "Building dsec"
[[ -f build/build.ninja ]] || cmake --preset release --log-level=WARNING
cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target dsec
