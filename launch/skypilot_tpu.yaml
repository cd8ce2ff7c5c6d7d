# From the checkout, with the same arguments as in ARGUMENTS below:
#
#   python launch/check_data.py --config=cd &&
#     sky jobs launch launch/skypilot_tpu.yaml --env WORKDIR=gs://BUCKET/run
#
# Only `sky jobs launch` brings a preempted job back; training then resumes from WORKDIR.
name: mscl-tpu
workdir: .

resources:
  accelerators: tpu-v6e-16
  accelerator_args:
    runtime_version: v2-alpha-tpuv6e
  use_spot: true
  job_recovery:
    recover_on_exit_codes: [143] # Training saved on SIGTERM.

envs:
  WORKDIR: null
  ARGUMENTS: --config=cd # Split at spaces.

setup: |
  set -e
  bash launch/worker.sh install

run: |
  .venv/bin/mscl train --distributed --workdir="$WORKDIR" $ARGUMENTS
