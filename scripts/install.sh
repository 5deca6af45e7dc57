#!/bin/bash
# install.sh PURPOSE...: installs the packages that those purposes lack.
source "$(dirname "$0")/common.sh"

purposes=("$@")
# Debian's npm conflicts with a Node from elsewhere, which brings its own.
if [[ " $* " == *" build "* ]] && ! command -v npm >/dev/null; then purposes+=(npm); fi
mapfile -t wanted < <(packages "${purposes[@]}")

if ! grep -qx 'VERSION_CODENAME=bookworm' /etc/os-release; then
  # We cannot tell what is missing here, so say it once and let the build find out.
  told=build/told-$(content_key <<<"${wanted[*]}")
  [[ -e $told ]] || say "This is not Debian 12. Install your system's equivalents of: ${wanted[*]}"
  touch "$told"
  exit 0
fi

installed=$(dpkg-query -Wf '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' | sort -u)
mapfile -t missing < <(comm -23 <(printf '%s\n' "${wanted[@]}") - <<<"$installed")
((${#missing[@]} > 0)) || exit 0

say "Installing ${missing[*]}"
# One broken third-party source fails the update, though Debian's lists did arrive.
as_root apt-get update -qq || say "apt-get update failed; trying with the lists at hand"
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
  -o DPkg::Lock::Timeout=300 "${missing[@]}" >build/apt.log || {
  tail -n 30 build/apt.log >&2
  die "could not install ${missing[*]}"
}
