description: Megatron-LM's pretraining of a GPT model, on mock data, with one rank for each GPU
params:
  script: {default: pretrain_gpt.py, about: The path of Megatron-LM's script}
  tp: {default: 1, about: Tensor parallelism}
  pp: {default: 1, about: Pipeline parallelism}
  cp: {default: 1, about: Context parallelism}
  micro_batch_size: 1
  global_batch_size: 64
  layers: 24
  hidden_size: 2048
  heads: 16
  sequence_length: 4096
  steps: 50
  data:
    default: [--mock-data, --tokenizer-type, NullTokenizer, --vocab-size, 32000]
    about: The arguments that choose the data and the tokenizer
  args: {default: [--bf16], about: More arguments}
ranks_per_node: auto
# Megatron refuses tensor and context parallelism without this on GPUs before Blackwell.
env: {CUDA_DEVICE_MAX_CONNECTIONS: 1}
command: [python3, -u, "{script}", --tensor-model-parallel-size, "{tp}", --pipeline-model-parallel-size, "{pp}",
          --context-parallel-size, "{cp}", --micro-batch-size, "{micro_batch_size}",
          --global-batch-size, "{global_batch_size}", --num-layers, "{layers}", --hidden-size, "{hidden_size}",
          --num-attention-heads, "{heads}", --seq-length, "{sequence_length}",
          --max-position-embeddings, "{sequence_length}", --train-iters, "{steps}", --lr, "1e-4",
          --eval-iters, 0, --eval-interval, "{steps}", --log-interval, 1, --log-throughput, "{data}", "{args}"]
pass:
  require:
    - {metric: step_time_ms, message: the output has no iteration line}
