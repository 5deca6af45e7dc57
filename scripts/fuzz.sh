#!/bin/bash
# fuzz.sh [NAME|all] [SECONDS]: runs libFuzzer on one target of tests/fuzz, or on each in turn.
# With 0 seconds it only replays the seeds, the findings and the corpus.
source "$(dirname "$0")/common.sh"

wanted=${1:-all} seconds=${2:-30}
[[ $seconds =~ ^(0|[1-9][0-9]*)$ ]] || die "SECONDS must be a whole number, not '$seconds'"
length=-max_total_time=$seconds
((seconds > 0)) || length=-runs=0

bash scripts/install.sh build fuzz
say "Building the targets"
[[ -f build/fuzz/build.ninja ]] ||
  cmake -S tests/fuzz/sanitized -B build/fuzz -G Ninja -DCMAKE_CXX_COMPILER=clang++-19 --log-level=WARNING
cmake --build build/fuzz --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"

mkdir -p build/fuzz/{corpus,findings,logs}
names=$(env -C build/fuzz/corpus -u DSEC_FUZZ_TARGET ../dsec-fuzz)
if [[ $wanted != all ]]; then
  grep -qxF -- "$wanted" <<<"$names" || die "there is no target '$wanted'; there are: ${names//$'\n'/ }"
  names=$wanted
fi

sanitizers=(ASAN_SYMBOLIZER_PATH=/usr/bin/llvm-symbolizer UBSAN_OPTIONS=print_stacktrace=1)
failed=()
for name in $names; do
  log=build/fuzz/logs/$name.log
  find tests/fuzz/findings -name "$name-*" -exec cp -t "build/fuzz/corpus/$name" {} +
  # Some targets mount a file system of their own.
  if as_root env "${sanitizers[@]}" DSEC_FUZZ_TARGET="$name" build/fuzz/dsec-fuzz \
    "$length" -max_len=4096 -timeout=20 -print_final_stats=1 -print_funcs=0 \
    -artifact_prefix="build/fuzz/findings/$name-" "build/fuzz/corpus/$name" &>"$log"; then
    printf '%-14s %s\n' "$name" "$(grep '^Done ' "$log")"
  else
    failed+=("$name")
    printf '%-14s FAILED, see %s\n' "$name" "$log"
    grep -aE 'broken: |runtime error|Assertion|^SUMMARY|Test unit written' "$log" || true
  fi
done
((${#failed[@]} == 0)) || die "findings in: ${failed[*]}"
