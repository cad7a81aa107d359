description: NVIDIA's benchmark of NCCL's collectives, with one rank for each GPU
params:
  program: {default: all_reduce_perf, about: "The test, by name or path, built with MPI=1"}
  min_bytes: {default: "8", about: The smallest message}
  max_bytes: {default: 1G, about: The largest message}
  factor: {default: 2, about: Each size is this many times the one before}
  iterations: {default: 20, about: Timed calls for each size}
  warmup: {default: 5, about: Calls before those}
  datatype: {default: float, about: "Such as half, bfloat16 or int8"}
  gpus_per_rank: {default: 1, about: "For a build without MPI, all the GPUs, with ranks: 1"}
  args: {default: [], about: More arguments}
launcher: mpirun
command: ["{program}", -b, "{min_bytes}", -e, "{max_bytes}", -f, "{factor}", -n, "{iterations}", -w, "{warmup}",
          -d, "{datatype}", -g, "{gpus_per_rank}", "{args}"]
metrics:
  # Under MPI only rank 0 prints. Ranks that know nothing of each other each print a table.
  _other_ranks_average: {pattern: 'Avg bus bandwidth\s*:\s*([\d.]+)', file: "rank-[1-9]*.out"}
pass:
  forbid:
    - {line: 'Test (\w+ )?failure', message: "the test reports a failure: {line}"}
    - metric: _other_ranks_average
      message: "several ranks print a table; a test that was built without MPI needs ranks: 1 and gpus_per_rank"
  require:
    - {line: Avg bus bandwidth, message: the output ends before "Avg bus bandwidth"}
    - {metric: peak_busbw_gbps, message: the output has no table of results}
