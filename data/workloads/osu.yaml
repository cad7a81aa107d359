description: One of the OSU micro-benchmarks of MPI's latency and bandwidth
params:
  program: {default: osu_allreduce, about: "The benchmark, by name or path. osu_latency and osu_bw need ranks: 2"}
  min_bytes: {default: 4, about: The smallest message}
  max_bytes: {default: 1048576, about: The largest message}
  iterations: {default: 100, about: Timed calls for each size}
  warmup: {default: 10, about: Calls before those}
  args: {default: [], about: "More arguments, such as [-d, cuda]"}
launcher: mpirun
min_ranks: 2
command: ["{program}", -m, "{min_bytes}:{max_bytes}", -i, "{iterations}", -x, "{warmup}", "{args}"]
pass:
  require:
    - any: [{metric: min_latency_us}, {metric: peak_bandwidth_mbps}]
      message: the output has no table of results
