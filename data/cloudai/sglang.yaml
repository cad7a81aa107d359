description: SGLang's servers on one node or several, and its benchmark; needs Slurm
native: sglang
like: serving
arguments:
  model: Qwen/Qwen3-8B
  healthcheck: /v1/models
  serve_module: sglang.launch_server
  router_module: sglang_router.launch_router
  bench_module: sglang.bench_serving
own_keys:
  bench_cmd_args:
    default: {backend: sglang, dataset_name: random, num_prompts: 30, max_concurrency: 16, random_input: 16,
              random_output: 128, warmup_requests: 2, random_range_ratio: 1.0, output_details: true}
values:
  results_file: sglang-bench.jsonl
  results: "{run.out}/{results_file}"
# Each part may use those before it. `serve` goes behind nsys, and `line` is what a role's nodes run.
server:
  first_port: {when: {role.name: decode}, then: 21000, else: 20000}
  serve:
    - python3 -m {serve_module} --model-path {model} --host {host} --port {role.port}
    - when: {role.name: "!serve"}
      then:
        - --disaggregation-mode {role.name}
        - {when: {role.flags.disaggregation_transfer_backend: "!."}, then: --disaggregation-transfer-backend nixl}
    - {flags: role.flags, style: switches}
    - when: {role.nodes: "!^1$"}
      then: >-
        --dist-init-addr {role.host:shell}:$(({first_port} + SLURM_JOB_ID % 1000))
        --nnodes {role.nodes} --node-rank $SLURM_PROCID
    - {flags: test.extra_cmd_args, style: extras}
  line: "{serve:shell}"
router:
  - python3 -m {router_module} --pd-disaggregation --prefill {roles.prefill.url} --decode {roles.decode.url}
  - --host {host} --port {port}
client:
  - python3 -m {bench_module} --backend {test.bench_cmd_args.backend} --base-url {url} --model {model}
  - {flags: test.bench_cmd_args, style: switches, except: [backend, output_details]}
  - --output-file {results:literal}
  - when: {test.bench_cmd_args.output_details: "(?i)^(true)?$"}
    then: --output-details
    else:
      when: {test.bench_cmd_args.output_details: "!(?i)^false$"}
      then: --output-details {test.bench_cmd_args.output_details}
  - {when: {prefill: .}, then: --pd-separated}
log: sglang-bench.log
comparison: sglang_comparison
