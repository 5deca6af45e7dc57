#!/bin/bash
# Lints and runs every test; a stage that fails does not stop the next. With arguments, runs only
# pytest, with them.
source "$(dirname "$0")/common.sh"

bash scripts/install.sh build run vm test shells browser package
(($# > 0)) || bash scripts/install.sh lint fuzz
# These mostly wait for the mirror and the disk, so the compiler runs meanwhile.
(
  bash scripts/tools.sh
  bash scripts/venv.sh
  makers=()
  bash scripts/languages.sh &
  makers+=($!)
  bash scripts/e2b_clients.sh &
  makers+=($!)
  bash scripts/frameworks.sh agents &
  makers+=($!)
  if (($# == 0)); then
    bash scripts/vm_disk.sh >/dev/null &
    makers+=($!)
    bash scripts/clean_machine.sh >/dev/null &
    makers+=($!)
  fi
  root_file_system base base
  for maker in "${makers[@]}"; do wait "$maker"; done
) &
preparing=$!
build_preset release dsec dsec-interposer
wait "$preparing" || die "could not make what the tests need; the cause is above the compiler's lines"
(($# == 0)) || {
  as_root build/venv/bin/pytest "$@"
  exit
}

reports=$PWD/build/reports
rm -rf "$reports"
mkdir "$reports"
printf '%-16s %4d s\n' prepare "$SECONDS" >"$reports/summary"

stage() {
  local start=$SECONDS verdict=passed
  say "Stage: $1"
  "${@:2}" || verdict=FAILED
  printf '%-8s %-7s %4d s\n' "$1" "$verdict" $((SECONDS - start)) >>"$reports/summary"
}

trap 'exit 130' INT
# Tests leave the processors idle much of the time, and these take only that.
gently=(env --default-signal nice -n 19)
{
  stage compile "${gently[@]}" cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
  stage parsers "${gently[@]}" bash scripts/fuzz.sh all 0
} &>"$reports/compile.log" &
compiler=$!
stage pytest as_root build/venv/bin/pytest --junit-xml="$reports/pytest.xml" \
  -m "not slow and not alone" --numprocesses 2 --dist loadfile --no-loadscope-reorder
wait "$compiler"
cat "$reports/compile.log"
stage alone as_root build/venv/bin/pytest --junit-xml="$reports/alone.xml" -m "not slow and alone"
stage lint "${gently[@]}" bash scripts/lint.sh &>"$reports/lint.log" &
linter=$!
GTEST_OUTPUT=xml:$reports/ stage ctest as_root ctest --preset release --no-tests=error --timeout 600
# ctest's logs are root's now, and would stop an ordinary user's next run.
as_root rm -rf build/Testing
stage demo bash scripts/demo.sh
stage vm bash scripts/vm.sh
[[ -z ${CI:-} ]] || stage skips build/venv/bin/python scripts/skips.py "$reports"
wait "$linter"

printf '%-16s %4d s\n' all "$SECONDS" >>"$reports/summary"
cat "$reports/lint.log" - "$reports/summary" <<<""
! grep -q FAILED "$reports/summary" || die "a stage failed"
