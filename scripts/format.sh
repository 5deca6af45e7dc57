#!/bin/bash
# Formats all C++, Python and TypeScript in place, and applies the linters' safe fixes.
source "$(dirname "$0")/common.sh"

bash scripts/install.sh build lint
bash scripts/venv.sh
bash scripts/console_tools.sh
sources '*.cc' '*.h' | xargs -0r clang-format-19 -i
sources '*.py' | xargs -0r build/venv/bin/ruff check --quiet --fix-only
sources '*.py' | xargs -0r build/venv/bin/ruff format --quiet
(cd console && node_modules/.bin/biome check --write)
