#!/bin/bash
#SBATCH --job-name=ml-nccl.TIME
#SBATCH --output=ROOT/nccl/0/stdout.txt
#SBATCH --error=ROOT/nccl/0/stderr.txt
#SBATCH --partition=main
#SBATCH --account=ml
#SBATCH --reservation=night
#SBATCH --nodelist=node1,node2
#SBATCH --gpus-per-node=8
#SBATCH --gres=gpu:8
#SBATCH --ntasks-per-node=8
#SBATCH --exclusive

export SLURM_JOB_MASTER_NODE=$(scontrol show hostname $SLURM_JOB_NODELIST | head -n 1)
export NCCL_IB_TIMEOUT=20

srun --export=ALL --mpi=none -N2 --nodelist=node1,node2 --ntasks-per-node=8 --ntasks=16 --output=ROOT/nccl/0/mapping-stdout.txt --error=ROOT/nccl/0/mapping-stderr.txt --container-image=/images/nccl.sqsh --container-mounts=ROOT/nccl/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/nccl/0 --no-container-mount-home --reservation night bash -c 'echo "$(date): $(hostname):node $SLURM_NODEID:rank $SLURM_PROCID."'
srun --export=ALL --mpi=none -N2 --ntasks=2 --ntasks-per-node=1 --output=ROOT/nccl/0/metadata/node-%N.toml --error=ROOT/nccl/0/metadata/nodes.err --container-image=/images/nccl.sqsh --container-mounts=ROOT/nccl/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/nccl/0 --no-container-mount-home --reservation night bash -c "$(cat ROOT/node_facts.sh)"

srun --export=ALL --mpi=pmix -N2 --nodelist=node1,node2 --ntasks-per-node=8 --ntasks=16 --kill-on-bad-exit=1 --container-image=/images/nccl.sqsh --container-mounts=ROOT/nccl/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/nccl/0 --no-container-mount-home --reservation night bash -c 'source ROOT/nccl/0/env_vars.sh; all_reduce_perf_mpi --nthreads 1 --ngpus 1 --minbytes 32M --maxbytes 4G --stepbytes 1M --op sum --datatype float --root 0 --iters 20 --warmup_iters 5 --agg_iters 1 --average 1 --parallel_init 0 --check 1 --blocking 0 --cudagraph 0 --stepfactor 2 -R 1'
