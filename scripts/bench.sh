#!/bin/bash
# Runs the named benchmarks, or all, each against a server of its own.
# DSEC_BENCH_IMAGE, the tar of a root file system with pytest, replaces the image of `layers`.
# DSEC_BENCH_KINDS, words with commas between, chooses among the rows of `growth`.
# DSEC_HUMANEVAL is the path of the problems for `humaneval`.
# DSEC_BENCH_SANDBOXES replaces the 10,000 of `console` and `crowd`, and DSEC_BENCH_SECONDS the minute
# of `sustain` and the 20 minutes of `unruly`.
source "$(dirname "$0")/common.sh"

self_served=(sustain crowd stampede transfer unruly growth
  relay pause classes agents burst merge vm-start vm-idle vm-share vm-free
  console cluster-scale cluster-hop cluster-faults)
known=(start exec density flood layers call humaneval verify e2b soak "${self_served[@]}")
known+=(plot)
(($# > 0)) || set -- "${known[@]}"
for name in "$@"; do
  [[ " ${known[*]} " == *" $name "* ]] || die "no benchmark '$name'; there are: ${known[*]}"
done

bash scripts/install.sh bench
[[ " $* " != *" console "* ]] || bash scripts/install.sh browser
bash scripts/build.sh
[[ $* != *sustain* ]] || cmake --build build --target dsec-bare-loop
if [[ $* == *cluster-* ]]; then
  bash scripts/install.sh test
  bash scripts/tools.sh
  cmake --build build --target dsec-simulated-nodes
fi

compress() {
  say "Compressing $1"
  pigz -c "$1" >"$2"
}

if [[ " $* " == *" layers "* ]]; then
  [[ -v DSEC_BENCH_IMAGE ]] || bash scripts/languages.sh
  image=${DSEC_BENCH_IMAGE:-build/languages.tar}
  key=$(content_key <"$image")
  archive=$(cached "bench-$key.tar.gz" compress "$image")
fi

# The peers' cgroups go beneath our own, which systemd must first hand over.
scope=()
[[ ! -d /run/systemd/system ]] || scope=(systemd-run --quiet --scope --property=Delegate=yes)

echo "$(nproc) x$(sed -n '/^model name/{s/.*://p;q}' /proc/cpuinfo), Linux $(uname -r)," \
  "load $(cut -d' ' -f1 /proc/loadavg)"
for name in "$@"; do
  if [[ $name == layers ]]; then
    as_root build/venv/bin/python -m bench layers "$archive"
  elif [[ $name == plot ]]; then
    build/venv/bin/python -m bench.plot
  elif [[ " ${self_served[*]} " == *" $name "* ]]; then
    as_root build/venv/bin/python -m bench "$name"
  else
    as_root bash scripts/with_server.sh "${scope[@]}" build/venv/bin/python -m bench "$name"
  fi
done
