#!/bin/bash
# with_reports.sh BUILD COMMAND...: runs tests on the sanitized build in that folder, and fails if any
# of its processes made a report. Needs root. The reports are kept in BUILD/reports.
source "$(dirname "$0")/common.sh"

build=$(realpath "$1")
inbox=$(sed -n 's/^DSEC_REPORTS:INTERNAL=//p' "$build/CMakeCache.txt")
mkdir -m 1777 "$inbox" || die "another run uses $1. If none does, remove $inbox"
started=$(cut -d' ' -f1 /proc/uptime)

# The static programs can only die of an illegal instruction, which the kernel logs.
traps() {
  dmesg | awk -v since="$started" -F'[][]' '$2 + 0 >= since && / traps: dsec-.* invalid opcode/'
}

collect() {
  local status=$?
  traps >"$inbox/traps" || say "The kernel's log is unreadable, so traps show only as failed tests"
  rm -rf "$build/reports"
  find "$inbox" -type f -empty -delete
  mv "$inbox" "$build/reports"
  chown -R --reference="$build" "$build/reports"
  [[ -n $(ls -A "$build/reports") ]] || exit "$status"
  grep -rahE '^SUMMARY|runtime error|traps: ' "$build/reports" | sort | uniq -c >&2 || true
  die "there are reports in $build/reports"
}
trap collect EXIT

export DSEC_TEST_BINARY=$build/bin/dsec DSEC_TEST_REPORTS=$inbox
export DSEC_TEST_SLOWDOWN=${DSEC_TEST_SLOWDOWN:-4}
# These runtimes cannot place their shadow memory on kernels that randomise addresses more widely.
setarch --addr-no-randomize "${@:2}"
