description: A training script of Megatron-LM's, with any of its flags
native: megatron
logic: megatron
unknown_arguments: passed
arguments:
  docker_image_url: {required: true}
  run_script: {required: true}
  global_batch_size: 16
  hidden_size: 4096
  max_position_embeddings: 4096
  num_attention_heads: 32
  num_layers: 32
  pipeline_model_parallel_size: 1
  recompute_activations: {type: scalar}
  seq_length: 4096
  tensor_model_parallel_size: 2
  save: {}
  load: {}
  tokenizer_model: {}
  tensorboard_dir: /cloudai_run_results/tensorboard
  log_timers_to_tensorboard: {type: scalar, default: ""}
  log_throughput: {type: scalar, default: ""}
  log_memory_to_tensorboard: {type: scalar, default: ""}
  log_interval: 1
program:
  image: "{docker_image_url}"
  setup: hash python 2>/dev/null || python() { python3 "$@"; };
pass:
  # Training is often run until the clock stops it.
  tolerate: [time-limit]
  require:
    # A run that only evaluates prints nothing but a validation loss.
    - any: [{metric: cloudai_iteration_time}, {metric: cloudai_tflops_per_gpu},
            {line: validation loss at iteration, file: stdout}]
      message: stdout.txt has no iteration line and no validation loss
metrics:
  iteration-time: {of: step_time_ms, last: 10, reduce: mean, file: stdout, better: lower}
  tflops-per-gpu: {of: tflops_per_gpu, last: 10, reduce: mean, file: stdout, better: higher}
# The rows of megatron_run_report.csv, each with the metric whose last ten values it sums up.
statistics: {iteration_time_ms: iteration-time, tflops_per_gpu: tflops-per-gpu}
table:
  file: report.csv
  rows:
    - pattern: '(?P<kind>save)-checkpoint[ .]*:\s+(?:\((?P<min>\d+\.\d+),\s+(?P<max>\d+\.\d+)\)|(?P<both>\d+\.\d+))'
    - pattern: '(?P<kind>load)-checkpoint[ .]*:\s+(?:\((?P<min>\d+\.\d+),\s+(?P<max>\d+\.\d+)\)|(?P<both>\d+\.\d+))'
  columns:
    checkpoint_type: "{row.kind}"
    min: {when: {row.both: .}, then: "{row.both}", else: "{row.min}"}
    max: {when: {row.both: .}, then: "{row.both}", else: "{row.max}"}
