# From the checkout, with the same arguments as in ARGUMENTS below:
#
#   python launch/check_data.py --config=cd &&
#     sky jobs launch launch/skypilot_v100.yaml --env WORKDIR=gs://BUCKET/run
#
# Only `sky jobs launch` brings a preempted job back; training then resumes from WORKDIR.
# For a sweep, begin ARGUMENTS with `sweep`, and add --secret RAY_AUTH_TOKEN=$(openssl rand -hex 32).
name: mscl-v100
workdir: .

resources:
  infra: gcp # Whose machines have credentials for the bucket.
  accelerators: V100:1
  use_spot: true
  job_recovery:
    recover_on_exit_codes: [143] # Training saved on SIGTERM.

envs:
  WORKDIR: null
  ARGUMENTS: --config=cd # Split at spaces.

setup: |
  set -e
  bash launch/worker.sh install v100

run: |
  export PATH="$PWD/.venv/bin:$PATH"
  set -- $ARGUMENTS
  if [ "$1" = sweep ]; then
    shift
    hosts=($SKYPILOT_NODE_IPS)
    exec launch/ray_sweep.sh "${hosts[0]}" "${hosts[$SKYPILOT_NODE_RANK]}" --workdir="$WORKDIR" "$@"
  fi
  exec mscl train --workdir="$WORKDIR" "$@"
