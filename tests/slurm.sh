#!/usr/bin/env bash
# Runs recipes/slurm.sh on a one-machine Slurm cluster of its own, with two CPU processes. The time
# limit's signal interrupts the job, which requeues itself and must end with an unbroken run's weights.
# Needs root, and Debian's slurmctld slurmd slurm-client munge. It takes about five minutes.
set -euo pipefail
recipe=$(realpath "$(dirname "$0")/../recipes/slurm.sh")
work=$(mktemp -d) daemons=()
chmod 755 "$work"
cd "$work"
trap 'timeout 10 scancel --name=mtkit || true; kill "${daemons[@]}"; wait; rm -rf "$work"' EXIT

export SLURM_CONF=$work/slurm.conf OMP_NUM_THREADS=1 CUDA_VISIBLE_DEVICES='' GLOO_SOCKET_IFNAME=lo
cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=localhost
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$work/munge.socket,cred_expire=10
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=localhost CPUs=2
PartitionName=all Nodes=localhost Default=YES
END
mungekey --keyfile=munge.key
munged --foreground --force --key-file=munge.key --socket="$work/munge.socket" \
  --pid-file=munge.pid --seed-file=munge.seed 2>munged.log &
daemons+=($!)
sleep 1
slurmctld -D 2>slurmctld.log &
daemons+=($!)
slurmd -D -N localhost 2>slurmd.log &
daemons+=($!)

keys=(demo train.steps=2400 train.save_every=200 model.dropout=0.1)
mtkit prepare demo >/dev/null
mtkit train "${keys[@]}" --devices 2 --out unbroken

sed '/--gpus-per-node/d' "$recipe" >job.sh
job=$(PROCESSES=2 sbatch --parsable --nodes=1 --cpus-per-task=2 --output=job.log job.sh "${keys[@]}")
is_queued() { [ -n "$(squeue --noheader --jobs="$job")" ]; }

# Once it trains, bring its limit so near that the signal is due. Give it time again after the requeue.
while is_queued && [ ! -d runs/demo/checkpoints/step-200 ]; do sleep 1; done
scontrol update JobId="$job" TimeLimit=5
while is_queued && [[ $(scontrol show job "$job") == *Restarts=0* ]]; do sleep 1; done
scontrol update JobId="$job" TimeLimit=60
while is_queued; do sleep 1; done

cat job.log
scontrol show job "$job" | grep -E 'JobState=COMPLETED|Restarts=[1-9]' | tee summary
[ "$(wc -l <summary)" = 2 ]
grep -q Resuming job.log
cmp {unbroken,runs/demo}/checkpoints/step-2400/model.safetensors
echo "The requeued job ended with the weights of an unbroken run."
