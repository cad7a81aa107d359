#!/bin/bash
#SBATCH --job-name=ml-nccl.TIME
#SBATCH --output=ROOT/nccl_one_task/0/stdout.txt
#SBATCH --error=ROOT/nccl_one_task/0/stderr.txt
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

srun --export=ALL --mpi=none -N1 --ntasks-per-node=8 --ntasks=8 --output=ROOT/nccl_one_task/0/mapping-stdout.txt --error=ROOT/nccl_one_task/0/mapping-stderr.txt --container-image=/images/nccl.sqsh --container-mounts=ROOT/nccl_one_task/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/nccl_one_task/0 --no-container-mount-home --reservation night bash -c 'echo "$(date): $(hostname):node $SLURM_NODEID:rank $SLURM_PROCID."'
srun --export=ALL --mpi=none -N1 --ntasks=1 --ntasks-per-node=1 --output=ROOT/nccl_one_task/0/metadata/node-%N.toml --error=ROOT/nccl_one_task/0/metadata/nodes.err --container-image=/images/nccl.sqsh --container-mounts=ROOT/nccl_one_task/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/nccl_one_task/0 --no-container-mount-home --reservation night bash -c "$(cat ROOT/node_facts.sh)"

srun --export=ALL -N1 --ntasks-per-node=1 --ntasks=1 --kill-on-bad-exit=1 --container-image=/images/nccl.sqsh --container-mounts=ROOT/nccl_one_task/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/nccl_one_task/0 --no-container-mount-home --reservation night bash -c 'source ROOT/nccl_one_task/0/env_vars.sh; all_gather_perf --nthreads 1 -g 8 --minbytes 32M --maxbytes 32M --stepbytes 1M --op sum --datatype float --root 0 --iters 20 --warmup_iters 5 --agg_iters 1 --average 1 --parallel_init 0 --check 1 --blocking 0 --cudagraph 0'
