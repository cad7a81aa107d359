#!/bin/bash
#SBATCH --job-name=ml-osu.TIME
#SBATCH --output=ROOT/osu/0/stdout.txt
#SBATCH --error=ROOT/osu/0/stderr.txt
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

srun --export=ALL --mpi=none -N1 --ntasks-per-node=8 --ntasks=8 --output=ROOT/osu/0/mapping-stdout.txt --error=ROOT/osu/0/mapping-stderr.txt --container-image=osu:1 --container-mounts=ROOT/osu/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/osu/0 --no-container-mount-home --reservation night bash -c 'echo "$(date): $(hostname):node $SLURM_NODEID:rank $SLURM_PROCID."'
srun --export=ALL --mpi=none -N1 --ntasks=1 --ntasks-per-node=1 --output=ROOT/osu/0/metadata/node-%N.toml --error=ROOT/osu/0/metadata/nodes.err --container-image=osu:1 --container-mounts=ROOT/osu/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/osu/0 --no-container-mount-home --reservation night bash -c "$(cat ROOT/node_facts.sh)"

srun --export=ALL --mpi=pmix -N1 --ntasks-per-node=8 --ntasks=8 --kill-on-bad-exit=1 --container-image=osu:1 --container-mounts=ROOT/osu/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/osu/0 --no-container-mount-home --reservation night bash -c 'source ROOT/osu/0/env_vars.sh; /opt/osu/osu_allreduce --message-size 1:1024 --mem-limit 64 --full'
