# The keys of CloudAI's system, scenario and test files, declared like a workload's parameters (docs/workloads.md).
# A key is optional unless it is `required`; `one_line` refuses line breaks, and `keys` declares a table's own keys.
system:
  name: {required: true}
  scheduler: {required: true}
  install_path: {required: true}
  output_path: {required: true}
  hf_home_path: {}
  global_env_vars: {type: table}
  monitor_interval: {type: integer}

# Each scheduler adds its own keys to those of `system`.
standalone: {}
slurm:
  default_partition: {required: true, one_line: true}
  partitions:
    type: tables
    required: true
    keys:
      name: {required: true}
      groups: {type: tables, keys: {name: {required: true}, nodes: {type: list, required: true}}}
  account: {one_line: true}
  distribution: {one_line: true}
  mpi: {default: pmix, one_line: true}
  gpus_per_node: {type: integer, range: [0, 1024]}
  ntasks_per_node: {type: integer, range: [1, 1024]}
  cache_docker_images_locally: false
  container_mount_home: false
  extra_srun_args: {one_line: true}
  extra_sbatch_args: {type: list, one_line: true}
  extra_transient_status_errors: {type: list}
  status_retry_pause_seconds: {default: 10, range: [0, 86400]}
  data_repository: {type: table, keys: {endpoint: {required: true}, verify_certs: {type: boolean}}}
  # `list reports` shows `about`, and calls a report without one unsupported.
  reports: &reports
    type: table
    keys:
      per_test: {<<: &report {type: table, keys: {enable: true, group_by: {type: list}}},
                 about: each workload's files in each run's folder}
      nccl_comparison: {<<: *report, about: nccl_comparison.html}
      osu_bench_comparison: {<<: *report, about: osu_bench_comparison.html}
      nixl_bench_summary: *report
      nixl_ep_comparison: *report
      ai_dynamo_comparison: *report
      vllm_comparison: {<<: *report, about: vllm_comparison.html}
      sglang_comparison: {<<: *report, about: sglang_comparison.html}
      moe_benchmark_throughput: *report
      status: {<<: *report, about: SCENARIO.html and the table of cases}
      dse: {<<: *report, about: SCENARIO-dse-report.html and the best configurations}
      tarball: {<<: *report, about: "the results as a .tgz, when a run has failed"}
kubernetes:
  kube_config_path: {required: true}
  default_namespace: {required: true}
  gpus_per_node: {default: 1, range: [0, 1024]}
  use_host_network: {type: boolean}
lsf: {queues: {type: tables}, account: {}, project_name: {}, default_queue: {}, app: {}, os_version: {}}
runai:
  base_url: {required: true}
  user_email: {required: true}
  app_id: {required: true}
  app_secret: {required: true}
  project_id: {required: true}
  cluster_id: {required: true}

scenario:
  name: {required: true, one_line: true}
  Tests: {type: tables, required: true}
  job_status_check: true
  pre_test: {}
  post_test: {}
  reports: *reports
  sol_path: {}

# A case may replace these keys of its test, which is then checked as a whole.
overrides: &overrides
  name: &any {type: any}
  description: *any
  test_template_name: *any
  cmd_args: *any
  extra_env_vars: *any
  extra_container_mounts: *any
  git_repos: *any
  nsys: *any
  dse_excluded_args: *any
  agent: *any
  agent_steps: *any
  agent_metrics: *any
  agent_reward_function: *any
  agent_config: *any
# One of a scenario's [[Tests]] has these keys, and those of `overrides`.
case:
  id: {required: true, one_line: true}
  test_name: {}
  num_nodes: {type: any}
  nodes: {type: list}
  exclude_nodes: {type: list}
  iterations: {default: 1, range: [1, 10000]}
  time_limit: {}
  extra_srun_args: {one_line: true}
  dependencies: {type: tables}
  sol: {type: number}
  weight: {type: number}
  ideal_perf: {type: number}
  <<: *overrides

repository: &repository
  url: {required: true, one_line: true}
  commit: {required: true, one_line: true}
  mount_as: {}
  init_submodules: false

test:
  name: {required: true, one_line: true}
  description: {required: true}
  test_template_name:
    required: true
    # Paceline runs those that have a file in cloudai/. The others are checked, and refused by name.
    choices: [MegatronRun, MegatronBridge, NcclTest, UCCTest, OSUBench, vllm, sglang, SlurmContainer, BashCmd, Fio, Sleep,
              NeMoLauncher, NeMoRun, AIDynamo, DeepEP, Aiconfigurator, MoEBenchmark, DynamoMocker, DDLBTest, NIXLBench,
              NIXLKVBench, NixlEP, NixlPerftest, JaxToolboxGPT, JaxToolboxGrok, JaxToolboxNemotron, ChakraReplay,
              TritonInference]
  cmd_args: {type: table, required: true}
  extra_env_vars: {default: {}}
  extra_cmd_args: {default: {}}
  extra_container_mounts: []
  git_repos: {type: tables, default: [], keys: *repository}
  nsys:
    type: table
    keys:
      enable: true
      nsys_binary: nsys
      task: profile
      sample: {}
      output: {}
      trace: {}
      force_overwrite: {type: boolean}
      capture_range: {}
      capture_range_end: {}
      cuda_graph_trace: {}
      gpu_metrics_devices: {}
      extra_args: {type: list}
  predictor: {type: table}
  training_report: {type: table}
  agent: {default: grid_search, choices: [grid_search, random, adaptive]}
  agent_steps: {default: 1, range: [1, 1000000]}
  agent_metrics: [default]
  agent_reward_function:
    default: inverse
    choices: [inverse, negative, identity, ai_dynamo_weighted_normalized, ai_dynamo_ratio_normalized, ai_dynamo_log_scale]
  agent_config:
    type: table
    keys:
      random_seed: 42
      start_action: {default: random, choices: [random, first]}
      reruns: {type: integer, range: [0, 100]}
      rewards: {type: table, keys: {constraint_failure: -1.0, metric_failure: -1.0}}
  dse_excluded_args: {type: list}
  env_params: {type: table}

# This table of a test is checked, and then stored as it was written.
training_report: {exclude_start_steps: {type: integer}, exclude_post_profiling_steps: {type: integer}}

# What `list agents` says of each choice of a test's `agent`.
agents:
  grid_search: {about: "every point, with the last list changing fastest"}
  random: {about: agent_steps runs of points drawn at random}
  adaptive: {about: "agent_steps runs, each chosen by a model of the results so far"}

# The formulas of these reward functions, over the time to the first token and between tokens, and the throughput.
serving_rewards:
  ai_dynamo_weighted_normalized: 0.45 * (0.3 / _first) + 0.1 * (0.02 / _between) + 0.45 * (_rate / 50)
  ai_dynamo_ratio_normalized: (_rate / 1000) / (_first * (_between / 0.03))
  ai_dynamo_log_scale: math.log(_rate + 1) - 0.7 * math.log(_first + 1) - 0.1 * math.log(_between + 1)
