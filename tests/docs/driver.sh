#!/bin/bash
# Runs the shell commands of one page. interpreters.py gives the orders, and the pages' set-ups use
# the functions.
set -Euo pipefail
[[ /var/lib -ef $PLACE/folders/-var-lib ]] || exit 1 # Never on the host's own folders.

# Unlike `set -e`, this also sees a failure within `export A=$(...)`.
trap 'echo "$? $BASH_COMMAND" >>"$PLACE/failures"' ERR
trap stop_all EXIT

# wait_for CONDITION [PROCESS]: gives up if PROCESS ends first.
wait_for() {
  local deadline=$((SECONDS + PATIENCE))
  until (trap - ERR && eval "$1") &>"$PLACE/condition"; do
    if ((SECONDS > deadline)) || ! kill -0 "${2:-$$}" 2>/dev/null; then
      echo "gave up waiting for: $1"
      tail -n 20 "$PLACE/condition" "${LOG:-/dev/null}"
      return 1
    fi
    sleep 0.03
  done
}

# serve COMMAND CONDITION: starts COMMAND, and returns once CONDITION passes. Its log is $LOG.
serve() {
  LOG=$(mktemp "$PLACE/served-XXXXXX.log")
  eval "exec $1" &>"$LOG" &
  wait_for "$2" $!
}

stop_all() {
  local job
  for job in $(jobs -p | tac); do
    kill "$job" 2>/dev/null || true
    wait "$job" || true
  done
}

# Ends all that runs, and starts a server that has only the images of $STORE.
start_afresh() {
  forget_server
  mkdir -m 700 /var/lib/dsec
  # Links do not cross mounts, so this takes the folder's path outside.
  cp -al "$STORE" "$PLACE/folders/-var-lib/dsec/store"
  serve "dsec serve --listen 0.0.0.0:7437 --config $PLACE/settings.toml" answers
  DSEC_API_KEY=$(</var/lib/dsec/admin.key)
  export DSEC_URL=http://127.0.0.1:7437 DSEC_API_KEY
}

forget_server() {
  stop_all
  [[ ! -e /var/lib/dsec/lock ]] || dsec reset || exit
  rm -rf /var/lib/dsec
}

listens() { [[ -n $(ss -Hltn "sport = $1") ]]; }
answers() { curl -fsk -m 5 "${1:-http://127.0.0.1:7437}/healthz"; }

while read -r; do
  # shellcheck source=/dev/null
  source "$PLACE/step.sh" </dev/null
  echo $? >&"$ANSWERS"
done
