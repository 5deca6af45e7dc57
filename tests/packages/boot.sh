#!/bin/bash
# boot.sh FOLDER: boots the Debian in FOLDER/root.tar with its own systemd, on this kernel, in new
# namespaces and beneath this process's cgroups. It lists the cgroups that it makes in FOLDER/cgroups.
set -euo pipefail
folder=$1

# Prints "MOUNT_POINT TYPE CONTROLLERS OWN_PATH" for each hierarchy that systemd and dsec need.
hierarchies() {
  local names path
  while IFS=: read -r _ names path; do
    if [[ -z $names ]]; then
      echo "$(findmnt -nfo TARGET -t cgroup2) cgroup2 rw $path"
    elif [[ ,$names, =~ ,(cpu|cpuacct|memory|pids|name=systemd), ]]; then
      echo "$(findmnt -nfo TARGET -t cgroup -O "${names%%,*}") cgroup $names $path"
    fi
  done </proc/self/cgroup
}

make_cgroups() {
  local point path group
  hierarchies >"$folder/hierarchies"
  while read -r point _ _ path; do
    group=$point$path/${folder##*/}
    echo "$group" >>"$folder/cgroups"
    # A v2 group that holds processes cannot hand controllers down.
    mkdir -p "$group"/{outside,inside}
    echo $$ >"$group/outside/cgroup.procs"
    if [[ $point == /sys/fs/cgroup ]]; then
      echo +cpu +memory +pids | tee "$group"/{../,}cgroup.subtree_control >/dev/null
    fi
  done <"$folder/hierarchies"
  exec unshare --mount --pid --net --uts --ipc --kill-child bash "$0" "$folder" enter_cgroups
}

enter_cgroups() {
  local group
  while read -r group; do echo 0 >"$group/inside/cgroup.procs"; done <"$folder/cgroups"
  exec unshare --cgroup bash "$0" "$folder" boot
}

boot() {
  local point type names
  mkdir -m 700 "$folder"/{root,data}
  # Only the data folder needs a disk, and apt is quicker without.
  mount -t tmpfs -o mode=755 tmpfs "$folder/root"
  cd "$folder/root"
  tar --numeric-owner -xf "$folder/root.tar"
  mount --bind --mkdir "$folder/data" var/lib/dsec
  # Read-only, so that nothing in there can change a setting of the host's.
  mount -t proc proc proc
  # dsec sets these two for the namespaces that it makes.
  for names in net user; do mount --bind "proc/sys/$names" "proc/sys/$names"; done
  mount --rbind proc/sys proc/sys
  mount -o remount,bind,ro proc/sys
  mount -t sysfs -o ro sysfs sys
  mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
  while read -r point type names _; do
    mkdir -p ".$point"
    mount -t "$type" -o "$names" cgroup ".$point"
    [[ $names != cpu,* ]] || ln -s "${point##*/}" sys/fs/cgroup/cpu
    [[ $names != *,cpuacct ]] || ln -s "${point##*/}" sys/fs/cgroup/cpuacct
  done <"$folder/hierarchies"
  # Else systemd would mount the other hierarchies, in which it has no group of its own.
  [[ -e sys/fs/cgroup/cgroup.procs ]] || mount -o remount,bind,ro sys/fs/cgroup

  mount -t tmpfs -o mode=755 tmpfs dev
  cp -a /dev/{null,zero,full,random,urandom,tty,fuse,loop-control} dev/
  mkdir dev/pts
  mount -t devpts -o ptmxmode=666,gid=5,mode=620 devpts dev/pts
  ln -s pts/ptmx dev/ptmx
  touch dev/console
  mount --bind "$folder/console" dev/console

  pivot_root . mnt
  umount --lazy /mnt
  mount --make-rshared /
  exec env -i container=dsec-test /lib/systemd/systemd
}

"${2:-make_cgroups}"
