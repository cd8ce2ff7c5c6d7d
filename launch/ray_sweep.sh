#!/usr/bin/env bash
# Run this on every host. They form a Ray cluster, and the first runs a sweep on it:
#
#   RAY_AUTH_TOKEN=SECRET launch/ray_sweep.sh FIRST_HOSTS_ADDRESS THIS_HOSTS_ADDRESS ARGUMENTS...
#
# Ray listens on the hosts' network, and serves only those that have the token.
set -euo pipefail
head="$1" address="$2"
shift 2
: "${RAY_AUTH_TOKEN:?Set it to the same secret on every host.}"
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

# A port of our own, and no "ray stop", since SkyPilot has another Ray on these hosts.
port=6391
node=(ray start --block --node-ip-address="$address" --disable-usage-stats)
if [[ "$address" != "$head" ]]; then
  for _ in $(seq 600); do
    (: > "/dev/tcp/$head/$port") 2> /dev/null && break
    sleep 1
  done
  "${node[@]}" --address="$head:$port" || true # It ends with an error once the first host's does.
  exit
fi

"${node[@]}" --head --port="$port" --include-dashboard=false &
ray=$!
trap 'kill "$ray"; wait "$ray" || true' EXIT
until ray health-check --address="$head:$port" &> /dev/null; do
  kill -0 "$ray"
  sleep 1
done
mscl sweep --cluster="$head:$port" "$@" &
sweep=$!
trap 'kill -TERM "$sweep"; wait "$sweep"' TERM # Its runs then save.
wait "$sweep"
