#include "selftest/job/rank.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/units.h"

namespace paceline::selftest {
namespace {

using race::Call;
using race::Operation;

constexpr race::Stream kStream = race::Stream::kMain;
/// The self-test keeps the time. This limit is only a last resort.
constexpr double kPatienceSeconds = 600;
constexpr int kNcclFloat32 = 7;
constexpr int kNcclSum = 0;
constexpr std::size_t kSmallPiece = 64;
constexpr std::size_t kLargePiece = kMebibyte;

std::string traced_name(const std::string& transport, Operation operation) {
  static const std::map<Operation, std::array<const char*, 3>> names = {
      {Operation::kAllReduce, {"ncclAllReduce", "MPI_Allreduce", "all_reduce"}},
      {Operation::kAllGather, {"ncclAllGather", "MPI_Allgather", "all_gather"}},
      {Operation::kReduceScatter, {"ncclReduceScatter", "MPI_Reduce_scatter_block", "reduce_scatter"}},
      {Operation::kAllToAll, {"", "MPI_Alltoall", "all_to_all"}}};
  return names.at(operation)[transport == "nccl" ? 0 : transport == "mpi" ? 1 : 2];
}

void block_for_ever(void* /*data*/) {
  while (true) pause();
}

}  // namespace

Rank::Rank(const std::string& transport)
    : transport_name_(transport), placement_(rendezvous::find_placement(current_environment())) {
  if (transport != "nccl") device_ = race::open_cpu(placement_.ranks);
  if (transport == "mpi") {
    transport_.reset(mpi_ = new race::Mpi(placement_));
    return;
  }
  const rendezvous::Endpoint store{"127.0.0.1", placement_.store_port};
  if (number() == 0) server_.emplace(rendezvous::listen_on(store.address, store.port));
  team_.emplace(store, placement_.key_prefix, number(), placement_.ranks, kPatienceSeconds);
  if (transport == "tcp") {
    transport_ = race::connect_tcp(*team_, store.address, kPatienceSeconds);
    return;
  }
  runtime_ = race::find_runtime();
  if (!runtime_) throw RunError("this process can see no GPU");
  device_ = race::open_gpu(placement_.local_rank % runtime_->gpus, /*with_blas=*/false);
  transport_.reset(nccl_ = new race::Nccl(runtime_->hardware));
  nccl_->connect(*team_);
}

template <typename... Arguments>
void Rank::call_nccl(const char* name, Arguments... arguments) {
  nccl_->call(name, arguments..., nccl_->communicator(), stream());
}

void* Rank::stream() const {
  void* handle = nullptr;
  device_->launch(kStream, [&](void* given) { handle = given; });
  return handle;
}

void Rank::reserve(std::size_t bytes) {
  if (bytes <= room_) return;
  room_ = bytes;
  input_ = device_->allocate(bytes, race::Memory::kDevice);
  output_ = device_->allocate(bytes, race::Memory::kDevice);
  on_host_ = nullptr;
  // Sums of small whole numbers are exact, in whichever order a library adds them.
  const std::size_t filled = std::min(bytes, kLargePiece);
  auto* numbers = reinterpret_cast<float*>(device_->allocate(filled, race::Memory::kPinned));
  for (std::size_t i = 0; i < filled / sizeof(float); ++i)
    numbers[i] = static_cast<float>(static_cast<int>(i % 7) + 10 * number());
  for (std::byte* buffer : {input_, output_}) {
    device_->fill(kStream, buffer, std::byte{0}, bytes);
    device_->copy(kStream, buffer, numbers, filled);
  }
}

void Rank::collective(Operation operation, std::size_t bytes) {
  const bool in_place = operation == Operation::kAllReduce;
  const std::size_t whole = in_place ? bytes : bytes * static_cast<std::size_t>(placement_.ranks);
  reserve(whole);
  const race::Collective collective{operation, race::Dtype::kFloat32, in_place ? output_ : input_, output_,
                                    bytes / sizeof(float)};
  device_->launch(kStream, [this, collective](void* handle) { transport_->run(collective, handle); });
  ++calls_[{traced_name(transport_name_, operation), whole}];
}

void Rank::rooted_collectives(std::size_t bytes) {
  if (!has_gpu()) return;
  reserve(bytes);
  constexpr int kRoot = 0;
  call_nccl("ncclBroadcast", input_, output_, bytes / sizeof(float), kNcclFloat32, kRoot);
  call_nccl("ncclReduce", input_, output_, bytes / sizeof(float), kNcclFloat32, kNcclSum, kRoot);
  for (const char* name : {"ncclBroadcast", "ncclReduce"}) ++calls_[{name, bytes}];
}

void Rank::all_to_all() {
  if (!has_gpu()) return collective(Operation::kAllToAll, kLargePiece);
  reserve(kLargePiece * static_cast<std::size_t>(placement_.ranks));
  nccl_->call("ncclGroupStart");
  for (int peer = 0; peer < placement_.ranks; ++peer) {
    const std::size_t bytes = (peer + number()) % 2 == 0 ? kSmallPiece : kLargePiece;
    const std::size_t offset = kLargePiece * static_cast<std::size_t>(peer);
    call_nccl("ncclSend", input_ + offset, bytes / sizeof(float), kNcclFloat32, peer);
    call_nccl("ncclRecv", output_ + offset, bytes / sizeof(float), kNcclFloat32, peer);
    for (const char* name : {"ncclSend", "ncclRecv"}) ++calls_[{name, bytes}];
  }
  nccl_->call("ncclGroupEnd");
}

Rank::Work Rank::capture_all_reduce(std::size_t bytes) {
  if (!has_gpu()) throw InputError("only a GPU has graphs");
  constexpr int kWatchThisThread = 1;
  reserve(bytes);
  drain();
  void* graph = nullptr;
  void* runnable = nullptr;
  Call<void*, int>(*runtime_, "StreamBeginCapture")(stream(), kWatchThisThread);
  collective(Operation::kAllReduce, bytes);
  Call<void*, void**>(*runtime_, "StreamEndCapture")(stream(), &graph);
  Call<void**, void*, unsigned long long>(*runtime_, "GraphInstantiateWithFlags")(&runnable, graph, 0);
  graphs_.emplace_back(graph, runnable);
  return [launch = Call<void*, void*>(*runtime_, "GraphLaunch"), runnable, handle = stream()] {
    launch(runnable, handle);
  };
}

std::vector<double> Rank::time(const Work& before, const Work& work, int times) {
  std::vector<double> seconds(static_cast<std::size_t>(times));
  if (!has_gpu()) {
    for (double& each : seconds) {
      before();
      device_->launch(kStream, [&each](void*) { each = -monotonic_seconds(); });
      work();
      device_->launch(kStream, [&each](void*) { each += monotonic_seconds(); });
    }
    drain();
    return seconds;
  }
  const Call<void**, unsigned> create(*runtime_, "EventCreateWithFlags");
  const Call<void*, void*> record(*runtime_, "EventRecord");
  const Call<float*, void*, void*> elapsed(*runtime_, "EventElapsedTime");
  std::vector<std::array<void*, 2>> events(seconds.size());
  for (auto& [start, end] : events) {
    create(&start, 0);
    create(&end, 0);
  }
  for (const auto& [start, end] : events) {
    before();
    record(start, stream());
    work();
    record(end, stream());
  }
  drain();
  for (std::size_t i = 0; i < seconds.size(); ++i) {
    float milliseconds = 0;
    elapsed(&milliseconds, events[i][0], events[i][1]);
    seconds[i] = milliseconds / 1e3;
  }
  return seconds;
}

void Rank::block_stream() {
  if (!has_gpu()) return device_->launch(kStream, block_for_ever);
  Call<void*, void (*)(void*), void*>(*runtime_, "LaunchHostFunc")(stream(), block_for_ever, nullptr);
}

void Rank::hold_memory(std::size_t bytes) {
  device_->fill(kStream, device_->allocate(bytes, race::Memory::kDevice), std::byte{1}, bytes);
  drain();
}

void Rank::drain() { device_->synchronize(device_->record(kStream)); }

std::size_t Rank::digest() {
  if (on_host_ == nullptr) on_host_ = device_->allocate(room_, race::Memory::kPinned);
  device_->copy(kStream, on_host_, output_, room_);
  drain();
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(on_host_), room_});
}

Value Rank::calls() const {
  Value list = Value::list();
  for (const auto& [key, count] : calls_)
    list.push(Value::map({{"operation", key.first}, {"bytes", key.second}, {"calls", count}}));
  return list;
}

void Rank::leave() {
  drain();
  // NCCL does not let go of a communicator while a graph refers to it.
  for (const auto& [graph, runnable] : graphs_) {
    Call<void*>(*runtime_, "GraphExecDestroy")(runnable);
    Call<void*>(*runtime_, "GraphDestroy")(graph);
  }
  if (team_) team_->any(false);
  if (mpi_ != nullptr) mpi_->finalize();
  transport_.reset();
}

}  // namespace paceline::selftest
