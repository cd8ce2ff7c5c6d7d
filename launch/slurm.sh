#!/usr/bin/env bash
# Submit from a checkout on a shared file system, with the project's environment active:
#
#   launch/slurm.sh --config=cd --workdir=runs/cd
#
# That checks the data first, and fetches a corpus for nodes that have no network. Giving this file
# to sbatch yourself skips the check.
#
# JAX gives each task the GPU that its local number names. So keep one task for each GPU, and ask
# with --gres, not --gpus-per-task. sbatch's own flags override the lines below.
#SBATCH --job-name=mscl
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

if [[ -z "${SLURM_JOB_ID:-}" ]]; then
  JAX_PLATFORMS=cpu mscl train --check-data "$@"
  exec sbatch "$0" "$@"
fi

status=0
# From Slurm 22.05 to 23.11, srun does not inherit this from sbatch.
export SRUN_CPUS_PER_TASK="${SLURM_CPUS_PER_TASK:-1}"
srun mscl train --distributed "$@" || status=$?
# 143 means that training saved on SIGTERM, which comes five minutes before the time limit.
if ((status == 143)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
