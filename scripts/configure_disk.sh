#!/bin/bash
# configure_disk.sh before|after ROOT: sets up the Debian disk's system, around its packages.
set -euo pipefail
agent_unit=$(realpath "$(dirname "$0")/../deploy/dsec-agent.service")
cd "$2"

if [[ $1 == before ]]; then
  # A small initial file system is quick to make and to load, which counts under emulation.
  mkdir -p etc/initramfs-tools/conf.d usr/share/initramfs-tools/modules.d
  printf '%s\n' MODULES=list RESUME=none >etc/initramfs-tools/conf.d/dsec
  printf '%s\n' virtio_pci virtio_blk ext4 >usr/share/initramfs-tools/modules.d/dsec
  exit
fi

mkdir -p boot/grub
cp -r usr/lib/grub/i386-pc boot/grub/
chroot . grub-mkimage -O i386-pc -p '(hd0,msdos1)/boot/grub' -o /boot/grub/i386-pc/core.img \
  biosdisk part_msdos ext2
# Debian points these two links at the kernel that was installed last.
cat >boot/grub/grub.cfg <<'END'
linux /vmlinuz root=LABEL=root rw console=tty0 console=ttyS0 loglevel=4 cryptomgr.notests
initrd /initrd.img
boot
END
echo 'LABEL=root / ext4 discard,noinit_itable 0 0' >etc/fstab
printf '%s\n' '127.0.0.1 localhost' '::1 localhost' >etc/hosts

cat >etc/systemd/network/wired.network <<'END'
[Match]
Type=ether
Kind=!*

[Network]
DHCP=ipv4
END

# Whoever reaches the screen or the console can run commands as root anyway.
for getty in getty@tty1 serial-getty@ttyS0; do
  mkdir "etc/systemd/system/$getty.service.d"
  cat >"etc/systemd/system/$getty.service.d/autologin.conf" <<'END'
[Service]
ExecStart=
ExecStart=-/sbin/agetty --autologin root --noclear --keep-baud %I 115200 $TERM
END
done

install -m 644 "$agent_unit" etc/systemd/system/
systemctl --root=. --quiet enable dsec-agent systemd-networkd systemd-resolved
systemctl --root=. --quiet mask timers.target e2scrub_reap.service ldconfig.service \
  systemd-firstboot.service systemd-journal-catalog-update.service
