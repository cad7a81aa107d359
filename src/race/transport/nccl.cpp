#include <array>

#include "base/gpu_libraries.h"
#include "race/transport/transport.h"

namespace paceline::race {
namespace {

struct UniqueId {
  std::array<char, 128> bytes;
};

constexpr int kSum = 0;
constexpr std::array kTypes = {9, 6, 7};  // ncclBfloat16, ncclFloat16, ncclFloat32

/// LoadedNccl calls an NCCL or RCCL that was loaded at run time.
class LoadedNccl : public Nccl {
 public:
  explicit LoadedNccl(Hardware hardware) : library_(load_library(hardware, Library::kCollectives)) {}

  ~LoadedNccl() override {
    if (communicator_ != nullptr) destroy_(communicator_);
  }

  void connect(rendezvous::Team& team) override {
    UniqueId id{};
    if (team.rank() == 0) check(global_symbol<int(UniqueId*)>("ncclGetUniqueId")(&id), "ncclGetUniqueId");
    team.broadcast({id.bytes.data(), id.bytes.size()}).copy(id.bytes.data(), id.bytes.size());
    ranks_ = team.size();
    const auto initialize = global_symbol<int(void**, int, UniqueId, int)>("ncclCommInitRank");
    check(initialize(&communicator_, ranks_, id, team.rank()), "ncclCommInitRank");
  }

  void run(const Collective& collective, void* stream) override {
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

  void* communicator() const override { return communicator_; }

  void check(int status, const char* call) const override {
    if (status == 0) return;
    const std::string message =
        std::string(call) + ": " + global_symbol<const char*(int)>("ncclGetErrorString")(status);
    const auto last_error = library_.find<const char*(void*)>("ncclGetLastError");
    const std::string detail = last_error != nullptr ? last_error(nullptr) : "";
    throw RunError(detail.empty() ? message : message + ": " + detail);
  }

 private:
  using Reduce = int(const void*, void*, std::size_t, int, int, void*, void*);
  using Gather = int(const void*, void*, std::size_t, int, void*, void*);
  using Transfer = int(void*, std::size_t, int, int, void*, void*);

  SharedLibrary library_;
  Reduce* all_reduce_ = global_symbol<Reduce>("ncclAllReduce");
  Reduce* reduce_scatter_ = global_symbol<Reduce>("ncclReduceScatter");
  Gather* all_gather_ = global_symbol<Gather>("ncclAllGather");
  Transfer* send_ = global_symbol<Transfer>("ncclSend");
  Transfer* receive_ = global_symbol<Transfer>("ncclRecv");
  int (*group_start_)() = global_symbol<int()>("ncclGroupStart");
  int (*group_end_)() = global_symbol<int()>("ncclGroupEnd");
  int (*destroy_)(void*) = global_symbol<int(void*)>("ncclCommDestroy");
  void* communicator_ = nullptr;
  int ranks_ = 0;
};

}  // namespace

std::unique_ptr<Nccl> load_nccl(Hardware hardware) { return std::make_unique<LoadedNccl>(hardware); }

}  // namespace paceline::race
