# The rows of vLLM's and SGLang's serving summaries, as LABEL: NAME. A label is in lower case, with single spaces.
# Latencies, such as "Mean TTFT (ms)", are named by rule and need no entry.
names:
  successful requests: successful_requests
  failed requests: failed_requests
  benchmark duration (s): duration_s
  total input tokens: input_tokens
  total generated tokens: output_tokens
  request throughput (req/s): requests_per_s
  request goodput (req/s): good_requests_per_s
  input token throughput (tok/s): input_tokens_per_s
  output token throughput (tok/s): output_tokens_per_s
  peak output token throughput (tok/s): peak_output_tokens_per_s
  total token throughput (tok/s): total_tokens_per_s
  concurrency: concurrency
# These figures describe the load, so they are no metrics of a trial.
load: [input_tokens, output_tokens, concurrency]
