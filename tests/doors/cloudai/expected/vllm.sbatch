#!/bin/bash
#SBATCH --job-name=ml-vllm.TIME
#SBATCH --output=ROOT/vllm/0/stdout.txt
#SBATCH --error=ROOT/vllm/0/stderr.txt
#SBATCH --partition=main
#SBATCH --account=ml
#SBATCH --reservation=night
#SBATCH -N 3
#SBATCH --gpus-per-node=8
#SBATCH --gres=gpu:8
#SBATCH --ntasks-per-node=8
#SBATCH --exclusive

export SLURM_JOB_MASTER_NODE=$(scontrol show hostname $SLURM_JOB_NODELIST | head -n 1)
export NCCL_IB_TIMEOUT=20

srun --export=ALL --mpi=none -N3 --ntasks-per-node=8 --ntasks=24 --output=ROOT/vllm/0/mapping-stdout.txt --error=ROOT/vllm/0/mapping-stderr.txt --container-image=vllm:1 --container-mounts=ROOT/vllm/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/vllm/0,INSTALL/huggingface:/root/.cache/huggingface --no-container-mount-home --reservation night bash -c 'echo "$(date): $(hostname):node $SLURM_NODEID:rank $SLURM_PROCID."'
srun --export=ALL --mpi=none -N3 --ntasks=3 --ntasks-per-node=1 --output=ROOT/vllm/0/metadata/node-%N.toml --error=ROOT/vllm/0/metadata/nodes.err --container-image=vllm:1 --container-mounts=ROOT/vllm/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/vllm/0,INSTALL/huggingface:/root/.cache/huggingface --no-container-mount-home --reservation night bash -c "$(cat ROOT/node_facts.sh)"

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
srun --export=ALL --mpi=none --overlap --nodelist="$(IFS=,; echo "${hosts[*]:0:2}")" -N2 --ntasks=2 --ntasks-per-node=1 --output=ROOT/vllm/0/vllm-prefill.log --container-image=vllm:1 --container-mounts=ROOT/vllm/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/vllm/0,INSTALL/huggingface:/root/.cache/huggingface --no-container-mount-home --reservation night bash -c 'source ROOT/vllm/0/env_vars.sh; export CUDA_VISIBLE_DEVICES=0,1,2,3,4,5,6,7; export VLLM_NIXL_SIDE_CHANNEL_HOST=${PREFILL_NODE} VLLM_NIXL_SIDE_CHANNEL_PORT=$((5557 + SLURM_JOB_ID % 1000)); export RAY_ADDRESS=${PREFILL_NODE}:$((6379 + SLURM_JOB_ID % 1000))
if ((SLURM_PROCID > 0)); then
  until ray start --block --address="$RAY_ADDRESS"; do sleep 1; done
else
  ray start --head --port=$((6379 + SLURM_JOB_ID % 1000)) --num-gpus 8 || exit
  until python3 -c "import ray; ray.init(); exit(sum(n[\"Alive\"] for n in ray.nodes()) < 2)"; do sleep 1; done
  vllm serve Qwen/Qwen3-0.6B --host 0.0.0.0 --port 8400 --tensor-parallel-size 16 --enforce-eager --kv-transfer-config "{\"kv_connector\":\"NixlConnector\",\"kv_role\":\"kv_producer\"}" --distributed-executor-backend ray
fi' &
servers+=($!)
export DECODE_NODE=${hosts[2]}
srun --export=ALL --mpi=none --overlap --nodelist="$(IFS=,; echo "${hosts[*]:2:1}")" -N1 --ntasks=1 --ntasks-per-node=1 --output=ROOT/vllm/0/vllm-decode.log --container-image=vllm:1 --container-mounts=ROOT/vllm/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/vllm/0,INSTALL/huggingface:/root/.cache/huggingface --no-container-mount-home --reservation night bash -c 'source ROOT/vllm/0/env_vars.sh; export CUDA_VISIBLE_DEVICES=0,1; export VLLM_NIXL_SIDE_CHANNEL_HOST=${DECODE_NODE} VLLM_NIXL_SIDE_CHANNEL_PORT=$((9557 + SLURM_JOB_ID % 1000)); vllm serve Qwen/Qwen3-0.6B --host 0.0.0.0 --port 8500 --no-enable-prefix-caching --kv-transfer-config "{\"kv_connector\":\"NixlConnector\",\"kv_role\":\"kv_consumer\"}"' &
servers+=($!)
await "http://${PREFILL_NODE}:8400/health" 300
await "http://${DECODE_NODE}:8500/health" 300
srun --export=ALL --mpi=none --overlap --nodelist="$(IFS=,; echo "${hosts[*]:0:1}")" -N1 --ntasks=1 --ntasks-per-node=1 --output=ROOT/vllm/0/vllm-router.log --container-image=vllm:1 --container-mounts=ROOT/vllm/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/vllm/0,INSTALL/huggingface:/root/.cache/huggingface --no-container-mount-home --reservation night bash -c 'source ROOT/vllm/0/env_vars.sh; python3 /opt/vllm/tests/v1/kv_connector/nixl_integration/toy_proxy_server.py --host 0.0.0.0 --port 8300 --prefiller-hosts "${PREFILL_NODE}" --prefiller-ports 8400 --decoder-hosts "${DECODE_NODE}" --decoder-ports 8500' &
servers+=($!)
await "http://${PREFILL_NODE}:8300/healthcheck" 300
srun --export=ALL --mpi=none --overlap --nodelist="$(IFS=,; echo "${hosts[*]:0:1}")" -N1 --ntasks=1 --ntasks-per-node=1 --output=ROOT/vllm/0/vllm-bench.log --container-image=vllm:1 --container-mounts=ROOT/vllm/0:/cloudai_run_results,INSTALL:/cloudai_install,ROOT/vllm/0,INSTALL/huggingface:/root/.cache/huggingface --no-container-mount-home --reservation night bash -c 'source ROOT/vllm/0/env_vars.sh; vllm bench serve --model Qwen/Qwen3-0.6B --base-url "http://${PREFILL_NODE}:8300" --random-input-len 16 --random-output-len 128 --max-concurrency 16 --num-prompts 30 --result-dir ROOT/vllm/0 --result-filename vllm-bench.json --save-result' || exit
cat ROOT/vllm/0/vllm-bench.log
)
