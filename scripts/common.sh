# shellcheck shell=bash
# Sourced by every script: strict mode, the checkout as working directory, and the cache.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Debian keeps the sbin folders out of an ordinary user's PATH.
PATH=$PATH:/usr/sbin:/sbin
export DSEC_DEV_CACHE=${DSEC_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/dsec-dev}
mkdir -p build "$DSEC_DEV_CACHE"

say() { echo "==> $*" >&2; }

die() {
  echo "dev: $*" >&2
  exit 1
}

# Runs a program as root. It keeps our variables, and leaves no bytecode of root's in the checkout.
as_root() {
  if [[ $EUID == 0 ]]; then
    "$@"
    return
  fi
  command -v sudo >/dev/null || die "'$1' needs root, and sudo is not installed"
  local name kept=(PYTHONDONTWRITEBYTECODE=1)
  for name in "${!DSEC_@}" CI TMPDIR GTEST_OUTPUT http_proxy https_proxy no_proxy; do
    [[ ! -v $name ]] || kept+=("$name=${!name}")
  done
  sudo env "${kept[@]}" "$@"
}

# build_preset PRESET TARGET...: builds those targets of a preset of CMake's.
build_preset() {
  local folder=build/${1#release}
  say "Building ${*:2} ($1)"
  [[ -f $folder/build.ninja ]] || cmake --preset "$1" --log-level=WARNING
  cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:2}"
}

# Prints the packages of the given purposes, one a line.
packages() {
  awk -v wanted=" $* " 'index(wanted, " " $1 " ") { for (i = 2; i <= NF; i++) print $i }' \
    scripts/packages.txt | sort -u
}

# Prints the checkout's files that match the patterns, new ones included, each ended by NUL.
sources() {
  local file
  git ls-files -z --cached --others --exclude-standard -- "$@" | while IFS= read -rd '' file; do
    [[ ! -f $file ]] || printf '%s\0' "$file"
  done
}

# Prints a short hash of standard input.
content_key() { sha256sum | cut -c1-16; }

# cached NAME COMMAND...: prints the path of the cache's entry NAME, a file or a folder. If there
# is none, COMMAND makes it at the path given as its last argument. Only whole entries are kept.
cached() (
  entry=$DSEC_DEV_CACHE/$1
  exec 9>"$entry.lock"
  flock 9
  if [[ ! -e $entry ]]; then
    find "$DSEC_DEV_CACHE" -mindepth 1 -maxdepth 1 -mtime +30 -exec rm -rf {} +
    trap 'rm -rf "$entry.new"' EXIT
    rm -rf "$entry.new"
    "${@:2}" "$entry.new" >&2
    mv "$entry.new" "$entry"
  fi
  touch "$entry"
  echo "$entry"
)

# link_into_build FILE NAME: makes build/NAME that file, or a copy of it.
link_into_build() {
  [[ build/$2 -ef $1 ]] || ln -f "$1" "build/$2" 2>/dev/null || cp --reflink=auto "$1" "build/$2"
}

# root_file_system NAME PURPOSE...: makes build/NAME.tar, a Debian with those purposes' packages.
root_file_system() {
  local key made
  key=$({ packages "${@:2}"; cat src/cli/starter/debian_root.sh; } | content_key)
  [[ -e $DSEC_DEV_CACHE/$1-$key.tar ]] || say "Making the $1 image"
  made=$(cached "$1-$key.tar" bash scripts/rootfs.sh --include="$(packages "${@:2}" | paste -sd,)")
  link_into_build "$made" "$1.tar"
}
