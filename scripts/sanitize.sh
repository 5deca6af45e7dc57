#!/bin/bash
# sanitize.sh [address|thread] [PYTEST_ARG...]: runs the tests on a sanitized build, or on both in
# turn. With pytest's arguments it leaves out the C++ tests.
source "$(dirname "$0")/common.sh"

presets=(address thread)
if [[ ${1:-} =~ ^(address|thread)$ ]]; then
  presets=("$1")
  shift
fi

bash scripts/install.sh build run vm test shells browser
bash scripts/tools.sh
bash scripts/venv.sh
root_file_system base base
bash scripts/languages.sh
bash scripts/e2b_clients.sh
bash scripts/frameworks.sh agents

targets=(all)
(($# == 0)) || targets=(dsec)
build_preset release dsec-interposer
build_preset trap static-programs

failed=()
for preset in "${presets[@]}"; do
  build_preset "$preset" "${targets[@]}"
  collecting=(as_root bash scripts/with_reports.sh "build/$preset")
  if (($# == 0)); then
    "${collecting[@]}" ctest --test-dir "build/$preset" --output-on-failure --no-tests=error ||
      failed+=("$preset/ctest")
    as_root rm -rf "build/$preset/Testing"
  fi
  # The packages hold the release build.
  "${collecting[@]}" build/venv/bin/pytest --ignore tests/packages "$@" || failed+=("$preset/pytest")
done
((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
