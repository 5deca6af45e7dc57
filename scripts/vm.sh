#!/bin/bash
# Boots Debian's 6.1 kernel with systemd and pure cgroup v2 under emulation, and runs tests there.
source "$(dirname "$0")/common.sh"

time_limit=${DSEC_VM_TIMEOUT:-900}
usage() {
  cat <<END
Usage: ./dev vm [PYTEST_ARG...]   run tests/kernel and the tests marked core, or those named
       ./dev vm --shell           log in; leaving the shell ends the machine

Examples: ./dev vm -k restart
          ./dev vm tests/kernel/test_host.py

A run ends after DSEC_VM_TIMEOUT seconds ($time_limit). The console's log is build/vm/console.log.
END
}
[[ ! ${1:-} =~ ^(-h|--help)$ ]] || { usage && exit; }
[[ $(uname -m) == x86_64 ]] || die "the virtual machine runs this checkout's binary, and is x86-64"

bash scripts/install.sh vm
bash scripts/build.sh
machine=$(bash scripts/vm_disk.sh)

work=$PWD/build/vm
rm -rf "$work" build/reports/vm.xml
mkdir -p "$work/checkout/build/bin" build/reports
trap 'rm -rf "$work/checkout" "$work/checkout.img"' EXIT

sources pytest.ini deploy examples python tests | xargs -0 cp --parents -t "$work/checkout"
cp build/bin/dsec "$work/checkout/build/bin/"
ln build/base.tar "$work/checkout/build/"

if [[ ${1:-} == --shell ]]; then
  terminal=stdio,signal=off input=/dev/stdin time_limit=0
else
  terminal=stdio input=/dev/null
  # Importing a module is slow under emulation, so name only those that have core tests.
  if [[ " $*" != *" tests/"* ]]; then
    mapfile -t modules < <(grep -l 'mark\.core' tests/{kernel/,conformance/,}test_*.py)
    set -- -m core "${modules[@]}" "$@"
  fi
  printf '%s\0' --backends=container "$@" >"$work/checkout/pytest-arguments"
fi
truncate -s 4G "$work/checkout.img"
mke2fs -q -t ext4 -O ^has_journal -d "$work/checkout" "$work/checkout.img"

say "Booting Debian's kernel"
kernel_flags="root=/dev/vda rw rootflags=noinit_itable console=ttyS0 panic=-1 mitigations=off"
kernel_flags+=" loglevel=5 cryptomgr.notests systemd.show_status=no systemd.journald.forward_to_console"
# Never KVM: the test must behave alike everywhere. TMPDIR takes the root disk's changes.
TMPDIR=$work timeout --foreground --kill-after=5 "$time_limit" qemu-system-x86_64 \
  -nodefaults -display none -no-reboot -nic none \
  -machine q35 -accel tcg,thread=multi -cpu Nehalem -smp 2 -m 3G -device virtio-rng-pci \
  -kernel "$machine/vmlinuz" -initrd "$machine/initrd.img" -append "$kernel_flags" \
  -drive "file=$machine/root.img,format=raw,if=virtio,snapshot=on" \
  -drive "file=$work/checkout.img,format=raw,if=virtio,cache=unsafe" \
  -serial "file:$work/console.log" -chardev "$terminal,id=login" -serial chardev:login \
  <"$input" || say "QEMU ended with status $? (124 is the time limit of $time_limit s)"
[[ ${1:-} != --shell ]] || exit 0

debugfs -R "dump /report.xml build/reports/vm.xml" "$work/checkout.img" 2>/dev/null
status=$(debugfs -R "cat /status" "$work/checkout.img" 2>/dev/null)
if [[ $status != 0 ]]; then
  say "The end of build/vm/console.log"
  tail -n 60 "$work/console.log" >&2
  die "the tests in the virtual machine ${status:+failed with status }${status:-did not finish}"
fi
