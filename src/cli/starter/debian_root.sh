#!/bin/bash
# debian_root.sh [--mirror=URL] [MMDEBSTRAP_OPTION...]: writes a Debian 12 root file system to standard
# output, as a tar. Needs root. It is part of `dsec image starter`, and makes the checkout's images too.
set -euo pipefail
umask 022
PATH=$PATH:/usr/sbin:/sbin
# Not /tmp, which is often memory, or forbids devices and programs.
export TMPDIR=${TMPDIR:-/var/tmp}

# Prints the machine's apt sources for Debian 12 itself, without third parties' or backports.
debian_sources() {
  local uri suite
  # shellcheck disable=SC2016 # apt expands these.
  apt-get indextargets --format '$(REPO_URI) $(CODENAME)' \
    'Origin: Debian' 'Identifier: Packages' 'Component: main' | sort -u |
    while read -r uri suite; do
      [[ $suite =~ ^bookworm(-updates|-security)?$ ]] || continue
      # Debian's cloud images name a file that lists mirrors.
      if [[ $uri == mirror+file:* ]]; then
        uri=${uri#mirror+file:}
        uri=$(awk '/^[a-z]/ { print $1; exit }' "${uri%/}")
      fi
      echo "deb $uri $suite main"
    done
}

# With no sources, as on another distribution, mmdebstrap takes Debian's own mirror.
mirrors=()
options=()
if [[ ${1:-} == --mirror=* ]]; then
  mirrors=("deb ${1#*=} bookworm main")
  shift
fi
if command -v apt-get >/dev/null; then
  if ((${#mirrors[@]} == 0)); then
    [[ -n $(debian_sources) ]] || apt-get update -qq >&2 || true
    mapfile -t mirrors < <(debian_sources)
  fi
  # The mirror may need the machine's proxy, or its leniency about a snapshot's dates.
  mapfile -t options < <(apt-config dump --no-empty |
    sed -En 's/^Acquire::(https?::|Check-|Retries)/--aptopt=&/Ip')
fi

# Java's installation fails without the manual's folders. The hook takes out what came from this
# machine, and a mirror's password, which no sandbox may read.
# shellcheck disable=SC2016 # mmdebstrap passes the root as $1.
exec mmdebstrap --mode=root --format=tar --variant=apt "${options[@]}" "$@" --dpkgopt=force-unsafe-io \
  --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/info/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/doc/*' \
  --dpkgopt='path-include=/usr/share/doc/*/copyright' --dpkgopt='path-include=/usr/share/man/man[1-9]' \
  --customize-hook='cd "$1/etc" && rm -f apt/apt.conf.d/99mmdebstrap dpkg/dpkg.cfg.d/99mmdebstrap \
    resolv.conf hostname && touch resolv.conf && echo localhost >hostname &&
    sed -i "s|://[^/ ]*@|://|" apt/sources.list' \
  bookworm - "${mirrors[@]}" </dev/null
