# The variables that madengine presets for a job on a cluster, less those that choose a network. A job gets each
# group that fits it, and a later group beats an earlier one.
always:
  OMP_NUM_THREADS: 8
slurm:
  MAD_DEPLOYMENT_TYPE: slurm
  MAD_IN_SLURM_JOB: 1
  MAD_SLURM_JOB_ID: {expand: "${SLURM_JOB_ID}"}
  MAD_NODE_RANK: {expand: "${NODE_RANK}"}
  MAD_TOTAL_NODES: {expand: "${NNODES}"}
  MIOPEN_FIND_MODE: 1
  MIOPEN_USER_DB_PATH: /tmp/.miopen
  NCCL_DEBUG: WARN
slurm_several_nodes:
  TORCH_NCCL_HIGH_PRIORITY: 1
  GPU_MAX_HW_QUEUES: 2
  HSA_ENABLE_SDMA: 0
  HSA_FORCE_FINE_GRAIN_PCIE: 1
  RCCL_ENABLE_HIPGRAPH: 0
  TORCH_ELASTIC_RDZV_TIMEOUT: 3600
kubernetes:
  MAD_DEPLOYMENT_TYPE: kubernetes
  MAD_K8S_JOB: "true"
  MAD_K8S_POD_NAME: {expand: "${HOSTNAME}"}
  HSA_NO_SCRATCH_RECLAIM: 1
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
several_nodes:
  NCCL_DEBUG_SUBSYS: INIT,NET
  TORCH_NCCL_ASYNC_ERROR_HANDLING: 1
  NCCL_TIMEOUT: 600

# These variables are copied from where the job is submitted, if they are set there.
copied:
  local_and_slurm: [MAD_MULTI_NODE_RUNNER, NCCL_SOCKET_IFNAME, GLOO_SOCKET_IFNAME, NCCL_DEBUG, NCCL_IB_DISABLE,
    NCCL_NET_GDR_LEVEL, PRIMUS_CONFIG_PATH, PRIMUS_CLI_EXTRA, TORCH_ELASTIC_RDZV_TIMEOUT, MIOPEN_USER_DB_PATH]
  local: [MASTER_ADDR, MASTER_PORT, WORLD_SIZE, RANK, NODE_RANK, NNODES, NPROC_PER_NODE, MAD_COLLECT_METRICS]
