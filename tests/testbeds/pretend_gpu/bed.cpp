#include "testbeds/pretend_gpu/bed.h"

#include "support/places.h"

namespace paceline::testing {

Environment pretend_gpu_environment(const std::string& release) {
  const fs::path stand_ins = build_dir() / "test-programs/pretend-gpu";
  const fs::path nccl = conda_prefix("nccl-" + release) / "lib";
  return {{"LD_LIBRARY_PATH", stand_ins.string() + ":" + nccl.string()},
          {"NCCL_TOPO_FILE", source_dir() / "tests/testbeds/pretend_gpu/topology.xml"},
          {"NCCL_SOCKET_IFNAME", "lo"},
          {"NCCL_RAS_ENABLE", "0"},
          {"NCCL_IB_DISABLE", "1"},
          {"NCCL_NET_PLUGIN", "none"},
          // The pretend kernel knows the ring, over connections in shared memory.
          {"NCCL_ALGO", "Ring"},
          {"NCCL_P2P_DISABLE", "1"},
          {"NCCL_CUMEM_ENABLE", "0"},
          {"NCCL_CUMEM_HOST_ENABLE", "0"},
          {"NCCL_NVLS_ENABLE", "0"},
          {"NCCL_MNNVL_ENABLE", "0"},
          // With few channels, the messages of one all-to-all share them, as they do in a large job.
          {"NCCL_MAX_NCHANNELS", "2"},
          {"NCCL_BUFFSIZE", "262144"}};
}

}  // namespace paceline::testing
