#!/bin/bash
# Links the servers that tests start into build/tools. None is installed: Debian's package of one
# would start it as a service, open to the network.
source "$(dirname "$0")/common.sh"

unpack_debian() (
  say "Unpacking $1"
  mkdir "$2"
  cd "$2"
  apt-get download -qq -o APT::Sandbox::User=root "$1"
  dpkg-deb --extract ./*.deb .
  rm ./*.deb
)

from_conda() {
  say "Fetching $1"
  micromamba create --yes --quiet --prefix "$2" --override-channels --channel conda-forge "$1"
}

# debian_program PACKAGE PROGRAM
debian_program() {
  local folder
  if command -v "$2" >/dev/null; then
    ln -sf "$(command -v "$2")" build/tools/
  elif command -v apt-get >/dev/null; then
    folder=$(cached "$1" unpack_debian "$1")
    ln -sf "$folder/usr/bin/$2" build/tools/
  fi
}

# conda_program PACKAGE PROGRAM
conda_program() {
  local folder
  if command -v micromamba >/dev/null; then
    folder=$(cached "$1" from_conda "$1")
    ln -sf "$folder/bin/$2" build/tools/
  else
    say "Without micromamba there is no $2, and the tests that need it will skip"
  fi
}

mkdir -p build/tools
debian_program etcd-server etcd
debian_program docker-registry docker-registry
debian_program prometheus prometheus
debian_program prometheus promtool
conda_program seaweedfs weed
conda_program kubernetes-helm helm
conda_program kubernetes-server kube-apiserver
# E2B's client needs a newer one than Debian has.
conda_program nodejs=26.10.0 node
conda_program nodejs=26.10.0 npm
