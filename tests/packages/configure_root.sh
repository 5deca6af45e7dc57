#!/bin/bash
# configure_root.sh ROOT MIRROR: a hook of mmdebstrap's. It gives a new Debian a user, and makes the
# folder MIRROR its only source of packages.
#
# MIRROR has Debian's own signed index, and the packages that dsec's dependencies and its starter
# image can ask for. So the tests need no network, and nothing is installed ahead of them.
source "$(dirname "$0")/../../scripts/common.sh"

root=$1 mirror=$2
export APT_CONFIG=$MMDEBSTRAP_APT_CONFIG
read -r origin < <(grep -oE '[a-z]+://[^ ]+' "$root/etc/apt/sources.list")
origin=${origin%/}
needs=$(sed -nE 's/^(Pre-Depends|Depends|Recommends): (\$\{[^}]*\}, )?//p' deploy/debian/control)
needs+=$'\n'$(packages run)
mapfile -t base < <(packages base)

paths() {
  {
    apt-get satisfy -qq --print-uris --install-recommends "$(paste -sd, <<<"$needs")"
    # Both with and without what is there already, which may decide between alternatives.
    apt-get install -qq --print-uris "${base[@]}"
    apt-get install -qq --print-uris -o Dir::State::status=/dev/null '?essential' apt "${base[@]}"
    # shellcheck disable=SC2046 # One word for each package.
    apt-get download -qq --print-uris $(dpkg-query --root="$root" -Wf '${Package} ')
  } | sed -E "s|^'[^']*/(pool/[^']*)'.*|\1|" | sort -u
}

index=$mirror/dists/bookworm
mkdir -p "$index/main/binary-amd64"
cp "$root"/var/lib/apt/lists/*_InRelease "$index/InRelease"
/usr/lib/apt/apt-helper cat-file "$root"/var/lib/apt/lists/*_Packages* >"$index/main/binary-amd64/Packages"

# apt's downloader knows the machine's proxy.
wanted=$(paths)
downloads=()
for path in $wanted; do
  file=$mirror/$(printf %b "${path//%/\\x}")
  mkdir -p "${file%/*}"
  downloads+=("$origin/$path" "$file" "")
done
/usr/lib/apt/apt-helper -qq -o APT::Sandbox::User=root download-file "${downloads[@]}"

cd "$root"
echo 'deb http://127.0.0.1:8000 bookworm main' >etc/apt/sources.list.d/mirror.list
: >etc/apt/sources.list
cat >etc/apt/apt.conf.d/90test <<'END'
APT::Get::Assume-Yes "true";
Acquire::Languages "none";
Acquire::Check-Date "false";
END
echo force-unsafe-io >etc/dpkg/dpkg.cfg.d/90test
chroot . useradd --create-home --shell /bin/bash newcomer
echo 'newcomer ALL=(ALL) NOPASSWD: ALL' >etc/sudoers.d/newcomer
echo '127.0.0.1 localhost' >etc/hosts
# The kernel is shared, so start nothing that would tend to it, or to terminals and disks.
systemctl --root=. --quiet mask console-getty.service getty.target timers.target \
  systemd-{sysctl,binfmt,modules-load,random-seed,pstore,remount-fs,timesyncd}.service \
  systemd-journald-audit.socket e2scrub_reap.service \
  {proc-sys-fs-binfmt_misc.automount,dev-hugepages.mount} \
  sys-{kernel-{config,debug,tracing},fs-fuse-connections}.mount
