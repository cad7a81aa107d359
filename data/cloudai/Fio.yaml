description: fio, with a job file or any of its options
native: fio
arguments:
  fio_binary: fio
  job_file: {}
  args: {default: {}}
  docker_image_url: {}
  num_tasks_per_node: 1
  metric_operation: {default: all, choices: [read, write, trim, all, first]}
  metric_name: {default: bw, choices: [bw, iops, latency]}
  metric_aggregate: {default: sum, choices: [sum, mean, min, max, first]}
values:
  figure: {when: {metric_name: bw}, then: mib_per_s, else: {when: {metric_name: iops}, then: iops, else: latency_us}}
program:
  image: {when: {run.system.scheduler: standalone}, else: "{docker_image_url}"}
  tasks_per_node: "{num_tasks_per_node}"
  mpi: ""
  needs_gpus: false
command:
  - "{fio_binary}"
  - {flags: args, style: assignments}
  - "{job_file}"
  - {flags: test.extra_cmd_args, style: extras}
hook_check: grep -q 'IOPS=.*BW=' {output:shell}
pass:
  require:
    - {line: '\b(read|write|trim) ?: IOPS=.*BW=', file: stdout, message: stdout.txt has no summary with IOPS and BW}
metrics:
  default:
    of: {when: {metric_operation: all|first}, then: "*_{figure}", else: "{metric_operation}_{figure}"}
    reduce: {when: {metric_operation: first}, then: first, else: "{metric_aggregate}"}
    file: stdout
    better: {when: {metric_name: latency}, then: lower, else: higher}
  read_bw: {of: read_mib_per_s, reduce: last, file: stdout, better: higher}
  write_bw: {of: write_mib_per_s, reduce: last, file: stdout, better: higher}
  read_iops: {of: read_iops, reduce: last, file: stdout, better: higher}
  write_iops: {of: write_iops, reduce: last, file: stdout, better: higher}
  read_latency: {of: read_latency_us, reduce: last, file: stdout, better: lower}
  write_latency: {of: write_latency_us, reduce: last, file: stdout, better: lower}
  trim_bw: {of: trim_mib_per_s, reduce: last, file: stdout}
  trim_iops: {of: trim_iops, reduce: last, file: stdout}
  trim_latency: {of: trim_latency_us, reduce: last, file: stdout}
table:
  file: fio_summary.csv
  crlf: true
  rows: [{format: fio}]
  columns:
    operation: "{row.operation}"
    iops: "{row.iops}"
    bw: "{row.bandwidth}"
    bw_unit: "{row.bandwidth_unit}"
    bw_mib: "{row.mib_per_s}"
    latency_avg: "{row.latency}"
    latency_unit: "{row.latency_unit}"
    latency_usec: "{row.latency_us}"
summary: "{metric_name} {cloudai_default:g}"
