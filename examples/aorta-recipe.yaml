schema_version: 1
ticket: EXAMPLE
workload: race
trials: 2
steps: 1
workload_config: {mode: ddp, warmup_iterations: 1, verify_iterations: 4, gemm_layers: 2}
cells:
  - {name: baseline-local, mitigations: [none], environment: local}
  - {name: ring-local, mitigations: [nccl_algo_ring], environment: local}
