# The variables of the jobs of `paceline selftest`. They keep each library on loopback and shared memory, and let MPI
# run where a container's root user has fewer cores than ranks. Open MPI 5's mpirun cannot be kept on loopback, but on one
# machine it has no daemon to talk to.
all:
  GLOO_SOCKET_IFNAME: lo
nccl:
  NCCL_DEBUG: INFO
  NCCL_IB_DISABLE: "1"
  NCCL_NET: Socket
  NCCL_NET_PLUGIN: none
  NCCL_RAS_ENABLE: "0"
  NCCL_SOCKET_IFNAME: lo
mpi:
  HYDRA_IFACE: lo
  OMPI_ALLOW_RUN_AS_ROOT: "1"
  OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: "1"
  OMPI_MCA_btl: "^tcp,openib,uct,ofi,usnic"
  OMPI_MCA_coll: "^hcoll,ucc"
  OMPI_MCA_mpi_yield_when_idle: "1"
  OMPI_MCA_oob_tcp_if_include: lo
  OMPI_MCA_pml: ob1
  PMIX_MCA_ptl_base_if_include: lo
  UCX_TLS: "self,sm"
# The size of the flight recorder's buffer has had two names, and was 0 by default.
pytorch:
  OMP_NUM_THREADS: "1"
  TORCH_FR_BUFFER_SIZE: "2000"
  TORCH_FR_DUMP_TEMP_FILE: watchdog_rank_
  TORCH_NCCL_DEBUG_INFO_TEMP_FILE: watchdog_rank_
  TORCH_NCCL_TRACE_BUFFER_SIZE: "2000"
  TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC: "1000"
# The variables of a launcher or a trial around the self-test, which its jobs must not inherit. These are shell patterns.
unset: [SLURM_*, PBS_*, LSB_*, OMPI_COMM_*, PMI_*, PMIX_*, HYDRA_*, MPI_LOCAL*, MASTER_*, TORCHELASTIC_*, PACELINE_TRIAL*,
        RANK, LOCAL_RANK, WORLD_SIZE, LOCAL_WORLD_SIZE, GROUP_RANK, NNODES, NODE_RANK, NPROC_PER_NODE, NCCL_COMM_ID,
        NCCL_DEBUG_FILE]
