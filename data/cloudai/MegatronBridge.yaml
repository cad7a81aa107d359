description: A recipe of Megatron-Bridge, whose launcher submits its own job; needs Slurm
# Its launcher runs on the login node, submits a job of its own, and follows that job's log.
logic: bridge
arguments:
  gpu_type: {}
  log_dir: {}
  container_image: {}
  num_gpus: 8
  enable_vboost: {type: boolean}
  dryrun: {type: boolean}
  enable_nsys: {type: boolean}
  domain: {}
  hidden_size: {type: integer}
  num_layers: {type: integer}
  pipeline_model_parallel_layout: {}
  first_k_dense_replace: {type: integer}
  model_family_name: {required: true}
  model_recipe_name: {required: true}
  use_recipes: {type: boolean}
  task: {}
  compute_dtype: {}
  hf_token: {}
  nemo_home: {}
  wandb_key: {}
  wandb_project_name: {}
  wandb_entity_name: {}
  wandb_experiment_name: {}
  wandb_save_dir: {}
  max_retries: {type: integer}
  use_tokendrop: {type: boolean}
  use_megatron_fsdp: {type: boolean}
  cuda_graph_impl: {}
  cuda_graph_scope: {}
  tp: {type: integer}
  pp: {type: integer}
  cp: {type: integer}
  vp: {type: integer}
  ep: {type: integer}
  et: {type: integer}
  mb: {type: integer}
  gb: {type: integer}
  seq_length: {type: integer}
  lr: {type: number}
  min_lr: {type: number}
  warmup_iters: {type: integer}
  pretrained_checkpoint: {}
  save_dir: {}
  load_dir: {}
  save_interval: {type: integer}
  most_recent_k: {type: integer}
  save_config_filepath: /nemo_run/configs/ConfigContainer.yaml
  data: {}
  dataset_paths: {}
  dataset_root: {}
  index_mapping_dir: {}
  dataset_name: {}
  packed_sequence: {type: boolean}
  head_only: {type: boolean}
  tokenizer_type: {}
  tokenizer_model: {}
  vocab_size: {type: integer}
  pytorch_profiler: {type: boolean}
  profiling_start_step: {type: integer}
  profiling_stop_step: {type: integer}
  record_memory_history: {type: boolean}
  profiling_gpu_metrics: {type: boolean}
  profiling_ranks: {type: scalar}
  nsys_trace: {}
  nsys_extra_args: {}
  nccl_ub: {type: boolean}
  moe_a2a_overlap: {type: boolean}
  moe_flex_dispatcher_backend: {}
  max_steps: {type: integer}
  recompute_num_layers: {type: integer}
  activation_offload_layers: {type: integer}
  recompute_modules: {}
  num_distributed_optimizer_instances: {type: integer}
  config_variant: {}
  list_config_variants: {type: boolean}
own_keys:
  nemo_run_repo: {default: {url: "https://github.com/NVIDIA-NeMo/Run.git", commit: main}}
