#!/usr/bin/env bash
# What tpu.py runs on each worker. gcloud repeats a command after a lost connection, so each of
# these is safe to run twice.
set -euo pipefail
cd "$(dirname "$0")/.."
job="$HOME/mscl_job"
mkdir -p "$job"

is_running() { ! flock --nonblock "$job/lock" true; }

action="$1"
shift
case "$action" in
  install)
    # The image's own Python is too old. An argument names another extra than tpu.
    python3 -m pip install --quiet --upgrade --target "$job/tools" uv
    uv() { "$job/tools/bin/uv" --quiet "$@"; }
    uv venv --allow-existing --python 3.11 .venv
    uv pip install --python .venv --requirement requirements.txt --editable ".[${1:-tpu},ray]"
    ;;
  start)
    # The lock passes to the background job, so there is no moment when nothing holds it.
    exec 9> "$job/lock"
    if ! flock --wait 1 9; then
      echo "$(hostname): training is running already."
      exit
    fi
    rm -f "$job/status" "$job/stopped"
    setsid nohup bash launch/worker.sh supervise "$@" >> "$job/log" 2>&1 < /dev/null &
    ;;
  supervise)
    if [[ "$1" == sweep ]]; then
      # The second argument is the first worker's address. This one's is its own on that network.
      address="$(ip -o route get "$2" | sed -E 's/.* src ([^ ]+).*/\1/')"
      RAY_AUTH_TOKEN="$(cat .ray_token)" PATH="$PWD/.venv/bin:$PATH" \
        bash launch/ray_sweep.sh "$2" "$address" "${@:3}" &
    else
      .venv/bin/mscl train --distributed "$@" &
    fi
    echo $! > "$job/pid"
    status=0
    wait $! || status=$?
    echo "$status" > "$job/status"
    ;;
  stop)
    if is_running; then
      touch "$job/stopped"
      kill -TERM "$(cat "$job/pid")"
    fi
    ;;
  status)
    if is_running; then
      state=running
    elif [[ -e "$job/stopped" ]]; then
      state=stopped
    elif [[ -e "$job/status" ]]; then
      state="exited $(cat "$job/status")"
    else
      state=idle
    fi
    echo "$(hostname) training: $state"
    ;;
  logs)
    touch "$job/log"
    tail -n "$1" "$job/log" | sed "s/^/$(hostname): /"
    ;;
  *)
    echo "Unknown action $action" >&2
    exit 2
    ;;
esac
