description: UCC's benchmark of its collectives, from an image with HPC-X
native: ucc
arguments:
  docker_image_url: {required: true}
  collective:
    default: alltoall
    choices: [allgather, allgatherv, allreduce, alltoall, alltoallv, barrier, bcast, gather, gatherv, reduce,
              reduce_scatter, reduce_scatterv, scatter, scatterv, memcpy, reducedt, reducedt_strided]
  b: {type: scalar, default: 1}
  e: {type: scalar, default: 8M}
  gen: {}
  use_deepep_matrix: {type: boolean}
program: {image: "{docker_image_url}", needs_mpi: true}
command:
  - /opt/hpcx/ucc/bin/ucc_perftest -c {collective} -b {b} -e {e}
  - --gen {gen}
  - -m cuda -F
  - {flags: test.extra_cmd_args, style: extras}
pass: {}
# CloudAI takes a row by its form, whether or not a heading came before it.
metrics:
  time-avg:
    {pattern: '(?:^|[:\]])\s*(?:(?:\d+|N/A)\s+){2}([\d.]+)(?:\s+(?:[\d.]+|N/A)){5}\s*$', reduce: first, file: stdout,
     better: lower}
  time-max:
    {pattern: '(?:^|[:\]])\s*(?:(?:[\d.]+|N/A)\s+){4}([\d.]+)(?:\s+(?:[\d.]+|N/A)){3}\s*$', reduce: first, file: stdout,
     better: lower}
table:
  rows: [{format: ucc}]
  columns:
    Count: "{row.count}"
    Size (B): "{row.size_bytes}"
    Time avg (us): "{row.time_us}"
    Time min (us): "{row.min_time_us}"
    Time max (us): "{row.max_time_us}"
    Bandwidth avg (GB/s): "{row.bandwidth_gbps}"
    Bandwidth max (GB/s): "{row.max_bandwidth_gbps}"
    Bandwidth min (GB/s): "{row.min_bandwidth_gbps}"
page: cloudai_ucc_test_bokeh_report.html
