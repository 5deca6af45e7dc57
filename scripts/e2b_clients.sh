#!/bin/bash
# Links E2B's other clients into build/e2b. The newest for Python are in build/venv.
source "$(dirname "$0")/common.sh"

bash scripts/venv.sh

# The packages go ahead of build/venv on the path, which has the rest of what they need.
from_pip() {
  say "Fetching $1"
  build/venv/bin/pip install --quiet --disable-pip-version-check --no-deps --no-compile \
    --target "${*: -1}" "${@:1:$#-1}"
}

from_npm() {
  say "Fetching E2B's clients for JavaScript"
  mkdir "$1"
  cp tests/e2b_clients/js/package{,-lock}.json "$1"
  PATH=$PWD/build/tools:$PATH npm ci --prefix "$1" --silent --ignore-scripts --no-audit --no-fund
}

# python_client NAME REQUIREMENT...
python_client() {
  local folder wanted=("${@:2}" bracex==2.6 dockerfile-parse==2.0.1 protobuf==7.37.1 wcmatch==10.1)
  folder=$(cached "e2b-$(content_key <<<"${wanted[*]}")" from_pip "${wanted[@]}")
  ln -sfn "$folder" "build/e2b/$1"
}

mkdir -p build/e2b
# The first releases that take E2B_SANDBOX_URL. The interpreter's needs a later e2b.
python_client oldest e2b==2.7.0
python_client oldest-interpreter e2b-code-interpreter==2.9.0 e2b==2.26.0

if [[ -e build/tools/npm ]]; then
  folder=$(cached "e2b-js-$(content_key <tests/e2b_clients/js/package-lock.json)" from_npm)
  ln -sfn "$folder" build/e2b/js
fi
