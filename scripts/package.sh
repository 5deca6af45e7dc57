#!/bin/bash
# Makes the Debian packages and the SDK's wheel in build/dist.
source "$(dirname "$0")/common.sh"

bash scripts/install.sh package
bash scripts/build.sh
say "Packaging"
rm -rf build/dist
bash scripts/make_packages.sh build/dist
ls -1 build/dist/*
