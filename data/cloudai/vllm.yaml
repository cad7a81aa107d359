description: vLLM's servers on one node or several, and its benchmark; needs Slurm
native: vllm
like: serving
arguments:
  model: Qwen/Qwen3-0.6B
  healthcheck: /healthcheck
  proxy_script: /opt/vllm/tests/v1/kv_connector/nixl_integration/toy_proxy_server.py
  proxy_healthcheck: {}
own_keys:
  bench_cmd_args: {default: {random_input_len: 16, random_output_len: 128, max_concurrency: 16, num_prompts: 30}}
values:
  results_file: vllm-bench.json
# vLLM's proxy serves this default of `healthcheck`, but its server does not, and is awaited at `health_path`.
router_only_path: /healthcheck
# These flags of a role multiply to the number of GPUs that it needs.
parallel_sizes: [tensor_parallel_size, pipeline_parallel_size, data_parallel_size]
# Each part may use those before it. `serve` goes behind nsys, and `line` is what a role's nodes run.
server:
  serve:
    - vllm serve {model} --host {host} --port {role.port}
    - {flags: role.flags, style: negatable}
    - when: {role.name: prefill, role.flags.kv_transfer_config: "!."}
      then: --kv-transfer-config "{\"kv_connector\":\"NixlConnector\",\"kv_role\":\"kv_producer\"}"
    - when: {role.name: decode, role.flags.kv_transfer_config: "!."}
      then: --kv-transfer-config "{\"kv_connector\":\"NixlConnector\",\"kv_role\":\"kv_consumer\"}"
    - {flags: test.extra_cmd_args, style: extras}
  nixl_port: {when: {role.name: prefill}, then: 5557, else: 9557}
  ray_port:
    when: {role.name: decode}
    then: $((7379 + SLURM_JOB_ID % 1000))
    else: $((6379 + SLURM_JOB_ID % 1000))
  ray_head: ["ray start --head --port={ray_port:shell}", {flags: role.settings.ray_head, style: switches}]
  ray_worker: [ray start --block --address="$RAY_ADDRESS", {flags: role.settings.ray_worker, style: switches}]
  line:
    - when: {role.name: "!serve"}
      then: >-
        export VLLM_NIXL_SIDE_CHANNEL_HOST={role.host:shell}
        VLLM_NIXL_SIDE_CHANNEL_PORT=$(({nixl_port} + SLURM_JOB_ID % 1000));
    - when: {role.nodes: ^1$}
      then: "{serve:shell}"
      # On several nodes the first runs the server, once the others have joined its Ray cluster.
      else: |-
        export RAY_ADDRESS={role.host:shell}:{ray_port:shell}
        if ((SLURM_PROCID > 0)); then
          until {ray_worker:shell}; do sleep 1; done
        else
          {ray_head:shell} || exit
          until python3 -c "import ray; ray.init(); exit(sum(n[\"Alive\"] for n in ray.nodes()) < {role.nodes})"; do sleep 1; done
          {serve:shell} --distributed-executor-backend ray
        fi
router:
  - python3 {proxy_script} --host {host} --port {port}
  - --prefiller-hosts {roles.prefill.host} --prefiller-ports {roles.prefill.port}
  - --decoder-hosts {roles.decode.host} --decoder-ports {roles.decode.port}
client:
  - vllm bench serve --model {model} --base-url {url}
  - {flags: test.bench_cmd_args, style: negatable}
  - --result-dir {run.out:literal} --result-filename {results_file} --save-result
# vLLM's script for evaluations wants this before the host.
evaluation_scheme: http://
log: vllm-bench.log
comparison: vllm_comparison
