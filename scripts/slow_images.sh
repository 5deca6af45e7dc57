#!/bin/bash
# Makes what the slow tests need: build/debian.qcow2, build/docker.tar and build/second-kernel.deb.
source "$(dirname "$0")/common.sh"

bash scripts/disk.sh
root_file_system docker base docker

download() (
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  env -C "$folder" apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$1"
  mv "$folder"/*.deb "$2"
)

kernel=$(LC_ALL=C apt-cache depends linux-image-cloud-amd64 | awk '/Depends:/ { print $2; exit }')
made=$(cached "$kernel.deb" download "$kernel")
link_into_build "$made" second-kernel.deb
