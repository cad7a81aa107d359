#!/bin/bash
#SBATCH --job-name=ml-sglang.TIME
#SBATCH --output=ROOT/sglang/0/stdout.txt
#SBATCH --error=ROOT/sglang/0/stderr.txt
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

srun --export=ALL --mpi=none -N1 --ntasks-per-node=8 --ntasks=8 --output=ROOT/sglang/0/mapping-stdout.txt --error=ROOT/sglang/0/mapping-stderr.txt --container-image=sglang:1 --container-mounts=ROOT/sglang/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/sglang/0,INSTALL/huggingface:/root/.cache/huggingface --no-container-mount-home --reservation night bash -c 'echo "$(date): $(hostname):node $SLURM_NODEID:rank $SLURM_PROCID."'
srun --export=ALL --mpi=none -N1 --ntasks=1 --ntasks-per-node=1 --output=ROOT/sglang/0/metadata/node-%N.toml --error=ROOT/sglang/0/metadata/nodes.err --container-image=sglang:1 --container-mounts=ROOT/sglang/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/sglang/0,INSTALL/huggingface:/root/.cache/huggingface --no-container-mount-home --reservation night bash -c "$(cat ROOT/node_facts.sh)"

(
trap 'kill "${servers[@]}" 2>/dev/null; wait' EXIT
servers=()
await() {
  local deadline=$((SECONDS + $2)) server
  until curl --silent --fail --noproxy '*' --max-time 5 --output /dev/null "$1"; do
    for server in "${servers[@]}"; do
      kill -0 "$server" 2>/dev/null || { echo "A server ended before $1 answered; see its log" >&2; exit 1; }
    done
    ((SECONDS < deadline)) || { echo "$1 did not answer in $2 s" >&2; exit 1; }
    sleep 1
  done
}
mapfile -t hosts < <(scontrol show hostname "$SLURM_JOB_NODELIST")
export PREFILL_NODE=${hosts[0]}
srun --export=ALL --mpi=none --overlap --nodelist="$(IFS=,; echo "${hosts[*]:0:1}")" -N1 --ntasks=1 --ntasks-per-node=1 --output=ROOT/sglang/0/sglang-prefill.log --container-image=sglang:1 --container-mounts=ROOT/sglang/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/sglang/0,INSTALL/huggingface:/root/.cache/huggingface --no-container-mount-home --reservation night bash -c 'source ROOT/sglang/0/env_vars.sh; export CUDA_VISIBLE_DEVICES=0,1,2,3; python3 -m sglang.launch_server --model-path Qwen/Qwen3-8B --host 0.0.0.0 --port 8400 --disaggregation-mode prefill --disaggregation-transfer-backend nixl --tp 4' &
servers+=($!)
export DECODE_NODE=${hosts[0]}
srun --export=ALL --mpi=none --overlap --nodelist="$(IFS=,; echo "${hosts[*]:0:1}")" -N1 --ntasks=1 --ntasks-per-node=1 --output=ROOT/sglang/0/sglang-decode.log --container-image=sglang:1 --container-mounts=ROOT/sglang/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/sglang/0,INSTALL/huggingface:/root/.cache/huggingface --no-container-mount-home --reservation night bash -c 'source ROOT/sglang/0/env_vars.sh; export CUDA_VISIBLE_DEVICES=4,5,6,7; python3 -m sglang.launch_server --model-path Qwen/Qwen3-8B --host 0.0.0.0 --port 8500 --disaggregation-mode decode --disaggregation-transfer-backend nixl --tp 4 --mem-fraction-static 0.75' &
servers+=($!)
await "http://${PREFILL_NODE}:8400/health" 300
await "http://${DECODE_NODE}:8500/health" 300
srun --export=ALL --mpi=none --overlap --nodelist="$(IFS=,; echo "${hosts[*]:0:1}")" -N1 --ntasks=1 --ntasks-per-node=1 --output=ROOT/sglang/0/sglang-router.log --container-image=sglang:1 --container-mounts=ROOT/sglang/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/sglang/0,INSTALL/huggingface:/root/.cache/huggingface --no-container-mount-home --reservation night bash -c 'source ROOT/sglang/0/env_vars.sh; python3 -m sglang_router.launch_router --pd-disaggregation --prefill "http://${PREFILL_NODE}:8400" --decode "http://${DECODE_NODE}:8500" --host 0.0.0.0 --port 8300' &
servers+=($!)
await "http://${PREFILL_NODE}:8300/v1/models" 300
srun --export=ALL --mpi=none --overlap --nodelist="$(IFS=,; echo "${hosts[*]:0:1}")" -N1 --ntasks=1 --ntasks-per-node=1 --output=ROOT/sglang/0/sglang-bench.log --container-image=sglang:1 --container-mounts=ROOT/sglang/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/sglang/0,INSTALL/huggingface:/root/.cache/huggingface --no-container-mount-home --reservation night bash -c 'source ROOT/sglang/0/env_vars.sh; python3 -m sglang.bench_serving --backend sglang --base-url "http://${PREFILL_NODE}:8300" --model Qwen/Qwen3-8B --dataset-name random --num-prompts 30 --max-concurrency 16 --random-input 16 --random-output 128 --warmup-requests 2 --random-range-ratio 1.0 --output-file ROOT/sglang/0/sglang-bench.jsonl --output-details --pd-separated' || exit
cat ROOT/sglang/0/sglang-bench.log
)
