// The structures are those of NCCL's src/include/device.h, as far as they are needed. Ranks signal each other
// through the connections that NCCL made for them, so a rank can only ever meet the peers that NCCL chose.
#include "kernel.h"

#include <atomic>
#include <bit>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <thread>

#include "redirect.h"

namespace pretend {
namespace {

using namespace std::chrono_literals;

constexpr auto kTransferTime = 1ms;

struct Connection {
  std::uint64_t* buffer;
  std::byte other_buffers[40];
  /// The sender raises `tail`, and the receiver answers in `head`.
  std::atomic<std::uint64_t>* tail;
  std::atomic<std::uint64_t>* head;
  std::byte unused[40];
  std::uint64_t step;
  std::byte rest[40];
};
static_assert(sizeof(Connection) == 152);

/// Collectives use the first connection of each direction, and messages the second.
struct Peer {
  Connection send[2];
  Connection receive[2];
};

struct Channel {
  Peer** peers;
  int previous;
  int next;
  std::byte unused[336];
  /// How many works the kernel has done is the first of these in 2.27, and the second in 2.30.
  std::uint64_t counters[2];
};

/// What the kernel tells the profiler's proxy, by each work's number modulo 64.
struct Stamps {
  struct {
    std::atomic<std::uint64_t> number;
    std::uint64_t time;
  } slots[64];
};

struct Communicator {
  int rank;
  int ranks;
  std::byte unused[40];
  const std::atomic<std::uint32_t>* is_aborted;
  Channel* channels;
  const int* local_ranks;
  Stamps* started;
  Stamps* completed;
};

struct alignas(16) Arguments {
  Communicator* communicator;
  std::uint64_t channel_mask;
  /// 0 when the works follow in the arguments themselves.
  std::uint8_t storage;
  std::uint32_t work_mask;
  const std::byte* works;
};

enum WorkType { kMessageWork, kCollectiveWork };

struct Batch {
  std::uint32_t jump : 14;
  std::uint32_t is_extended : 1;
  std::uint32_t work_type : 2;
  std::uint32_t function : 15;
  std::uint32_t offset;
  std::uint64_t works;
};

struct alignas(16) Message {
  std::byte buffers_and_sizes[32];
  int to;
  int from;
  std::uint8_t channels;
  std::uint8_t first_channel;
  std::uint8_t send_channels;
  std::uint8_t receive_channels;
  std::uint8_t chunk_sizes[2];
  std::uint8_t flags : 6;
  std::uint8_t is_profiled : 1;
};

struct Collective {
  std::uint32_t flags : 31;
  std::uint32_t is_profiled : 1;
};

/// The works that a block runs together.
struct Works {
  std::vector<bool> are_profiled;
  std::vector<Message> messages;
};
static_assert(sizeof(Arguments) == 32 && sizeof(Batch) == 16 && sizeof(Message) == 48);

/// One block of the kernel, which serves one channel.
class Block {
 public:
  Block(const Arguments& arguments, int channel)
      : arguments_(arguments), communicator_(*arguments.communicator), channel_(channel) {}

  void run(const Batch* batch) const {
    for (bool is_last = false; !is_last && !is_aborted();) {
      const Batch first = *batch;
      Works works;
      for (bool is_extended = true; is_extended; batch += batch->jump) {
        read_works(*batch, works);
        is_extended = batch->is_extended;
        is_last = batch->jump == 0;
      }
      stamp(communicator_.started[channel_], works);
      first.work_type == kMessageWork ? exchange(works.messages) : meet_around_the_ring(first.function);
      std::this_thread::sleep_for(kTransferTime);
      stamp(communicator_.completed[channel_], works);
      works_done() += works.are_profiled.size();
    }
  }

 private:
  bool is_aborted() const { return *communicator_.is_aborted != 0; }
  Peer& peer(int rank) const { return *communicator_.channels[channel_].peers[rank]; }

