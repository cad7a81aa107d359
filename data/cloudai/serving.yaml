# What vllm and sglang share: servers in the background, perhaps a router, and then a client.
logic: serving
unknown_arguments: refused
arguments:
  docker_image_url: {required: true}
  model: {}
  port: 8300
  host: 0.0.0.0
  bench_host: {}
  healthcheck: {}
  serve_healthcheck: {}
  serve_wait_seconds: 300
  prefill: {type: table}
  decode: {default: {}}
own_keys:
  bench_cmd_args: {type: table}
  semantic_eval_cmd_args: {type: table, keys: {entrypoint: {required: true}, cli: {}}}
  custom_bash: {type: any}
# Prefill and decode servers are awaited here, unless the test has a serve_healthcheck.
health_path: /health
program:
  start: own-steps
  image: "{docker_image_url}"
  mounts: ["{run.hf_home}:/root/.cache/huggingface"]
  mpi: none
preamble: |
  trap 'kill "${servers[@]}" 2>/dev/null; wait' EXIT
  servers=()
  await() {
    local deadline=$((SECONDS + $2)) server
    until curl --silent --fail --noproxy '*' --max-time 5 --output /dev/null "$1"; do
      for server in "${servers[@]}"; do
        kill -0 "$server" 2>/dev/null || { echo "A server ended before $1 answered; see its log" >&2; exit 1; }
      done
      ((SECONDS < deadline)) || { echo "$1 did not answer in $2 s" >&2; exit 1; }
      sleep 1
    done
  }
pass:
  require:
    - {condition: cloudai_completed > 0, message: the benchmark completed no request}
# The clients' result files hold NaN and Infinity, so they are read by patterns and not as JSON.
metrics:
  num_prompts: {pattern: '"num_prompts": *(\d+)', <<: &results {file: "{results_file}", reduce: first}}
  completed: [{pattern: '"completed": *(\d+)', <<: *results}, {of: successful_requests, file: stdout}]
  max_concurrency: {pattern: '"max_concurrency": *(\d+)', <<: *results}
  throughput:
    - {pattern: '"output_throughput": *([\d.]+(?:[eE][-+]?\d+)?)', <<: *results, better: higher}
    - {of: output_tokens_per_s, file: stdout}
  tps-per-user: {formula: cloudai_throughput / cloudai_max_concurrency, better: higher}
  tps-per-gpu: {formula: "cloudai_throughput / {gpus}", better: higher}
  accuracy:
    - {pattern: &score '\b(?:Score|[Aa]ccuracy)"?\s*[:=]\s*(\d+(?:\.\d+)?)', file: "{test.test_template_name}-gsm8k.json",
       reduce: last, better: higher}
    - {pattern: *score, file: "{test.test_template_name}-semantic-eval.log", reduce: last}
  mean_ttft_ms:
    - {pattern: '"mean_ttft_ms": *([\d.]+(?:[eE][-+]?\d+)?)', <<: *results, better: lower}
    - {of: ttft_ms_mean, file: stdout}
  median_ttft_ms:
    - {pattern: '"median_ttft_ms": *([\d.]+(?:[eE][-+]?\d+)?)', <<: *results}
    - {of: ttft_ms_median, file: stdout}
  p99_ttft_ms:
    - {pattern: '"p99_ttft_ms": *([\d.]+(?:[eE][-+]?\d+)?)', <<: *results}
    - {of: ttft_ms_p99, file: stdout}
  mean_tpot_ms:
    - {pattern: '"mean_tpot_ms": *([\d.]+(?:[eE][-+]?\d+)?)', <<: *results, better: lower}
    - {of: tpot_ms_mean, file: stdout}
  median_tpot_ms:
    - {pattern: '"median_tpot_ms": *([\d.]+(?:[eE][-+]?\d+)?)', <<: *results}
    - {of: tpot_ms_median, file: stdout}
  p99_tpot_ms:
    - {pattern: '"p99_tpot_ms": *([\d.]+(?:[eE][-+]?\d+)?)', <<: *results}
    - {of: tpot_ms_p99, file: stdout}
table:
  columns:
    num_prompts: "{cloudai_num_prompts:number}"
    completed: "{cloudai_completed:number}"
    max_concurrency: "{cloudai_max_concurrency:number}"
    mean_ttft_ms: "{cloudai_mean_ttft_ms:number}"
    median_ttft_ms: "{cloudai_median_ttft_ms:number}"
    p99_ttft_ms: "{cloudai_p99_ttft_ms:number}"
    mean_tpot_ms: "{cloudai_mean_tpot_ms:number}"
    median_tpot_ms: "{cloudai_median_tpot_ms:number}"
    p99_tpot_ms: "{cloudai_p99_tpot_ms:number}"
    output_throughput: "{cloudai_throughput:number}"
summary: "{cloudai_throughput:.1f} tokens/s"
