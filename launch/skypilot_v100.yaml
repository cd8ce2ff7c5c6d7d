# From the checkout, with the same arguments as in ARGUMENTS below:
#
#   python launch/check_data.py --config=cd &&
#     sky jobs launch launch/skypilot_v100.yaml --env WORKDIR=gs://BUCKET/run
#
# Only `sky jobs launch` brings a preempted job back; training then resumes from WORKDIR.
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
  .venv/bin/mscl train --workdir="$WORKDIR" $ARGUMENTS
