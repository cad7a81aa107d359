description: The bandwidth, IOPS and latency of a file system, measured by fio on each node
params:
  folder: {default: ., about: Where fio makes its files. It removes them afterwards}
  rw: {default: read, choices: [read, write, randread, randwrite, rw, randrw], about: The pattern of accesses}
  block_size: 1m
  size: {default: 1g, about: The size of each job's file}
  jobs: {default: 1, range: [1, 4096], about: fio's jobs in each rank}
  depth: {default: 16, about: Requests in flight for each job}
  engine: libaio
  direct: {default: 1, choices: [0, 1], about: 1 bypasses the page cache}
  runtime: {default: 30s, about: How long to measure}
  args: {default: [], about: More arguments}
# The name keeps the files of ranks and trials apart on a shared file system.
command: [fio, {expand: "--name=paceline-${PACELINE_JOB_ID}-${RANK}"}, "--directory={folder}", "--rw={rw}",
          "--bs={block_size}", "--size={size}", "--numjobs={jobs}", "--iodepth={depth}", "--ioengine={engine}",
          "--direct={direct}", "--runtime={runtime}", --time_based, --group_reporting, --unlink=1, "{args}"]
pass:
  require:
    - any: [{metric: read_iops}, {metric: write_iops}]
      message: the output has no summary with IOPS and BW
