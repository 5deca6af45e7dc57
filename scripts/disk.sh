#!/bin/bash
# Makes build/debian.qcow2, a Debian that boots by itself and starts dsec's agent.
source "$(dirname "$0")/common.sh"

bash scripts/install.sh build vm disk
key=$({
  packages disk-root
  cat src/cli/starter/debian_root.sh scripts/{make_disk,configure_disk}.sh deploy/dsec-agent.service
} | content_key)
made=$(cached "debian-$key.qcow2" bash scripts/make_disk.sh)
link_into_build "$made" debian.qcow2
