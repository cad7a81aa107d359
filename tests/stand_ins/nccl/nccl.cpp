// Stands in for what the real NCCL on the pretend GPU cannot show: RCCL, a static library, network transfers
// and calls that only the newest releases have. It moves no data, but keeps to their rules on groups, on
// communicators that are not ready, and on calling their own public functions. It aborts when a caller breaks
// one.
#include "nccl.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "profiler.h"

using stand_in::Task;

struct StandInComm {
  std::uint64_t hash;
  int ranks;
  int rank;
  int device;
  bool ready = false;
  /// Without blocking, it is ready after so many questions about its state.
  int polls_left = 0;
  std::uint64_t splits = 0;
  std::unique_ptr<stand_in::Profiler> profiler;
};

namespace {

constexpr int kInvalidArgument = 4;
constexpr int kInProgress = 7;
constexpr std::size_t kTypeSizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};

std::atomic<int> collectives = 0;
thread_local int group_depth = 0;
thread_local std::vector<std::function<void()>> deferred;

void now_or_at_group_end(std::function<void()> work) {
  group_depth > 0 ? deferred.push_back(std::move(work)) : work();
}

void connect(ncclComm_t comm) {
  std::thread([comm] {
    comm->profiler = std::make_unique<stand_in::Profiler>(comm->hash, comm->ranks, comm->rank);
  }).join();
  comm->ready = true;
}

StandInComm& ready(ncclComm_t comm) {
  if (!comm->ready) std::abort();
  return *comm;
}

int enqueue(ncclComm_t comm, Task task) {
  if (comm == nullptr || task.type < 0 || task.type >= 12 || task.peer >= ready(comm).ranks)
    return kInvalidArgument;
  ++collectives;
  if (std::strcmp(task.function, "AllGather") == 0 || std::strcmp(task.function, "Broadcast") == 0) {
    task.count *= kTypeSizes[task.type];
    task.type = 0;
  }
  task.call = comm->profiler->announce(task);
  now_or_at_group_end([=] { comm->profiler->launch(task); });
  return 0;
}

}  // namespace

void standInSynchronize(ncclComm_t comm) { comm->profiler->wait_until_idle(); }
int standInCollectives() { return collectives; }

int ncclGetUniqueId(ncclUniqueId* id) {
  std::memset(id, getpid() & 0xff, sizeof(*id));
  return 0;
}

int ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t* config) {
  *comm = new StandInComm{std::hash<std::string_view>()({id.internal, sizeof(id)}), ranks, rank, rank};
  if (config != nullptr && config->blocking == 0) {
    (*comm)->polls_left = 5;
    return kInProgress;
  }
  now_or_at_group_end([made = *comm] { connect(made); });
  return 0;
}

int ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  return ncclCommInitRankConfig(comm, ranks, id, rank, nullptr);
}

int ncclCommInitAll(ncclComm_t* comms, int count, const int*) {
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  for (int rank = 0; rank < count; ++rank) ncclCommInitRank(&comms[rank], count, id, rank);
  return 0;
}

int ncclCommSplit(ncclComm_t comm, int colour, int, ncclComm_t* child, ncclConfig_t*) {
  const std::uint64_t hash = ready(comm).hash * 31 + ++comm->splits * 1000 + colour;
  *child = nullptr;
  // As in NCCL, the handle is written only when the work is done.
  now_or_at_group_end([=] {
    if (colour == -1) return;
    *child = new StandInComm{hash, comm->ranks / 2, comm->rank / 2, comm->device};
    connect(*child);
  });
  return 0;
}

int ncclCommDestroy(ncclComm_t comm) {
  delete comm;
  return 0;
}

int ncclCommGetAsyncError(ncclComm_t comm, int* state) {
  if (comm->polls_left == 1) connect(comm);
  if (comm->polls_left > 0) --comm->polls_left;
  *state = comm->polls_left > 0 ? kInProgress : 0;
  return 0;
}

int ncclCommCount(ncclComm_t comm, int* count) {
  *count = ready(comm).ranks;
  return 0;
}

int ncclCommUserRank(ncclComm_t comm, int* rank) {
  *rank = ready(comm).rank;
  return 0;
}

int ncclCommCuDevice(ncclComm_t comm, int* device) {
  *device = ready(comm).device;
  return 0;
}

int ncclGroupStart() {
  ++group_depth;
  return 0;
}

int ncclGroupEnd() {
  if (--group_depth > 0) return 0;
  for (const auto& work : std::exchange(deferred, {})) work();
  return 0;
}

int ncclAllReduce(const void*, void*, size_t count, int type, int, ncclComm_t comm, void*) {
  return enqueue(comm, {"AllReduce", count, type, 0});
}

int ncclAllReduceConfig(const void* send, void* receive, size_t count, int type, int op, ncclComm_t comm,
                        void* stream, const void* config) {
  return config != stream ? kInvalidArgument : ncclAllReduce(send, receive, count, type, op, comm, stream);
}

int ncclPutSignal(const void* buffer, size_t, int, int, void*, size_t, int, int, unsigned, ncclComm_t comm,
                  void* stream) {
  return ready(comm).ranks > 1 && buffer == stream ? 0 : kInvalidArgument;
}

int ncclReduceScatter(const void*, void*, size_t count, int type, int, ncclComm_t comm, void*) {
  return enqueue(comm, {"ReduceScatter", count, type, 0});
}

int ncclReduce(const void*, void*, size_t count, int type, int, int root, ncclComm_t comm, void*) {
  return enqueue(comm, {"Reduce", count, type, root});
}

int ncclAllGather(const void*, void*, size_t count, int type, ncclComm_t comm, void*) {
  return enqueue(comm, {"AllGather", count, type, 0});
}

int ncclBroadcast(const void*, void*, size_t count, int type, int root, ncclComm_t comm, void*) {
  return enqueue(comm, {"Broadcast", count, type, root});
}

int ncclBcast(void* buffer, size_t count, int type, int root, ncclComm_t comm, void* stream) {
  return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

int ncclSend(const void*, size_t count, int type, int peer, ncclComm_t comm, void*) {
  return enqueue(comm, {"Send", count, type, peer});
}

int ncclRecv(void*, size_t count, int type, int peer, ncclComm_t comm, void*) {
  return enqueue(comm, {"Recv", count, type, peer});
}

int ncclAllToAllv(const void* send, const size_t* send_counts, const size_t*, void* receive,
                  const size_t* receive_counts, const size_t*, int type, ncclComm_t comm, void* stream) {
  ncclGroupStart();
  for (int peer = 0; peer < comm->ranks; ++peer) {
    ncclSend(send, send_counts[peer], type, peer, comm, stream);
    ncclRecv(receive, receive_counts[peer], type, peer, comm, stream);
  }
  return ncclGroupEnd();
}

int ncclAllToAll(const void* send, void* receive, size_t count, int type, ncclComm_t comm, void* stream) {
  const std::vector<size_t> counts(comm->ranks, count);
  return ncclAllToAllv(send, counts.data(), nullptr, receive, counts.data(), nullptr, type, comm, stream);
}
