#!/usr/bin/env bash
# Train on several nodes. Prepare the data first, in a folder that all nodes see, and from there:
#   sbatch recipes/slurm.sh big [KEY=VALUE...]
# Before its time runs out, the job saves and queues itself again.
#SBATCH --job-name=mtkit
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=240  # seconds for the save, from torch 2.12; else 30

# One process for each GPU. On nodes without GPUs: PROCESSES=2 sbatch --gpus-per-node=0 ...
first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 \
  torchrun --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node="${PROCESSES:-gpu}" \
  --rdzv-backend=c10d --rdzv-id="$SLURM_JOB_ID" \
  --rdzv-endpoint="$first_node:$((20000 + SLURM_JOB_ID % 10000))" \
  -m mtkit train "$@" &
training=$!

save_and_requeue() {
  scancel --signal=TERM "$SLURM_JOB_ID"  # to the job's steps, not to this script
  wait $training || true
  scontrol requeue "$SLURM_JOB_ID"
}
trap save_and_requeue USR1
wait $training
