# The keys that the madengine door knows. Any other gets a warning.

# Each map of the context, by its path, lists its keys by their types. The context's own path is "".
context:
  "":
    texts: [gpu_vendor, guest_os, docker_gpus, docker_cpus, encapsulate_script, model_args,
      MAD_CONTAINER_IMAGE, MAD_ROCM_PATH, rocenv_mode, shared_data, deploy, target, host_os, ctx_test,
      multi_node_results]
    counts: [gpus_per_node, gpu_count, n_gpus, num_gpus, ngpus]
    switches: [gen_sys_env_details, generate_sys_env_details, debug, monitor, cleanup_on_failure,
      skip_perf_collection, log_error_pattern_scan]
    lists: [gpu_renderDs, pre_scripts, post_scripts, tools, log_error_patterns, log_error_benign_patterns]
    maps: [slurm, k8s, distributed, launcher, docker_mounts, data, vllm]
    variables: [docker_build_arg, docker_env_vars, env_vars]
  distributed:
    texts: [launcher, backend]
    counts: [nnodes, nproc_per_node, port, master_port]
    switches: [enabled]
    maps: [sglang_disagg, primus]
  distributed.primus:
    texts: [config_path, cli_extra, backend]
  distributed.sglang_disagg:
    counts: [prefill_nodes, decode_nodes]
  k8s:
    texts: [kubeconfig, namespace, gpu_resource_name, memory, memory_limit, cpu, cpu_limit, image_pull_policy,
      data_pvc, results_pvc, output_dir, storage_class, nfs_storage_class, data_storage_class,
      local_path_storage_class, single_node_results_storage_class, multi_node_results_storage_class,
      results_storage_size, data_storage_size, start_timeout]
    counts: [backoff_limit, ttl_seconds_after_finished, gpus_per_node, gpu_count, n_gpus, num_gpus, ngpus]
    switches: [recreate_shared_data_pvc, allow_privileged_profiling, host_ipc]
    lists: [tolerations]
    maps: [node_selector, secrets]
  k8s.secrets:
    texts: [strategy, runtime_secret_name]
    lists: [image_pull_secret_names]
  launcher:
    texts: [type]
    counts: [nnodes, nproc_per_node, master_port]
  post_scripts:
    texts: [path, args]
  pre_scripts:
    texts: [path, args]
  slurm:
    texts: [partition, time, output_dir, constraint, qos, account, reservation, network_interface,
      shared_workspace, results_dir, mem]
    counts: [nodes, gpus_per_node, gpu_count, n_gpus, num_gpus, ngpus]
    switches: [exclusive, enable_node_check, auto_cleanup_nodes, allow_submit_without_clean_nodes,
      verbose_node_check]
    lists: [modules]
    any: [nodelist, exclude]
  tools:
    texts: [name, cmd]
    variables: [env_vars]

card: [name, dockerfile, dockercontext, scripts, args, tags, n_gpus, url, data, cred, timeout, owner,
  multiple_results, skip_gpu_arch, additional_docker_run_options, training_precision, distributed, slurm,
  env_vars, docker_build_arg, deprecated, log_error_pattern_scan, log_error_patterns,
  log_error_benign_patterns]

manifest: [built_images, built_models, context, credentials_required, summary, deployment_config, secrets_required]
built_image: [model, docker_image, dockerfile, base_docker, docker_sha, build_duration, build_command, log_file,
  gpu_vendor, gpu_architecture, registry, registry_image, push_error, local_image, prebuilt, built_on_compute]
batch_entry: [model_name, build_new, registry, registry_image]

# A column of a script's results holds a setting, and no measurement, if its name has one of these words.
setting_words: >-
  tp pp dp ep cp bs mbs gbs batch size seq len length isl osl in out concurrency node nodes
  rank ranks gpus threads workers layers m n k

# These keys of a block are accepted, and a warning gives the reason why they have no effect.
without_effect:
  k8s:
    - keys: [results_pvc, storage_class, nfs_storage_class, data_storage_class, local_path_storage_class,
        single_node_results_storage_class, multi_node_results_storage_class, results_storage_size,
        data_storage_size, recreate_shared_data_pvc]
      since: results come back without a volume and none is created; keep data on a k8s.data_pvc
    - keys: [backoff_limit, ttl_seconds_after_finished]
      since: only a lost pod is run again, and the Job is deleted once its files are back
  slurm:
    - keys: [shared_workspace]
      since: jobs work in the repository's folder
