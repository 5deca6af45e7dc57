#!/bin/bash
# Prints the path of the clean Debian that tests install the packages on, and makes it if need be.
source "$(dirname "$0")/common.sh"

make_machine() {
  say "Making the clean machine"
  mkdir "$1"
  # shellcheck disable=SC2016 # mmdebstrap passes the root as $1.
  bash scripts/rootfs.sh --include="$(packages newcomer | paste -sd,)" \
    --setup-hook='sed -i "/ bookworm main/!d" "$1/etc/apt/sources.list"' \
    --customize-hook="bash tests/packages/configure_root.sh \"\$1\" $(printf %q "$1/mirror")" \
    "$1/root.tar"
  as_root chown -R "$EUID" "$1"
}

key=$({
  packages newcomer run base
  grep -E '^(Pre-Depends|Depends|Recommends):' deploy/debian/control
  cat src/cli/starter/debian_root.sh tests/packages/configure_root.sh
} | content_key)
cached "clean-$key" make_machine
