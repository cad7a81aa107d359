# The names that aorta's recipes and files use.

# The keys that only one kind of recipe may have.
probe_keys: [mitigation_axis, diagnostic_axis, timeout_per_trial, env_passthrough_mode, hang_window_sec,
             hang_grace_period_at_start, tier3_vram_growth, disable_detector_tiers, disable_detectors, custom_patterns,
             retain, redaction, step_time_regex, collect_paths]
workload_keys: [workload, steps, cells, workload_config, save_logs, extra_env, trial_isolation]

# A recipe cannot set these variables.
launcher_variables: [RANK, WORLD_SIZE, LOCAL_RANK, LOCAL_WORLD_SIZE, GROUP_RANK, GROUP_WORLD_SIZE, ROLE_NAME, ROLE_RANK,
                     ROLE_WORLD_SIZE, MASTER_ADDR, MASTER_PORT]

# Each collector's options, with the words that each may have; none means any text. A collector with no options here is
# only a hint for the workload, and may have any.
collectors:
  rocprof:
    kernel_include_regex: []
    output_format: [csv, json, pftrace, otf2, rocpd]
    pmc: []
    stats: ["1", "true", "yes", "on", "0", "false", "no", "off"]
    summary_units: [sec, msec, usec, nsec]
    trace: [kernel, hip, hip_runtime, memory_copy, rccl, marker, scratch]
  proton:
    backend: [auto, rocprofiler, roctracer, instrumentation, cupti]
    backend_mode: []
    context: [shadow, python]
    data: [tree, trace]
    granularity: []
    hook: []
    instrumentation_mode: []
    mode: [cli, env]
  numerics: {}
  layer_numerics: {}
  amd_log: {}

# These keys of env.json are null, since only Python and the GPU libraries could tell.
unknown_facts: [system_health, hip, hipblaslt, rocblas, composable_kernel, tensile, triton, fbgemm, aiter, aotriton, miopen,
                rccl, docker, python_version, pytorch_version, pytorch_build, pytorch_sdpa, build_system,
                library_introspection, library_introspection_alternates]