log: cloudai_megatron_bridge_launcher.log
program: {start: on-submit-host, image: "{container_image}"}
command:
  - |-
    set -o pipefail
    cancel_job() {
      grep -Eio '(Job id:?|Submitted batch job) +[0-9]+' {run.log:literal} | tail -n 1 | grep -Eo '[0-9]+' | xargs -r scancel
    }
    trap 'cancel_job; exit 143' TERM INT
    NEMORUN_HOME={run.out:literal} {python:literal} {launcher:literal}
  - -a {run.system.account}
  - -p {run.system.default_partition}
  - -t {time_limit}
  - -hf {hf_token}
  - -gn {gpus_per_node}
  - -cm {mounts}
  - "{exports:shell}"
  - -g {gpu_type}
  - -l {log_dir}
  - -i {container_image}
  - -ng {num_gpus}
  - -vb {enable_vboost:text}
  - {when: dryrun, then: -d}
  - {when: enable_nsys, then: -en}
  - --domain {domain}
  - --hidden_size {hidden_size}
  - --num_layers {num_layers}
  - --pipeline_model_parallel_layout {pipeline_model_parallel_layout}
  - --first_k_dense_replace {first_k_dense_replace}
  - -m {model_family_name}
  - -mr {model_recipe_name}
  - {when: use_recipes, then: --use_recipes}
  - --task {task}
  - -c {compute_dtype}
  - -nh {nemo_home}
  - -wdk {wandb_key}
  - -wdp {wandb_project_name}
  - -wde {wandb_entity_name}
  - -wdj {wandb_experiment_name}
  - -wds {wandb_save_dir}
  - --max_retries {max_retries}
  - --use_tokendrop {use_tokendrop:text}
  - --use_megatron_fsdp {use_megatron_fsdp:text}
  - --cuda_graph_impl {cuda_graph_impl}
  - --cuda_graph_scope {cuda_graph_scope}
  - -tp {tp}
  - -pp {pp}
  - -cp {cp}
  - {when: vp == 1, then: -vp None, else: "-vp {vp}"}
  - -ep {ep}
  - -et {et}
  - -mb {mb}
  - -gb {gb}
  - -sl {seq_length}
  - --lr {lr}
  - --min_lr {min_lr}
  - --warmup_iters {warmup_iters}
  - --pretrained_checkpoint {pretrained_checkpoint}
  - --save_dir {save_dir}
  - --load_dir {load_dir}
  - --save_interval {save_interval}
  - --most_recent_k {most_recent_k}
  - --save_config_filepath {save_config_filepath}
  - --data {data}
  - --dataset_paths {dataset_paths}
  - --dataset_root {dataset_root}
  - --index_mapping_dir {index_mapping_dir}
  - --dataset_name {dataset_name}
  - {when: packed_sequence, then: --packed_sequence}
  - {when: head_only, then: --head_only}
  - --tokenizer_type {tokenizer_type}
  - --tokenizer_model {tokenizer_model}
  - --vocab_size {vocab_size}
  - -pyp {pytorch_profiler:text}
  - --profiling_start_step {profiling_start_step}
  - --profiling_stop_step {profiling_stop_step}
  - -mh {record_memory_history:text}
  - {when: profiling_gpu_metrics, then: --profiling_gpu_metrics}
  - --profiling_ranks {profiling_ranks}
  - --nsys_trace {nsys_trace}
  - --nsys_extra_args {nsys_extra_args}
  - --nccl_ub {nccl_ub:text}
  - --moe_a2a_overlap {moe_a2a_overlap:text}
  - --moe_flex_dispatcher_backend {moe_flex_dispatcher_backend}
  - -ms {max_steps}
  - -rl {recompute_num_layers}
  - -ol {activation_offload_layers}
  - --recompute_modules {recompute_modules}
  - -cv {config_variant}
  - {when: list_config_variants, then: --list_config_variants}
  - --detach false
  - --additional_slurm_params {slurm_parameters}
  - flags: test.extra_cmd_args
    style: extras
    defaults:
      logger.tensorboard_dir: /nemo_run/tb_logs
      logger.log_timers_to_tensorboard: "true"
      logger.log_throughput_to_tensorboard: "true"
      logger.log_memory_to_tensorboard: "true"
  - "2>&1 | tee {run.log:literal}\n"
