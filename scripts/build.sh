#!/bin/bash
# Makes build/bin/dsec, build/venv and build/base.tar.
source "$(dirname "$0")/common.sh"

bash scripts/install.sh build run vm
bash scripts/venv.sh
root_file_system base base
build_preset release dsec
