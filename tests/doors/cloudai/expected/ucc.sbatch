#!/bin/bash
#SBATCH --job-name=ml-ucc.TIME
#SBATCH --output=ROOT/ucc/0/stdout.txt
#SBATCH --error=ROOT/ucc/0/stderr.txt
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

srun --export=ALL --mpi=none -N1 --ntasks-per-node=8 --ntasks=8 --output=ROOT/ucc/0/mapping-stdout.txt --error=ROOT/ucc/0/mapping-stderr.txt --container-image=ucc:1 --container-mounts=ROOT/ucc/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/ucc/0 --no-container-mount-home --reservation night bash -c 'echo "$(date): $(hostname):node $SLURM_NODEID:rank $SLURM_PROCID."'
srun --export=ALL --mpi=none -N1 --ntasks=1 --ntasks-per-node=1 --output=ROOT/ucc/0/metadata/node-%N.toml --error=ROOT/ucc/0/metadata/nodes.err --container-image=ucc:1 --container-mounts=ROOT/ucc/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/ucc/0 --no-container-mount-home --reservation night bash -c "$(cat ROOT/node_facts.sh)"

srun --export=ALL --mpi=pmix -N1 --ntasks-per-node=8 --ntasks=8 --kill-on-bad-exit=1 --container-image=ucc:1 --container-mounts=ROOT/ucc/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/ucc/0 --no-container-mount-home --reservation night bash -c 'source ROOT/ucc/0/env_vars.sh; /opt/hpcx/ucc/bin/ucc_perftest -c alltoallv -b 1 -e 8M --gen file:name=/m.txt -m cuda -F'
