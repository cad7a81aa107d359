# The built-in mitigations: named sets of variables that often hide or cure a fault.

# The names that aorta's recipes use. A user's file cannot redefine them.
aorta:
  none: {}
  tf32_off: {DISABLE_TF32: "1"}
  xnack: {HSA_XNACK: "1"}
  gpu_max_hw_queues_2: {GPU_MAX_HW_QUEUES: "2"}
  debug_hip_dynamic_queues_1: {DEBUG_HIP_DYNAMIC_QUEUES: "1"}
  debug_hip_dynamic_queues_2: {DEBUG_HIP_DYNAMIC_QUEUES: "2"}
  roc_aql_queue_size_1024: {ROC_AQL_QUEUE_SIZE: "1024"}
  roc_signal_pool_16k: {ROC_SIGNAL_POOL_SIZE: "16384"}
  hsa_no_sdma: {HSA_ENABLE_SDMA: "0"}
  hsa_no_scratch_reclaim: {HSA_NO_SCRATCH_RECLAIM: "1"}
  hsa_disable_cache: {HSA_DISABLE_CACHE: "1"}
  hsa_enable_cache: {HSA_DISABLE_CACHE: "0"}
  gpu_force_blit_copy_128: {GPU_FORCE_BLIT_COPY_SIZE: "128"}
  debug_clr_no_batch_cpu_sync: {DEBUG_CLR_BATCH_CPU_SYNC_SIZE: "0"}
  nccl_launch_order_implicit: {NCCL_LAUNCH_ORDER_IMPLICIT: "1"}
  rccl_gfx942_cheap_fence_off: {RCCL_GFX942_CHEAP_FENCE_OFF: "1", RCCL_GFX9_CHEAP_FENCE_OFF: "1"}
  pytorch_no_cuda_memory_caching: {PYTORCH_NO_CUDA_MEMORY_CACHING: "1"}
  pytorch_alloc_expandable_segments: {PYTORCH_CUDA_ALLOC_CONF: "expandable_segments:True"}
  hip_launch_blocking: {HIP_LAUNCH_BLOCKING: "1"}
  amd_log_level_4: {AMD_LOG_LEVEL: "4"}
  fa_prefer_ck: {TORCH_ROCM_FA_PREFER_CK: "1"}
  fa_prefer_aotriton: {TORCH_ROCM_FA_PREFER_CK: "0"}

# From the NCCL user guide and the CUDA programming guide. A user's file may reuse these names, so that
# adding one here breaks nobody.
paceline:
  nccl_p2p_disable: {NCCL_P2P_DISABLE: "1"}
  nccl_shm_disable: {NCCL_SHM_DISABLE: "1"}
  nccl_ib_disable: {NCCL_IB_DISABLE: "1"}
  nccl_gdr_off: {NCCL_NET_GDR_LEVEL: LOC}
  nccl_pxn_disable: {NCCL_PXN_DISABLE: "1"}
  nccl_nvls_off: {NCCL_NVLS_ENABLE: "0"}
  nccl_cumem_off: {NCCL_CUMEM_ENABLE: "0", NCCL_CUMEM_HOST_ENABLE: "0"}
  nccl_strict_ordering: {NCCL_IB_PCI_RELAXED_ORDERING: "0"}
  nccl_no_adaptive_routing: {NCCL_IB_ADAPTIVE_ROUTING: "0"}
  nccl_no_net_plugin: {NCCL_NET_PLUGIN: none}
  nccl_algo_ring: {NCCL_ALGO: Ring}
  nccl_proto_simple: {NCCL_PROTO: Simple}
  nccl_no_ll128: {NCCL_PROTO: "^LL128"}
  cuda_launch_blocking: {CUDA_LAUNCH_BLOCKING: "1"}
  cuda_one_connection: {CUDA_DEVICE_MAX_CONNECTIONS: "1"}
  cuda_eager_modules: {CUDA_MODULE_LOADING: EAGER}
  nvidia_tf32_off: {NVIDIA_TF32_OVERRIDE: "0"}

# The starts of the names of variables that only one vendor's software reads.
vendors:
  amd: [HSA_, HIP_, ROC_, ROCR_, ROCBLAS_, RCCL_, AMD_, MIOPEN_, GPU_MAX_HW_QUEUES, GPU_FORCE_BLIT,
        DEBUG_HIP_, DEBUG_CLR_, TORCH_ROCM_]
  nvidia: [CUDA_LAUNCH_, CUDA_DEVICE_, CUDA_MODULE_, NVIDIA_, CUDNN_, NCCL_NVLS_]

# Values that a variable has anyway while it is unset.
defaults:
  HSA_DISABLE_CACHE: "0"
  TORCH_ROCM_FA_PREFER_CK: "0"

# The environments that aorta's recipes can name without a file of their own.
environments:
  local: {}
  default: {}
  emulated-rocjitsu: {emulator: rocjitsu, mirage_profile: mi350x}
  emulated-rocjitsu-dbt: {emulator: rocjitsu-dbt, mirage_profile: dbt-mi350x}
