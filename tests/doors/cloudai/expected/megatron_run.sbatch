#!/bin/bash
#SBATCH --job-name=ml-megatron.TIME
#SBATCH --output=ROOT/megatron_run/0/stdout.txt
#SBATCH --error=ROOT/megatron_run/0/stderr.txt
#SBATCH --partition=main
#SBATCH --account=ml
#SBATCH --reservation=night
#SBATCH -N 2
#SBATCH --exclude=n8,n9,n10
#SBATCH --gpus-per-node=8
#SBATCH --gres=gpu:8
#SBATCH --ntasks-per-node=8
#SBATCH --time=01:30:00
#SBATCH --exclusive

export SLURM_JOB_MASTER_NODE=$(scontrol show hostname $SLURM_JOB_NODELIST | head -n 1)
export NCCL_IB_TIMEOUT=20
export PYTHONPATH="/src:${PYTHONPATH}"
export NCCL_TOPO_FILE=/etc/topo.xml
export ENABLE_VBOOST=1

srun --export=ALL --mpi=none -N2 --ntasks=2 --ntasks-per-node=1 --output=ROOT/megatron_run/0/vboost.out --error=ROOT/megatron_run/0/vboost.err --reservation night sudo nvidia-smi boost-slider --vboost 1
srun --export=ALL --mpi=none -N2 --ntasks-per-node=8 --ntasks=16 --output=ROOT/megatron_run/0/mapping-stdout.txt --error=ROOT/megatron_run/0/mapping-stderr.txt --container-image=registry.example#team/megatron:1 --container-mounts="ROOT/megatron_run/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/megatron_run/0,$HOME/data:/data:ro,INSTALL/Megatron-LM__v1:/git/Megatron-LM__v1,/etc/topo.xml:/etc/topo.xml" --no-container-mount-home --reservation night bash -c 'echo "$(date): $(hostname):node $SLURM_NODEID:rank $SLURM_PROCID."'
srun --export=ALL --mpi=none -N2 --ntasks=2 --ntasks-per-node=1 --output=ROOT/megatron_run/0/metadata/node-%N.toml --error=ROOT/megatron_run/0/metadata/nodes.err --container-image=registry.example#team/megatron:1 --container-mounts="ROOT/megatron_run/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/megatron_run/0,$HOME/data:/data:ro,INSTALL/Megatron-LM__v1:/git/Megatron-LM__v1,/etc/topo.xml:/etc/topo.xml" --no-container-mount-home --reservation night bash -c "$(cat ROOT/node_facts.sh)"

srun --export=ALL --mpi=pmix -N2 --ntasks-per-node=8 --ntasks=16 --kill-on-bad-exit=1 --container-image=registry.example#team/megatron:1 --container-mounts="ROOT/megatron_run/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/megatron_run/0,$HOME/data:/data:ro,INSTALL/Megatron-LM__v1:/git/Megatron-LM__v1,/etc/topo.xml:/etc/topo.xml" --no-container-mount-home --reservation night bash -c 'source ROOT/megatron_run/0/env_vars.sh; nsys profile -o /cloudai_run_results/profile --force-overwrite=true --stats true python /src/pretrain_gpt.py --global-batch-size 16 --hidden-size 4096 --max-position-embeddings 4096 --num-attention-heads 32 --num-layers 32 --pipeline-model-parallel-size 1 --seq-length 4096 --tensor-model-parallel-size 4 --tensorboard-dir /cloudai_run_results/tensorboard --log-timers-to-tensorboard --log-memory-to-tensorboard --log-interval 1 --lr 1e-05 --bf16 --wandb-exp-name "a \"first\" try"'
