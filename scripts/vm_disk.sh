#!/bin/bash
# Prints the path of the kernel and root disk that ./dev vm boots, and makes them if need be.
source "$(dirname "$0")/common.sh"

key=$({
  packages run test vm-root
  cat src/cli/starter/debian_root.sh tests/kernel/{make_disk,configure_root}.sh
} | content_key)
cached "vm-$key" bash tests/kernel/make_disk.sh
