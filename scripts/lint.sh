#!/bin/bash
# Runs every check of format, style and types, and fails at the end if any did.
source "$(dirname "$0")/common.sh"

bash scripts/install.sh build lint
bash scripts/venv.sh
bash scripts/console_tools.sh
# Never built. It gives clang-tidy the command of each file.
cmake --preset release -B build/lint -DDSEC_UNITS=OFF --log-level=WARNING >/dev/null

failed=()

# check NAME PATTERN... -- COMMAND...: runs COMMAND on the files that match.
check() {
  local name=$1 patterns=()
  shift
  while [[ $1 != -- ]]; do
    patterns+=("$1")
    shift
  done
  say "$name"
  sources "${patterns[@]}" | xargs -0r "${@:2}" || failed+=("$name")
}

check clang-format '*.cc' '*.h' -- clang-format-19 --dry-run --Werror
check "ruff format" '*.py' -- build/venv/bin/ruff format --check
check "ruff check" '*.py' -- build/venv/bin/ruff check
check mypy '*.py' ':!tests/' ':!*/tests/*' -- build/venv/bin/mypy
check shellcheck '*.sh' '*.bash' 'deploy/debian/*.p*' dev .ci/run -- shellcheck
check tsc console/tsconfig.json -- console/node_modules/.bin/tsc --project
check biome console/biome.json -- sh -c 'cd console && node_modules/.bin/biome check --error-on-warnings'
check clang-tidy '*.cc' -- build/venv/bin/python scripts/tidy.py

((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}. ./dev format mends what a tool can."
