#!/bin/bash
#SBATCH --job-name=ml-fio.TIME
#SBATCH --output=ROOT/fio/0/stdout.txt
#SBATCH --error=ROOT/fio/0/stderr.txt
#SBATCH --partition=main
#SBATCH --account=ml
#SBATCH --reservation=night
#SBATCH -N 2
#SBATCH --gpus-per-node=8
#SBATCH --gres=gpu:8
#SBATCH --ntasks-per-node=8
#SBATCH --exclusive

export SLURM_JOB_MASTER_NODE=$(scontrol show hostname $SLURM_JOB_NODELIST | head -n 1)
export NCCL_IB_TIMEOUT=20

srun --export=ALL --mpi=none -N2 --ntasks-per-node=2 --ntasks=4 --output=ROOT/fio/0/mapping-stdout.txt --error=ROOT/fio/0/mapping-stderr.txt --reservation night bash -c 'echo "$(date): $(hostname):node $SLURM_NODEID:rank $SLURM_PROCID."'
srun --export=ALL --mpi=none -N2 --ntasks=2 --ntasks-per-node=1 --output=ROOT/fio/0/metadata/node-%N.toml --error=ROOT/fio/0/metadata/nodes.err --reservation night bash -c "$(cat ROOT/node_facts.sh)"

srun --export=ALL -N2 --ntasks-per-node=2 --ntasks=4 --kill-on-bad-exit=1 --reservation night bash -c 'source ROOT/fio/0/env_vars.sh; fio --rw=read --iodepth=4 --thread /jobs/a.fio'
