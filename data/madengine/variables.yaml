# The variables that madengine presets for a job on a cluster, less those that choose a network. A job gets each
# group that fits it, and a later group beats an earlier one.
always:
  OMP_NUM_THREADS: 8
slurm_one_node:
  MIOPEN_FIND_MODE: 1
  MIOPEN_USER_DB_PATH: /tmp/.miopen
  NCCL_DEBUG: WARN
slurm_several_nodes:
  MIOPEN_FIND_MODE: 1
  MIOPEN_USER_DB_PATH: /tmp/.miopen
  NCCL_DEBUG: WARN
  TORCH_NCCL_HIGH_PRIORITY: 1
  GPU_MAX_HW_QUEUES: 2
  HSA_ENABLE_SDMA: 0
  HSA_FORCE_FINE_GRAIN_PCIE: 1
  RCCL_ENABLE_HIPGRAPH: 0
  TORCH_ELASTIC_RDZV_TIMEOUT: 3600
kubernetes_nvidia:
  NCCL_DEBUG: INFO
  NCCL_P2P_DISABLE: 0
  NCCL_P2P_LEVEL: NVL
  OMP_NUM_THREADS: 12
kubernetes_amd_launcher:
  MIOPEN_FIND_MODE: 1
  MIOPEN_USER_DB_PATH: /tmp/.miopen
  NCCL_DEBUG: WARN
  TORCH_NCCL_HIGH_PRIORITY: 1
  GPU_MAX_HW_QUEUES: 2
  HSA_ENABLE_SDMA: 0
  HSA_FORCE_FINE_GRAIN_PCIE: 1
  RCCL_ENABLE_HIPGRAPH: 0
kubernetes:
  HSA_NO_SCRATCH_RECLAIM: 1
several_nodes:
  NCCL_DEBUG_SUBSYS: INIT,NET
  TORCH_NCCL_ASYNC_ERROR_HANDLING: 1
  NCCL_TIMEOUT: 600
