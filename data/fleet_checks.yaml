# What `paceline fleet` runs when it is given no workload. The time limits leave room for GPU libraries to load.
cases:
  - {name: compute, workload: node-check, nodes: 1, timeout: 2m}
  - {name: network, workload: link-check, nodes: 2, timeout: 5m}
  - name: corruption
    workload: race
    nodes: 2
    timeout: 5m
    config:
      transport: best
      iterations: 200
      gemm_size: 4096
      gemm_layers: 4
      shared_layer_weights: true
      log_interval: 0
      timeout: 1m

# What nodes are compared by in each workload, unless the experiment has a goal or measures of its own. A tolerance is the
# smallest shortfall from its peers for which a node or a link is worth naming.
measures:
  node-check:
    - {maximize: compute_gflops, tolerance: 0.05}
    - {maximize: memory_gb_s, tolerance: 0.1}
  link-check:
    - {maximize: bandwidth_gb_s, tolerance: 0.25}
    - {minimize: latency_us, tolerance: 0.9}
  nccl-tests: [{maximize: peak_busbw_gbps}]
  rccl-tests: [{maximize: peak_busbw_gbps}]