  void await(const std::atomic<std::uint64_t>& counter, std::uint64_t value) const {
    for (auto pause = 50us; counter < value && !is_aborted(); pause = std::min(pause + 10us, 5000us))
      std::this_thread::sleep_for(pause);
  }

  /// The kernel counts every work, also those of which NCCL's host code keeps no count.
  std::uint64_t& works_done() const {
    return communicator_.channels[channel_].counters[is_nccl_2_27() ? 0 : 1];
  }

  void stamp(Stamps& stamps, const Works& works) const {
    const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
    std::uint64_t number = works_done();
    for (const bool is_profiled : works.are_profiled) {
      auto& slot = stamps.slots[++number % 64];
      if (!is_profiled) continue;
      slot.time = now.count();
      slot.number = number;
    }
  }

  template <typename Work>
  Work work_at(std::size_t offset) const {
    const auto* own = reinterpret_cast<const std::byte*>(&arguments_);
    Work work;
    std::memcpy(&work,
                arguments_.storage == 0 ? own + offset : arguments_.works + (offset & arguments_.work_mask),
                sizeof(work));
    return work;
  }

  void read_works(const Batch& batch, Works& works) const {
    const std::size_t collective_size = is_nccl_2_27() ? 96 : 128;
    for (std::uint64_t rest = batch.works; rest != 0; rest &= rest - 1) {
      const int index = std::countr_zero(rest);
      if (batch.work_type != kMessageWork) {
        works.are_profiled.push_back(batch.work_type == kCollectiveWork &&
                                     work_at<Collective>(batch.offset + index * collective_size).is_profiled);
        continue;
      }
      const auto message = work_at<Message>(batch.offset + index * sizeof(Message));
      works.are_profiled.push_back(message.is_profiled);
      // Of a message's channels, only the first waits for the peer.
      if (message.first_channel == channel_ && message.to != communicator_.rank)
        works.messages.push_back(message);
    }
  }

  void exchange(const std::vector<Message>& messages) const {
    for (const Message& message : messages) {
      if (message.send_channels != 0) *peer(message.to).send[1].tail = ++peer(message.to).send[1].step;
    }
    for (const Message& message : messages) {
      if (message.receive_channels == 0) continue;
      Connection& incoming = peer(message.from).receive[1];
      await(*incoming.tail, ++incoming.step);
      *incoming.head = incoming.step;
    }
    for (const Message& message : messages) {
      if (message.send_channels != 0) await(*peer(message.to).send[1].head, peer(message.to).send[1].step);
    }
  }

  /// Ranks that run different functions wait for ever, as they mostly do on real GPUs.
  void meet_around_the_ring(std::uint64_t function) const {
    constexpr std::uint64_t kSlots = 16;
    const Channel& channel = communicator_.channels[channel_];
    Connection& outgoing = peer(channel.next).send[0];
    Connection& incoming = peer(channel.previous).receive[0];
    for (int hop = 1; hop < communicator_.ranks; ++hop) {
      outgoing.buffer[++outgoing.step % kSlots] = function;
      *outgoing.tail = outgoing.step;
      await(*incoming.tail, ++incoming.step);
      if (incoming.buffer[incoming.step % kSlots] != function) await(*incoming.tail, UINT64_MAX);
    }
  }

  const Arguments& arguments_;
  Communicator& communicator_;
  int channel_;
};

}  // namespace

void run_nccl_kernel(const std::vector<std::byte>& arguments) {
  const auto* head = reinterpret_cast<const Arguments*>(arguments.data());
  const auto* batch = reinterpret_cast<const Batch*>(head + 1);
  std::vector<std::jthread> blocks;
  for (std::uint64_t rest = head->channel_mask; rest != 0; rest &= rest - 1)
    blocks.emplace_back(&Block::run, Block(*head, std::countr_zero(rest)), batch++);
}

}  // namespace pretend
