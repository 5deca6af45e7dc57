#!/bin/bash
# make_disk.sh QCOW2: makes a Debian disk for a BIOS, with one partition. It mounts nothing.
source "$(dirname "$0")/common.sh"

work=$(mktemp -d -p "${TMPDIR:-/var/tmp}" dsec-disk.XXXXXX)
trap 'as_root rm -rf --one-file-system "$work"' EXIT
root=$work/root raw=$work/raw

say "Making the Debian disk"
# shellcheck disable=SC2016 # mmdebstrap passes the root as $1.
bash scripts/rootfs.sh --include="$(packages disk-root | paste -sd,)" \
  --setup-hook='bash scripts/configure_disk.sh before "$1"' \
  --customize-hook='bash scripts/configure_disk.sh after "$1"' "$work/root.tar"
mkdir "$root"
as_root tar -xf "$work/root.tar" -C "$root" --numeric-owner --xattrs --xattrs-include='*'
as_root ln -sf ../run/systemd/resolve/resolv.conf "$root/etc/resolv.conf"

truncate -s 8G "$raw"
sfdisk --quiet "$raw" <<<'start=1MiB, type=linux, bootable'
as_root mke2fs -q -t ext4 -L root -E offset=$((1 << 20)) -d "$root" "$raw" 8191M
# As built, GRUB's first sector looks for the rest right behind itself.
dd if="$root/boot/grub/i386-pc/boot.img" of="$raw" bs=440 count=1 conv=notrunc status=none
dd if="$root/boot/grub/i386-pc/core.img" of="$raw" bs=512 seek=1 conv=notrunc status=none
qemu-img convert -f raw -O qcow2 "$raw" "$1"
