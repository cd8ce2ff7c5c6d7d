#!/usr/bin/env bash
# Submit from a checkout on a shared file system, with the project's environment active:
#
#   launch/slurm.sh --config=cd --workdir=runs/cd
#   JOBS=16 launch/slurm.sh sweep --config=memory_vs_batch --workdir=runs/memory
#
# That checks the data first, and fetches a corpus for nodes that have no network. Giving this file
# to sbatch yourself skips the check. A sweep is an array of JOBS jobs, 8 by default, with one GPU
# each. With --dry-run first, it checks the config and prints what it would submit.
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
  submit=(sbatch) check=--check-data command=(train)
  if [[ "${1:-}" == --dry-run ]]; then
    shift
    submit=(echo sbatch) check=--check-config
  fi
  if [[ "${1:-}" == sweep ]]; then
    submit+=(--array="0-$((${JOBS:-8} - 1))" --ntasks-per-node=1 --gres="${SBATCH_GRES:-gpu:1}")
    check="${check/check-config/dry-run}" command=()
  fi
  JAX_PLATFORMS=cpu mscl "${command[@]}" "$@" "$check"
  exec "${submit[@]}" "$0" "$@"
fi

status=0 job="$SLURM_JOB_ID"
# From Slurm 22.05 to 23.11, srun does not inherit this from sbatch.
export SRUN_CPUS_PER_TASK="${SLURM_CPUS_PER_TASK:-1}"
if [[ "${1:-}" == sweep ]]; then
  # One job of an array has the array's own number, which would requeue them all.
  job="${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
  srun mscl "$@" --shard="$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" || status=$?
else
  srun mscl train --distributed "$@" || status=$?
fi
# 143 means that training saved on SIGTERM, which comes five minutes before the time limit.
if ((status == 143)); then
  scontrol requeue "$job"
fi
exit "$status"
