# These tools of madengine replace the presets of data/profilers.yaml, since their output belongs in the model's
# folder, where post-scripts look for it. Below them are the files to which users' own commands refer.
# `before` and `after` are shell text, run in the model's folder.
tools:
  rpd:
    cmd: runTracer.sh
    before: >-
      command -v runTracer.sh >/dev/null ||
      { git clone https://github.com/ROCm/rocmProfileData /tmp/rocmProfileData &&
      make -C /tmp/rocmProfileData && make -C /tmp/rocmProfileData install; }
    after: >-
      mkdir -p rpd_output && mv trace.rpd rpd_output/ &&
      if [ -f /tmp/rocmProfileData/tools/rpd2tracing.py ]; then
      python3 /tmp/rocmProfileData/tools/rpd2tracing.py rpd_output/trace.rpd rpd_output/trace.json; fi
  rocm_trace_lite: &trace_lite
    cmd: rtl trace --mode "$RTL_MODE" -o rocm_trace_lite_output/trace.db
    env_vars: {RTL_MODE: lite}
    before: mkdir -p rocm_trace_lite_output
  rocm_trace_lite_default: {<<: *trace_lite, env_vars: {RTL_MODE: default}}
  therock_check:
    before: >-
      if command -v rocm-sdk >/dev/null || [ -d "${ROCM_PATH:-/opt/rocm}/share/therock" ];
      then echo "ROCm is a TheRock installation."; else echo "ROCm is no TheRock installation."; fi

# These tools make libraries log their calls. The first group of each library's regular expression is the call.
calls:
  rocblas_trace:
    rocblas: '(./rocblas-bench .*)$'
    rocblas_function: '^(.*rocblas_function: .*)$'
  miopen_trace:
    miopen: 'MIOpen\(HIP\): Command \[.*\] (./bin/MIOpenDriver .*)$'
  tensile_trace:
    tensile: '^Running kernel: (.*)$'
  hipblaslt_trace:
    hipblaslt: '(hipblaslt-bench .*)$'

# Below scripts/common/tools/. The counters' files come with the presets that use them.
files:
  rocprof_wrapper.sh: |
    command -v rocprofv3 >/dev/null && exec rocprofv3 "$@"
    # rocprof takes no "--".
    found=false
    for word; do
      shift
      if [ "$word" = -- ] && ! $found; then found=true; else set -- "$@" "$word"; fi
    done
    exec rocprof "$@"
  communication_bound.txt: >
    pmc: TCC_EA_WRREQ_64B_sum TCC_EA_RDREQ_32B_sum TCC_ATOMIC_sum SQ_WAIT_INST_ANY SQ_WAVES
    TCP_TCC_READ_REQ_sum TCP_TCC_WRITE_REQ_sum
