description: A vLLM server on one node, measured by its own benchmark with random prompts
like: sglang
params:
  server: [vllm, serve, "{model}", --tensor-parallel-size, "{tp}"]
command: [vllm, bench, serve, --model, "{model}", --base-url, "http://127.0.0.1:{port}", --dataset-name, random,
          --random-input-len, "{input_tokens}", --random-output-len, "{output_tokens}",
          --max-concurrency, "{concurrency}", --num-prompts, "{requests}", "{args}"]
pass:
  # vLLM counts failures itself, which holds even when `args` asks for more requests.
  forbid:
    - {condition: failed_requests > 0, message: some requests failed}
