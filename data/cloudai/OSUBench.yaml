description: One of the OSU micro-benchmarks, from an image
native: osu
unknown_arguments: passed
arguments:
  docker_image_url: {required: true}
  benchmarks_dir: {required: true}
  benchmark: {required: true}
  message_size: {}
  iterations: {type: integer}
  warmup: {type: integer}
  mem_limit: {type: integer}
  full: true
values:
  path:
    when: {benchmark: ^/}
    then: "{benchmark}"
    else: {when: {benchmarks_dir: (^|/)$}, then: "{benchmarks_dir}{benchmark}", else: "{benchmarks_dir}/{benchmark}"}
program: {image: "{docker_image_url}", needs_mpi: true}
command:
  - "{path}"
  - flags: test.cmd_args
    style: switches
    except:
      - [docker_image_url, benchmarks_dir, benchmark]
      # Only the collective benchmarks have --full.
      - {when: {benchmark: ^osu_(init|hello)$|_lat|bw}, then: full}
  - {flags: test.extra_cmd_args, style: extras}
pass:
  require:
    - message: stdout.txt has no table of results
      any:
        # These two only start up, and print no table.
        when: {benchmark: ^osu_(init|hello)$}
        then: [{line: '\S', file: stdout}]
        else: [{metric: min_latency_us}, {metric: peak_bandwidth_mbps}, {metric: peak_messages_per_s}]
table:
  file: osu_bench.csv
  rows: [{format: osu, if: {row.table: ^1$, row.size_bytes: .}}]
  omits_empty_columns: true
  columns:
    size: "{row.size_bytes}"
    avg_lat: "{row.latency_us}"
    mb_sec: "{row.bandwidth_mbps}"
    messages_sec: "{row.messages_per_s}"
comparison: osu_bench_comparison
compared_by: [benchmark]