# A size that is missing, zero or negative counts as 1.
objections:
  - when: num_gpus < 1 or num_gpus % ((tp if tp > 0 else 1) * (pp if pp > 0 else 1) * (cp if cp > 0 else 1)) != 0
    then: num_gpus is not a multiple of tp * pp * cp
  - when:
      - mb > 0 and gb > 0
      - >-
        gb % (mb * num_gpus / ((tp if tp > 0 else 1) * (pp if pp > 0 else 1) * (cp if cp > 0 else 1))
        * (num_distributed_optimizer_instances if use_megatron_fsdp and num_distributed_optimizer_instances > 0 else 1)) != 0
    then: gb is not a multiple of mb * dp
  - when: num_gpus % ((et if et > 0 else 1) * (ep if ep > 0 else 1) * (pp if pp > 0 else 1)) != 0
    then: num_gpus is not a multiple of et * ep * pp
  - when: num_distributed_optimizer_instances > 1 and not use_megatron_fsdp
    then: several optimizer instances need FSDP
  - when: [use_megatron_fsdp, &graphs {cuda_graph_impl: '!(?i)^\s*(none|null|)\s*$', cuda_graph_scope: '\w'}]
    then: &fsdp_limits FSDP needs pp = cp = vp = 1 and no CUDA graphs
  - {when: use_megatron_fsdp and (pp > 1 or cp > 1 or vp > 1), then: *fsdp_limits}
  - when: [*graphs, activation_offload_layers > 0]
    then: &offload_limits offloading excludes pp > 1 and CUDA graphs
  - {when: activation_offload_layers > 0 and pp > 1, then: *offload_limits}
  - {when: [*graphs, moe_a2a_overlap], then: CUDA graphs exclude moe_a2a_overlap}
  - when:
      - {model: '(?i)deepseek.*v3|v3.*deepseek'}
      - not (vp <= 1 and (pp <= 1 or pp in (4, 8, 16)) or vp == 2 and pp in (4, 8) or vp == 4 and pp == 4)
    then: DeepSeek v3 has no layout for this pp and vp
  - when: {cuda_graph_impl: '!(?i)^\s*(none|null|local|transformer_engine|)\s*$'}
    then: cuda_graph_impl is none, local or transformer_engine
  - when: {cuda_graph_impl: '(?i)local', cuda_graph_scope: '!^\W*(full_iteration)?\W*$'}
    then: local CUDA graphs take only the scope full_iteration
  - when:
      cuda_graph_impl: (?i)transformer_engine
      cuda_graph_scope: '!^\W*((attn|mlp|moe|moe_router|moe_preprocess|mamba)\b\W*)*$'
    then: Transformer Engine's CUDA graphs take only parts of a layer as their scope
  - when: [{cuda_graph_scope: '\bmoe\b'}, {cuda_graph_scope: '\bmoe_router\b'}]
    then: the scopes moe and moe_router exclude each other
  - when: [{cuda_graph_scope: '\bmoe_preprocess\b'}, {cuda_graph_scope: '!\bmoe_router\b'}]
    then: the scope moe_preprocess needs moe_router
  - when: {cuda_graph_scope: '\battn\b', recompute_modules: '\b(core_attn|mla_up_proj)\b'}
    then: the scope attn cannot hold a recomputed module
  - when: {cuda_graph_scope: '\bmlp\b', recompute_modules: '\bmlp\b'}
    then: the scope mlp cannot hold a recomputed module
  - when: {cuda_graph_scope: '\bmoe\b', recompute_modules: '\b(moe_act|moe|shared_experts)\b'}
    then: the scope moe cannot hold a recomputed module
  - when: {cuda_graph_scope: '\bmoe_router\b', recompute_modules: '\b(moe|shared_experts)\b'}
    then: the scope moe_router cannot hold a recomputed module
  - when:
      - {cuda_graph_scope: '\battn\b', recompute_modules: '\blayernorm\b'}
      - {cuda_graph_scope: '\bmlp\b'}
      - {cuda_graph_scope: '\b(moe|moe_router)\b'}
    then: a graph of the whole layer excludes recomputing layernorm
values:
  model: "{model_family_name}{model_recipe_name}"
pass:
  require:
    - {metric: cloudai_step_time, message: cloudai_megatron_bridge_launcher.log has no Step Time line}
# Some recipes print only Megatron's own lines.
metrics:
  step-time:
    - pattern: '(?i)Step Time\s*:\s*(\d+(?:\.\d+)?)\s*s.*?GPU utilization:\s*\d+(?:\.\d+)?\s*(?:MODEL_)?TFLOP/s/GPU'
      <<: &last_ten {last: 10, reduce: mean, file: stdout}
      better: lower
    - {<<: *last_ten, of: step_time_ms, scale: 0.001}
  tflops-per-gpu:
    - pattern: '(?i)Step Time\s*:\s*\d+(?:\.\d+)?\s*s.*?GPU utilization:\s*(\d+(?:\.\d+)?)\s*(?:MODEL_)?TFLOP/s/GPU'
      <<: *last_ten
      better: higher
    - {<<: *last_ten, of: tflops_per_gpu}
# The paragraphs of report.txt, each with the metric whose last ten values it sums up.
statistics: {Step Time (s): step-time, TFLOP/s per GPU: tflops-per-gpu}
