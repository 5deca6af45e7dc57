#!/bin/bash
# frameworks.sh agents|trainers: makes build/frameworks/NAME, a Python with the SDK and the packages
# of tests/frameworks/pins/NAME.txt, unless it is up to date. "trainers" takes 7 GB.
# frameworks.sh --pin NAME: writes that list anew from NAME.in.
source "$(dirname "$0")/common.sh"

name=${*: -1}
pins=tests/frameworks/pins/$name
[[ $# -gt 0 && -e $pins.in ]] || die "usage: frameworks.sh [--pin] agents|trainers"

# pip takes minutes for these hundreds of packages.
fetch_uv() {
  /usr/bin/python3 -m venv "$2"
  "$2/bin/pip" install --quiet --disable-pip-version-check "$1"
}

fetch_python() {
  say "Fetching $1"
  micromamba create --yes --quiet --prefix "$2" --override-channels --channel conda-forge "$1"
}

# Harbor needs 3.12, and verl nothing newer.
python=/usr/bin/python3
if ! "$python" -c 'import sys; sys.exit(sys.version_info[:2] != (3, 12))'; then
  if ! command -v micromamba >/dev/null; then
    say "Without micromamba there is no Python 3.12, and the tests of frameworks will skip"
    exit
  fi
  python=$(cached python-3.12.15 fetch_python python=3.12.15)/bin/python
fi
uv=$(cached uv-0.13.15 fetch_uv uv==0.13.15)/bin/uv
export UV_CACHE_DIR=$DSEC_DEV_CACHE/uv-cache UV_SYSTEM_CERTS=1 UV_PYTHON_DOWNLOADS=never

if [[ $1 == --pin ]]; then
  exec "$uv" pip compile --quiet --upgrade --python "$python" --no-annotate \
    --custom-compile-command "scripts/frameworks.sh --pin $name" "$pins.in" --output-file "$pins.txt"
fi

venv=build/frameworks/$name
mkdir -p build/frameworks
exec 8>"$venv.lock"
flock 8
key=$({ pwd -P; echo "$python"; cat "$pins.txt" python/pyproject.toml; } | content_key)
[[ ! -e $venv/made-$key ]] || exit 0

say "Making $venv"
"$uv" venv --quiet --clear --python "$python" "$venv"
"$uv" pip install --quiet --python "$venv" --no-deps --requirements "$pins.txt" --editable ./python
touch "$venv/made-$key"
