#!/bin/bash
# rootfs.sh [MMDEBSTRAP_OPTION...] TAR: makes a Debian 12 root file system from this machine's mirror.
source "$(dirname "$0")/common.sh"

log=$(mktemp)
trap 'rm -f "$log"' EXIT
as_root bash src/cli/starter/debian_root.sh "${@:1:$#-1}" >"${!#}" 2>"$log" || {
  tail -n 30 "$log" >&2
  die "mmdebstrap failed"
}
