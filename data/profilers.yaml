# What `tools:` can name. docs/containers.md explains the keys.
format: 1
tools:
  # Docker 20 and Podman 4 filter out perf's system call unless the container has SYS_ADMIN; PERFMON is too new.
  perf:
    cmd: [perf, record, -g, -F, "999", -o, {expand: "${PACELINE_PROFILE_DIR}/perf.data"}, --]
    capabilities: [SYS_ADMIN]
  perf_stat:
    cmd: [perf, stat, -o, {expand: "${PACELINE_PROFILE_DIR}/perf-stat.txt"}, --]
    capabilities: [SYS_ADMIN]

  nsys:
    cmd: [nsys, profile, "--trace=cuda,nvtx,osrt,cublas", --sample=none, --force-overwrite=true,
          {expand: "--output=${PACELINE_PROFILE_DIR}/report"}]

  # One sampler reads power, memory, temperature and load. The tracer starts it too.
  power:
    service: [{expand: "${PACELINE_HELPERS}/paceline-telemetry"}, {expand: "${PACELINE_TRIAL_DIR}/trace"}]
  memory: {like: power}
  gpu_info_power_profiler: {like: power}
  gpu_info_vram_profiler: {like: power}

  # rocprof has no `--`, and always traces kernels and copies along with HIP.
  #
  # rocprofv3 refuses an option that it lacks, so the presets keep to those of ROCm 6.2, its first release. What came
  # later is asked for by the variable that the newer option sets, which older releases ignore. The first preset is
  # what --runtime-trace stands for. Each names its format, since the default went from CSV to a rocpd database.
  rocprofv3:
    cmd: [rocprofv3, --hip-runtime-trace, --marker-trace, --kernel-trace, --memory-copy-trace,
          --scratch-memory-trace, --output-format, csv, -d, &folder {expand: "${PACELINE_PROFILE_DIR}"}, --]
    env: &newer_runtime {ROCPROF_RCCL_API_TRACE: "1", ROCPROF_MEMORY_ALLOCATION_TRACE: "1",
                         ROCPROF_ROCDECODE_API_TRACE: "1", ROCPROF_ROCJPEG_API_TRACE: "1"}
    fallback: &hip [rocprof, --hip-trace, -d, *folder, -o, &csv {expand: "${PACELINE_PROFILE_DIR}/results.csv"}]
  rocprof: {like: rocprofv3}
  rocprof_hip_only:
    cmd: [rocprofv3, --hip-trace, --output-format, csv, -d, *folder, --]
    fallback: *hip
  rocprof_sys:
    cmd: [rocprofv3, --sys-trace, --output-format, csv, -d, *folder, --]
    fallback: &system [rocprof, --sys-trace, -d, *folder, -o, *csv]
  rocprofv3_lightweight:
    cmd: [rocprofv3, --hip-trace, --kernel-trace, --output-format, json, -d, *folder, --]
    fallback: *hip
  rocprofv3_communication:
    cmd: [rocprofv3, --hip-trace, --hsa-trace, --kernel-trace, --memory-copy-trace,
          --scratch-memory-trace, --output-format, pftrace, -d, *folder, --]
    env: {ROCPROF_RCCL_API_TRACE: "1"}
    fallback: *system
  rocprofv3_perfetto:
    cmd: [rocprofv3, --hip-trace, --kernel-trace, --memory-copy-trace, --output-format, pftrace,
          -o, model_trace, -d, *folder, --]
    fallback: *hip
  rocprofv3_api_overhead:
    cmd: [rocprofv3, --sys-trace, --stats, --output-format, json, -d, *folder, --]
    fallback: [rocprof, --sys-trace, --stats, -d, *folder, -o, *csv]
  rocprofv3_agent:
    cmd: [rocprofv3, --hip-runtime-trace, --marker-trace, --kernel-trace, --memory-copy-trace,
          --scratch-memory-trace, --stats, --output-format, csv, -o, rocprofv3_output, -d, *folder, --]
    env: *newer_runtime
    fallback: [rocprof, --hip-trace, --stats, -d, *folder, -o, *csv]
  # Stochastic sampling needs MI300 or later, and counts a power of two of cycles. It keeps its options, since a
  # release that lacks them should say so, and not run without samples.
  rocprofv3_pc_sampling:
    cmd: [rocprofv3, --hip-trace, --kernel-trace, --pc-sampling-beta-enabled, --pc-sampling-method, stochastic,
          --pc-sampling-unit, cycles, --pc-sampling-interval, "1048576", --output-format, json, csv,
          -d, *folder, --]

  # Both profilers run the program again for each `pmc:` line, which one rank of a job cannot do. So each set is
  # one line, within what MI200 and MI300 count at once: 8 counters of SQ, 4 of TCP and 4 of TCC.
  rocprofv3_compute:
    cmd: [rocprofv3, --hip-trace, --kernel-trace, --output-format, pftrace, csv,
          -i, &compute_bound {expand: "${PACELINE_TRIAL_DIR}/compute_bound.txt"}, -d, *folder, --]
    fallback: [rocprof, -i, *compute_bound, -d, *folder, -o, *csv]
    files:
      compute_bound.txt: >
        pmc: SQ_WAVES SQ_WAVE_CYCLES SQ_INSTS_VALU SQ_ACTIVE_INST_VALU SQ_INSTS_SALU SQ_INSTS_VMEM_RD
        SQ_INSTS_VMEM_WR SQ_WAIT_INST_ANY
  rocprofv3_flops:
    cmd: [rocprofv3, --kernel-trace, --output-format, csv,
          -i, &flops {expand: "${PACELINE_TRIAL_DIR}/flops.txt"}, -d, *folder, --]
    fallback: [rocprof, -i, *flops, -d, *folder, -o, *csv]
    files:
      flops.txt: >
        pmc: SQ_INSTS_VALU_ADD_F32 SQ_INSTS_VALU_MUL_F32 SQ_INSTS_VALU_FMA_F32 SQ_INSTS_VALU_TRANS_F32
        SQ_INSTS_VALU_MFMA_MOPS_F16 SQ_INSTS_VALU_MFMA_MOPS_BF16 SQ_INSTS_VALU_MFMA_MOPS_F32
  rocprofv3_memory:
    cmd: [rocprofv3, --hip-trace, --kernel-trace, --memory-copy-trace,
          --output-format, pftrace, csv,
          -i, &memory_bound {expand: "${PACELINE_TRIAL_DIR}/memory_bound.txt"}, -d, *folder, --]
    env: {ROCPROF_MEMORY_ALLOCATION_TRACE: "1"}
    fallback: [rocprof, -i, *memory_bound, -d, *folder, -o, *csv]
    files:
      memory_bound.txt: >
        pmc: TCC_HIT_sum TCC_MISS_sum TCP_TCC_READ_REQ_sum TCP_TCC_WRITE_REQ_sum
        TCP_TCC_ATOMIC_WITH_RET_REQ_sum TCP_TCC_ATOMIC_WITHOUT_RET_REQ_sum SQ_INSTS_SMEM
        SQ_LDS_BANK_CONFLICT
  # The counters behind these two have other names on MI300 than on MI200.
  rocprofv3_hbm_read:
    cmd: [rocprofv3, --kernel-trace, --output-format, csv,
          -i, &hbm_read {expand: "${PACELINE_TRIAL_DIR}/hbm_read.txt"}, -d, *folder, --]
    fallback: [rocprof, -i, *hbm_read, -d, *folder, -o, *csv]
    files:
      hbm_read.txt: >
        pmc: FETCH_SIZE
  rocprofv3_hbm_write:
    cmd: [rocprofv3, --kernel-trace, --output-format, csv,
          -i, &hbm_write {expand: "${PACELINE_TRIAL_DIR}/hbm_write.txt"}, -d, *folder, --]
    fallback: [rocprof, -i, *hbm_write, -d, *folder, -o, *csv]
    files:
      hbm_write.txt: >
        pmc: WRITE_SIZE
  rocprofv3_full:
    cmd: [rocprofv3, --sys-trace, --stats, --output-format, pftrace, csv,
          -i, &full_profile {expand: "${PACELINE_TRIAL_DIR}/full_profile.txt"}, -d, *folder, --]
    fallback: [rocprof, -i, *full_profile, -d, *folder, -o, *csv]
    files:
      full_profile.txt: >
        pmc: SQ_WAVES SQ_WAVE_CYCLES SQ_INSTS_VALU SQ_INSTS_SALU SQ_ACTIVE_INST_VALU SQ_WAIT_INST_ANY
        SQ_LDS_BANK_CONFLICT TCC_HIT_sum TCC_MISS_sum TCP_TCC_READ_REQ_sum TCP_TCC_WRITE_REQ_sum
  rocprofv3_agent_counter:
    cmd: [rocprofv3, --hip-runtime-trace, --marker-trace, --kernel-trace, --memory-copy-trace,
          --scratch-memory-trace, --stats, -o, rocprofv3_output, --output-format, csv,
          -i, &instruction_mix {expand: "${PACELINE_TRIAL_DIR}/instruction_mix.txt"}, -d, *folder, --]
    env: *newer_runtime
    fallback: [rocprof, -i, *instruction_mix, -d, *folder, -o, *csv]
    files:
      instruction_mix.txt: >
        pmc: SQ_INSTS_VALU SQ_INSTS_SALU SQ_INSTS_VMEM_RD SQ_INSTS_VMEM_WR SQ_WAIT_INST_ANY

  # rocmProfileData's tracer is built where it is missing, as madengine does. Its script does not quote the file's name.
  rpd:
    cmd: [runTracer.sh, -o, {expand: "${PACELINE_PROFILE_DIR}/trace.rpd"}]
    before:
      - name: install
        command: |
          case $PACELINE_TRIAL_DIR in *[[:space:]]*) echo "rpd cannot write to a path with spaces" >&2; exit 127 ;; esac
          command -v runTracer.sh >/dev/null || {
            git clone https://github.com/ROCm/rocmProfileData /tmp/rocmProfileData &&
            make -C /tmp/rocmProfileData && make -C /tmp/rocmProfileData install; }
    after:
      - name: to_json
        scope: each-rank
        optional: true
        command: |
          converter=/tmp/rocmProfileData/tools/rpd2tracing.py
          cd "$PACELINE_PROFILE_DIR" && if [ -f $converter ]; then python3 $converter trace.rpd trace.json; fi
  rocm_trace_lite:
    cmd: [rtl, trace, --mode, lite, -o, &database {expand: "${PACELINE_PROFILE_DIR}/trace.db"}]
  rocm_trace_lite_default:
    cmd: [rtl, trace, --mode, default, -o, *database]
  therock_check:
    before:
      - >-
        if command -v rocm-sdk >/dev/null || [ -d "${ROCM_PATH:-/opt/rocm}/share/therock" ];
        then echo "ROCm is a TheRock installation."; else echo "ROCm is no TheRock installation."; fi

  # These make a library log its calls into the rank's output. A step then counts the lines that match $CALL.
  rocblas_trace:
    env: {ROCBLAS_LAYER: "6"}
    after:
      - &count_calls
        name: count
        scope: each-rank
        optional: true
        env: {CALL: './rocblas-bench .*|.*rocblas_function: .*'}
        command: |
          cd "$PACELINE_TRIAL_DIR" && own=${PACELINE_PROFILE_DIR##*/} &&
            grep -ahoEs "$CALL" $own.out $own.err main.$own.out main.$own.err |
            sort | uniq -c | sort -rn >"$PACELINE_PROFILE_DIR/calls.txt"
  miopen_trace:
    env: {MIOPEN_ENABLE_LOGGING_CMD: "1"}
    after: [{<<: *count_calls, env: {CALL: './bin/MIOpenDriver .*'}}]
  tensile_trace:
    env: {TENSILE_DB: "0x8000"}
    after: [{<<: *count_calls, env: {CALL: '^Running kernel: .*'}}]
  hipblaslt_trace:
    env: {HIPBLASLT_LOG_MASK: "32"}
    after: [{<<: *count_calls, env: {CALL: 'hipblaslt-bench .*'}}]
  rccl_trace: {env: {NCCL_DEBUG: INFO, NCCL_DEBUG_SUBSYS: "INIT,COLL", RCCL_KERNEL_COLL_TRACE_ENABLE: "1"}}
