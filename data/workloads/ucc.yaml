description: UCC's benchmark of its collectives, with one rank for each GPU
params:
  program: {default: ucc_perftest, about: By name or path}
  collective:
    default: allreduce
    choices: [allgather, allgatherv, allreduce, alltoall, alltoallv, barrier, bcast, gather, gatherv, reduce,
              reduce_scatter, reduce_scatterv, scatter, scatterv]
  min_count: {default: 1, about: The fewest elements in a message}
  max_count: {default: 8388608, about: The most}
  memory: {default: cuda, choices: [host, cuda, cuda-mng, rocm], about: Where the buffers are}
  args: {default: [], about: More arguments}
launcher: mpirun
command: ["{program}", -c, "{collective}", -b, "{min_count}", -e, "{max_count}", -m, "{memory}", -F, "{args}"]
pass:
  require:
    - {metric: min_latency_us, message: the output has no table of results}
