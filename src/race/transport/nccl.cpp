#include <array>

#include "race/transport/transport.h"

namespace paceline::race {
namespace {

constexpr int kSum = 0;
constexpr int kUint8 = 1;
constexpr std::array kTypes = {9, 6, 7};  // ncclBfloat16, ncclFloat16, ncclFloat32

}  // namespace

Nccl::~Nccl() {
  if (communicator_ != nullptr) destroy_(communicator_);
}

void Nccl::connect(rendezvous::Team& team) {
  std::array<char, 128> id{};
  if (team.rank() == 0) call("ncclGetUniqueId", &id);
  team.broadcast({id.data(), id.size()}).copy(id.data(), id.size());
  ranks_ = team.size();
  call("ncclCommInitRank", &communicator_, ranks_, id, team.rank());
}

void Nccl::run(const Collective& collective, void* stream) {
  const auto& [operation, dtype, input, output, elements] = collective;
  const int type = kTypes[static_cast<std::size_t>(dtype)];
  if (operation == Operation::kAllReduce) {
    check(all_reduce_(input, output, elements, type, kSum, communicator_, stream), "ncclAllReduce");
  } else if (operation == Operation::kReduceScatter) {
    check(reduce_scatter_(input, output, elements, type, kSum, communicator_, stream), "ncclReduceScatter");
  } else if (operation == Operation::kAllGather) {
    check(all_gather_(input, output, elements, type, communicator_, stream), "ncclAllGather");
  } else {
    // Only recent releases have an all-to-all of their own.
    check(group_start_(), "ncclGroupStart");
    for (int peer = 0; peer < ranks_; ++peer) {
      const std::size_t offset = static_cast<std::size_t>(peer) * elements * width_of(dtype);
      check(send_(static_cast<char*>(input) + offset, elements, type, peer, communicator_, stream),
            "ncclSend");
      check(receive_(static_cast<char*>(output) + offset, elements, type, peer, communicator_, stream),
            "ncclRecv");
    }
    check(group_end_(), "ncclGroupEnd");
  }
}

void Nccl::send_to(int peer, void* buffer, std::size_t bytes, void* stream) {
  check(send_(buffer, bytes, kUint8, peer, communicator_, stream), "ncclSend");
}

void Nccl::receive_from(int peer, void* buffer, std::size_t bytes, void* stream) {
  check(receive_(buffer, bytes, kUint8, peer, communicator_, stream), "ncclRecv");
}

void Nccl::check(int status, const char* name) const {
  if (status == 0) return;
  const std::string message =
      std::string(name) + ": " + global_symbol<const char*(int)>("ncclGetErrorString")(status);
  const auto last_error = library_.find<const char*(void*)>("ncclGetLastError");
  const std::string detail = last_error != nullptr ? last_error(nullptr) : "";
  throw RunError(detail.empty() ? message : message + ": " + detail);
}

}  // namespace paceline::race
