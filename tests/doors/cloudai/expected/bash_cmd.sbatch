#!/bin/bash
#SBATCH --job-name=ml-bash.TIME
#SBATCH --output=ROOT/bash_cmd/0/stdout.txt
#SBATCH --error=ROOT/bash_cmd/0/stderr.txt
#SBATCH --partition=main
#SBATCH --account=ml
#SBATCH --reservation=night
#SBATCH -N 1
#SBATCH --gpus-per-node=8
#SBATCH --gres=gpu:8
#SBATCH --ntasks-per-node=8
#SBATCH --exclusive

export SLURM_JOB_MASTER_NODE=$(scontrol show hostname $SLURM_JOB_NODELIST | head -n 1)
export NCCL_IB_TIMEOUT=20

srun --export=ALL --mpi=none -N1 --ntasks-per-node=8 --ntasks=8 --output=ROOT/bash_cmd/0/mapping-stdout.txt --error=ROOT/bash_cmd/0/mapping-stderr.txt --reservation night bash -c 'echo "$(date): $(hostname):node $SLURM_NODEID:rank $SLURM_PROCID."'
srun --export=ALL --mpi=none -N1 --ntasks=1 --ntasks-per-node=1 --output=ROOT/bash_cmd/0/metadata/node-%N.toml --error=ROOT/bash_cmd/0/metadata/nodes.err --reservation night bash -c "$(cat ROOT/node_facts.sh)"

bash -c 'source ROOT/bash_cmd/0/env_vars.sh; hostname | tr a-z A-Z'
