# The launchers that an experiment's `launcher:` can name. The keys are the members of `Launcher`, in
# src/experiment/settings/launcher_settings.h.
#
# `env` is a list of groups of variables, which are set in order. A group with a `when` counts only if that holds.
# A condition can name nodes, ranks_per_node (0 for one on each GPU), in_container, prefill_nodes and decode_nodes,
# and so can a value, between braces.

direct: {}

torchrun:
  command: &torchrun >-
    torchrun --nnodes=${NNODES} --nproc_per_node=${NPROC_PER_NODE} --node_rank=${NODE_RANK}
    --master_addr=${MASTER_ADDR} --master_port=${MASTER_PORT}
  for_any_program: --no_python

mpirun:
  alias: mpiexec
  # Open MPI and Hydra both take these options.
  command: mpirun -n ${PACELINE_RANKS} -host ${PACELINE_SLOTS}
  scope: once
  rank_variables: [OMPI_COMM_WORLD_RANK, PMI_RANK, PMIX_RANK]
  env:
    # Open MPI would confine each rank to one core or socket, whichever GPU it uses.
    - set: {OMPI_MCA_hwloc_base_binding_policy: none, OMPI_MCA_rmaps_base_oversubscribe: "1", SLURM_OVERLAP: "1"}
    # Open MPI 5 has other names for these. Unless it maps by slot, it oversubscribes the first node alone.
    - set: {PRTE_MCA_hwloc_default_binding_policy: none, PRTE_MCA_rmaps_default_mapping_policy: "slot:oversubscribe"}
    - when: in_container
      set: {OMPI_ALLOW_RUN_AS_ROOT: "1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: "1"}

srun:
  # srun needs --overlap because the agents' own step already holds the nodes. Without a list, it would take any
  # nodes of the allocation.
  command: >-
    srun --overlap --export=ALL --kill-on-bad-exit=1 --distribution=block --nodes=${NNODES}
    --nodelist=${PACELINE_NODELIST} --ntasks=${PACELINE_RANKS} --ntasks-per-node=${NPROC_PER_NODE}
  scope: once
  rank_variables: [SLURM_PROCID]

deepspeed:
  command: >-
    deepspeed --hostfile=${PACELINE_HOSTFILE} --master_addr=${MASTER_ADDR}
    --master_port=${MASTER_PORT} --no_ssh --node_rank=${NODE_RANK}
  # Given a host file, DeepSpeed tries ssh even for one node.
  one_node_command: deepspeed --num_gpus=${NPROC_PER_NODE} --master_port=${MASTER_PORT}
  for_any_program: --no_python --no_local_rank

megatron-lm:
  alias: megatron
  command: *torchrun
  for_any_program: --no_python
  env:
    - set:
        TENSOR_MODEL_PARALLEL_SIZE: {expand: "${NPROC_PER_NODE}"}
        PIPELINE_MODEL_PARALLEL_SIZE: "{nodes}"
        CONTEXT_PARALLEL_SIZE: "1"
    - when: nodes == 1 and ranks_per_node > 8
      set: {TENSOR_MODEL_PARALLEL_SIZE: "8"}

torchtitan:
  command: *torchrun
  for_any_program: --no_python
  env:
    - set:
        TORCHTITAN_TENSOR_PARALLEL_SIZE: {expand: "${NPROC_PER_NODE}"}
        TORCHTITAN_PIPELINE_PARALLEL_SIZE: "{nodes}"
        TORCHTITAN_FSDP_ENABLED: "0"
        TORCHTITAN_CONTEXT_PARALLEL_SIZE: "1"
    - when: nodes > 1
      set: {TORCHTITAN_FSDP_ENABLED: "1"}

primus:
  env:
    - set: {GPUS_PER_NODE: {expand: "${NPROC_PER_NODE}"}}

vllm:
  env:
    - set:
        VLLM_TENSOR_PARALLEL_SIZE: {expand: "${NPROC_PER_NODE}"}
        VLLM_PIPELINE_PARALLEL_SIZE: "1"
        VLLM_DISTRIBUTED_BACKEND: auto
    - when: nodes > 1
      set: {VLLM_DISTRIBUTED_BACKEND: none}

sglang:
  env:
    - set:
        SGLANG_TENSOR_PARALLEL_SIZE: {expand: "${NPROC_PER_NODE}"}
        SGLANG_PIPELINE_PARALLEL_SIZE: "1"

sglang-disagg:
  is_disaggregated: true
  env:
    - set:
        SGLANG_DISAGG_MODE: enabled
        SGLANG_DISAGG_PREFILL_NODES: "{prefill_nodes}"
        SGLANG_DISAGG_DECODE_NODES: "{decode_nodes}"
        SGLANG_DISAGG_TOTAL_NODES: "{nodes}"
        SGLANG_TP_SIZE: {expand: "${NPROC_PER_NODE}"}
        SGLANG_NODE_IPS: {expand: "${PACELINE_HOSTS}"}
        SGLANG_NODE_RANK: {expand: "${NODE_RANK}"}
