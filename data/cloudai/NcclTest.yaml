description: One of the NCCL tests, from an image
native: nccl-tests
logic: nccl
unknown_arguments: passed
arguments:
  docker_image_url: {required: true}
  subtest_name:
    default: all_reduce_perf_mpi
    choices: [all_reduce_perf, all_reduce_perf_mpi, all_gather_perf, all_gather_perf_mpi, alltoall_perf,
              alltoall_perf_mpi, alltoallv_perf, alltoallv_perf_mpi, broadcast_perf, broadcast_perf_mpi, gather_perf,
              gather_perf_mpi, hypercube_perf, hypercube_perf_mpi, reduce_perf, reduce_perf_mpi, reduce_scatter_perf,
              reduce_scatter_perf_mpi, scatter_perf, scatter_perf_mpi, sendrecv_perf, sendrecv_perf_mpi,
              bisection_perf, bisection_perf_mpi]
  nthreads: 1
  ngpus: 1
  minbytes: 32M
  maxbytes: 32M
  stepbytes: 1M
  op: {default: sum, choices: [sum, prod, min, max, avg, all]}
  datatype: {default: float, choices: [uint8, float]}
  root: 0
  iters: 20
  warmup_iters: 5
  agg_iters: 1
  average: 1
  parallel_init: 0
  check: 1
  blocking: 0
  cudagraph: 0
  stepfactor: {type: integer}
  min_busbw: {type: number}
  use_deepep_matrix: {type: boolean}
  alltoallv_matrix_container_path: {}
program:
  when: &uses_mpi {subtest_name: _mpi$}
  then: {image: "{docker_image_url}", needs_mpi: true}
  else: {image: "{docker_image_url}", mpi: "", is_one_task: true}
command:
  - when: &is_alltoallv {subtest_name: ^alltoallv_perf_mpi$}
    then: /opt/nccl-tests/build/alltoallv_perf -b {minbytes} -e {maxbytes} -g {ngpus} -w {warmup_iters} -n {iters}
    else: "{subtest_name}"
  - --nthreads {nthreads}
  - {when: *is_alltoallv, else: {when: *uses_mpi, then: "--ngpus {ngpus}", else: "-g {ngpus}"}}
  - flags: test.cmd_args
    style: numeric
    except:
      - [docker_image_url, subtest_name, nthreads, ngpus, min_busbw, use_deepep_matrix, alltoallv_matrix_container_path]
      - {when: *is_alltoallv, then: [minbytes, maxbytes, warmup_iters, iters]}
  - {flags: test.extra_cmd_args, style: spaced-extras}
hook_check:
  when: {min_busbw: .}
  then: awk '/Avg bus bandwidth/ { good = $NF >= {min_busbw:number} } END { exit !good }' {output:shell}
  else: grep -q 'Avg bus bandwidth' {output:shell}
pass:
  forbid:
    - {line: 'Out of bounds values\s*:\s*0*[1-9]', file: stdout, message: the test found values out of bounds}
    - {line: 'Test (NCCL )?failure', file: stdout, message: the test reports a failure}
  require:
    - {line: Avg bus bandwidth, file: stdout, message: &unfinished stdout.txt ends before "Avg bus bandwidth"}
    - {line: Out of bounds values, file: stdout, message: *unfinished}
metrics:
  latency-in-place: {of: in_place_time_us, reduce: mean, file: stdout, better: lower}
  latency-out-of-place: {of: time_us, reduce: mean, file: stdout, better: lower}
table:
  file: cloudai_nccl_test_csv_report.csv
  rows: [{format: nccl-tests}]
  columns:
    Size (B): "{row.size_bytes}"
    Count: "{row.count}"
    Type: "{row.type}"
    Redop: "{row.redop}"
    Root: "{row.root}"
    Time (us) Out-of-place: "{row.time_us:hundredths}"
    Algbw (GB/s) Out-of-place: "{row.algbw_gbps}"
    Busbw (GB/s) Out-of-place: "{row.busbw_gbps}"
    "#Wrong Out-of-place": "{row.wrong}"
    Time (us) In-place: "{row.in_place_time_us:hundredths}"
    Algbw (GB/s) In-place: "{row.in_place_algbw_gbps}"
    Busbw (GB/s) In-place: "{row.in_place_busbw_gbps}"
    "#Wrong In-place": "{row.in_place_wrong}"
    GPU Type: "{gpu}"
    Devices per Node: "{devices}"
    Ranks: "{ranks}"
    Size Human-readable: "{row.size_bytes:bytes}"
summary:
  when: {peak_in_place_busbw_gbps: .}
  then:
    when: peak_in_place_busbw_gbps > peak_busbw_gbps
    then: peak bus bandwidth {peak_in_place_busbw_gbps:number} GB/s
    else: &out_of_place peak bus bandwidth {peak_busbw_gbps:number} GB/s
  else: *out_of_place
page: cloudai_nccl_test_bokeh_report.html
comparison: nccl_comparison
compared_by: [subtest_name]
