#!/bin/bash
# Prints a node's facts as CloudAI's metadata/node-HOST.toml has them. It runs inside the job's container.

# fact KEY TEXT: the first line of TEXT, or "null".
fact() {
  local text=${2%%$'\n'*}
  text=${text//[\\\"[:cntrl:]]/}
  printf '%s = "%s"\n' "$1" "${text:-null}"
}

after_colon() { sed -n "s/^ *$1 *: *//p"; }

exec 2>/dev/null
fact user "${USER:-$(id -un)}"
printf '\n[system]\n'
fact os_type "$(sed -n 's/^ID=//p' /etc/os-release)"
fact os_version "$(sed -n 's/^VERSION=//p' /etc/os-release)"
fact linux_kernel_version "$(uname -r)"
fact gpu_arch_type "$(nvidia-smi --query-gpu=name --format=csv,noheader | grep -v failed)"
fact cpu_model_name "$(lscpu | after_colon 'Model name')"
fact cpu_arch_type "$(uname -m)"
printf '\n[mpi]\n'
mpi=$(mpirun --version)
mpi=${mpi%%$'\n'*}
fact mpi_type "$([[ $mpi == *'Open MPI'* ]] && echo openmpi)"
fact mpi_version "${mpi##* }"
fact hpcx_version "${HPCX_VERSION:-}"
printf '\n[cuda]\n'
fact cuda_build_version "${CUDA_VERSION:-}"
fact cuda_runtime_version "$(nvidia-smi | sed -n 's/.*CUDA Version: *\([0-9.]*\).*/\1/p')"
fact cuda_driver_version "$(nvidia-smi --query-gpu=driver_version --format=csv,noheader | grep '^[0-9]')"
printf '\n[network]\n'
fact nics "$(lspci | sed -n 's/.*controller: \(Mellanox.*\)/\1/p')"
fact switch_type "${SWITCH:-}"
fact network_name "${NETWORK:-}"
fact mofed_version "$(ofed_info -s | tr -d :)"
fact libfabric_version "$(fi_info --version | after_colon libfabric)"
printf '\n[nccl]\n'
fact version "${NCCL_VERSION:-}"
fact commit_sha "${NCCL_COMMIT_SHA:-}"
printf '\n[slurm]\n'
fact cluster_name "${SLURM_CLUSTER_NAME:-}"
fact node_list "${SLURM_NODELIST:-}"
fact num_nodes "${SLURM_NNODES:-}"
fact ntasks_per_node "${SLURM_NTASKS_PER_NODE:-}"
fact ntasks "${SLURM_NTASKS:-}"
fact job_id "${SLURM_JOB_ID:-}"
