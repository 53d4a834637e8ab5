#!/usr/bin/env bash
# One run over several GPU nodes, which requeues itself until it is done. Its arguments are those of `mixmatch train`:
#
#     sbatch --nodes 2 experiments/launch/slurm.sbatch cifar10 --batch_size 512 --workdir runs/c10
#
# JAX gives each task one GPU, so the next two counts must be equal.
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=4
#SBATCH --job-name=mixmatch
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

# Slurm 22.05 does not pass --cpus-per-task on to srun.
srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" mixmatch train "$@"
status=$?

# --signal reaches the tasks but not this shell, and they save and exit with 128 + SIGTERM.
# scancel and preemption end this shell too, so it does not get here.
if ((status == 143)); then
    exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
