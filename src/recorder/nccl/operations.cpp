// Collectives, sends, receives and groups. These calls only queue work for the GPU.

#include <bit>
#include <numeric>
#include <utility>

#include "recorder/core/communicators.h"
#include "recorder/core/file.h"
#include "recorder/nccl/library.h"

namespace paceline::recorder::nccl {
namespace {

using enum Function;

/// Arguments holds what any of NCCL's operations may be given.
struct Arguments {
  const void* send = nullptr;
  const void* receive = nullptr;
  std::size_t count = 0;
  int type = 0;
  int reduction = -1;
  int root_or_peer = -1;
  void* handle = nullptr;
  const void* stream = nullptr;
  /// Of an all-to-all whose pieces differ.
  const std::size_t* send_counts = nullptr;
  const std::size_t* receive_counts = nullptr;
};

/// `step` is -1 when the library has refused the call, which then must not put this rank out of step.
void count_message(const Record& record, const Communicator& communicator, std::int64_t step) {
  const Role role = info_of(record.function).role;
  if (role != Role::kSend && role != Role::kReceive) return;
  const bool sends = role == Role::kSend;
  fetch_add(sends ? communicator.entry->sends : communicator.entry->receives, step);
  if (record.sequence == kUnnumbered) return;
  const std::uint64_t ends =
      sends ? mix(communicator.rank, record.peer) : -mix(record.peer, communicator.rank);
  fetch_add(communicator.entry->message_balance, static_cast<std::uint32_t>(ends * step));
}

void take_back(Record& record, const Communicator& communicator) {
  const Role role = info_of(record.function).role;
  count_message(record, communicator, -1);
  if (role == Role::kSend || role == Role::kReceive) {
    communicator.next_message(record.peer, role == Role::kReceive, -1);
  } else {
    --communicator.entry->collectives;
  }
  record.sequence = kUnnumbered;
}

/// NCCL connects to a peer at the first message, and for an algorithm, which follows the size, at its first
/// use.
bool is_first_use(const Record& record, const Communicator& communicator) {
  const Role role = info_of(record.function).role;
  if (role >= Role::kSend) return record.sequence == 0;
  std::uint64_t& used = communicator.sizes_used[static_cast<std::size_t>(role)];
  const std::uint64_t size = std::bit_floor(record.bytes | 1);
  return (std::exchange(used, used | size) & size) == 0;
}

/// NCCL asks the same at each call, so this can do no harm.
bool is_being_captured(const Real& real, const void* stream) {
  // A driver is loaded by the time that there is a stream, so one search is enough.
  static bool has_searched = false;
  static void* ask = nullptr;
  if (stream == nullptr) return false;
  if (!load(has_searched)) [[unlikely]] {
    void* of_hip = symbol_seen_from(real.address, "hipStreamIsCapturing");
    store(ask, of_hip != nullptr ? of_hip : symbol_in("libcuda.so.1", "cuStreamIsCapturing"));
    store(has_searched, true);
  }
  int status = 0;
  return load(ask) != nullptr && Real{load(ask)}(stream, &status) == 0 && status != 0;
}

Traffic describe(Record& record, const Communicator& communicator, const Arguments& given) {
  Traffic traffic =
      describe_operation(record, communicator, given.count, given.type, given.reduction, given.root_or_peer);
  record.send_buffer = address_of(given.send);
  record.receive_buffer = address_of(given.receive);
  record.link = address_of(given.stream);
  if (is_first_use(record, communicator)) record.flags |= kFirstUse;
  if (this_group.depth > 0 && std::exchange(this_group.has_operation, true)) record.flags |= kWithPrevious;
  if (given.send_counts != nullptr && given.receive_counts != nullptr && record.type != 0) {
    const auto bytes = [&](const std::size_t* counts) {
      return std::accumulate(counts, counts + communicator.size, std::size_t{0}) *
             kNcclTypes[given.type].bytes;
    };
    traffic = {bytes(given.send_counts), bytes(given.receive_counts)};
    record.flags |= kUneven;
    record.bytes = traffic.sent;
    record.count = traffic.received;
  }
  return traffic;
}

template <typename Call>
int issue(Function function, const Real& real, const Arguments& given, Call call) {
  Visit visit;
  if (!visit) return call();
  const Communicator* known = communicator_of(real, given.handle);
  // A call on no communicator is still recorded, with its arguments and its error.
  CommunicatorEntry no_entry = {};
  const Communicator none = {.entry = &no_entry, .rank = -1};
  const Communicator& communicator = known != nullptr ? *known : none;

  Record record = call_record(function, communicator.number);
  const Traffic traffic = describe(record, communicator, given);
  if (known == nullptr) record.sequence = kUnnumbered;
  count_message(record, communicator, 1);
  visit.lane().queues_gpu_work = true;
  if (known != nullptr && is_being_captured(real, given.stream)) {
    record.flags |= kCaptured;
    communicator.entry->flags |= kHasGraphs;
    note_capture();
  }
  if ((record.flags & kFirstUse) != 0) expect_connecting(visit);
  const int result = visit.run(record, call, result_code);
  if (result == kInvalidArgument || result == kInvalidUsage) {
    take_back(record, communicator);
    visit.amend(record);
  }
  if (result == kInProgress) record.result = 0;
  add_total(visit.lane(), record, communicator.size, traffic);
  if (record.result == 0 && (record.flags & kFirstUse) != 0) {
    total_row(visit.lane(), total_key(record, communicator.size), record.bytes).first_use_ticks +=
        record.end - record.begin;
  }
  return result;
}

using Buffer = const void*;
using Stream = const void*;

// RCCL's all-reduce with a bias has one more argument, and so has each of NCCL's collectives with a
// configuration.

template <Function kFunction, typename... More>
int reducing(Real real, Buffer send, Buffer receive, std::size_t count, int type, int reduction, void* handle,
             Stream stream, More... more) {
  return issue(kFunction, real, {send, receive, count, type, reduction, -1, handle, stream},
               [&] { return real(send, receive, count, type, reduction, handle, stream, more...); });
}

template <typename... More>
int reduce(Real real, Buffer send, Buffer receive, std::size_t count, int type, int reduction, int root,
           void* handle, Stream stream, More... more) {
  return issue(k_ncclReduce, real, {send, receive, count, type, reduction, root, handle, stream},
               [&] { return real(send, receive, count, type, reduction, root, handle, stream, more...); });
}

template <Function kFunction, typename... More>
int copying(Real real, Buffer send, Buffer receive, std::size_t count, int type, void* handle, Stream stream,
            More... more) {
  return issue(kFunction, real, {send, receive, count, type, -1, -1, handle, stream},
               [&] { return real(send, receive, count, type, handle, stream, more...); });
}

template <Function kFunction, typename... More>
int rooted(Real real, Buffer send, Buffer receive, std::size_t count, int type, int root, void* handle,
           Stream stream, More... more) {
  return issue(kFunction, real, {send, receive, count, type, -1, root, handle, stream},
               [&] { return real(send, receive, count, type, root, handle, stream, more...); });
}

template <Function kFunction>
int one_buffer(Real real, Buffer buffer, std::size_t count, int type, int root_or_peer, void* handle,
               Stream stream) {
  const Buffer send = kFunction == k_ncclRecv ? nullptr : buffer;
  const Buffer receive = kFunction == k_ncclSend ? nullptr : buffer;
  return issue(kFunction, real, {send, receive, count, type, -1, root_or_peer, handle, stream},
               [&] { return real(buffer, count, type, root_or_peer, handle, stream); });
}

template <Function kFunction>
int uneven(Real real, Buffer send, const std::size_t* send_counts, Word send_offsets, Buffer receive,
           const std::size_t* receive_counts, Word receive_offsets, int type, void* handle, Stream stream) {
  return issue(kFunction, real, {send, receive, 0, type, -1, -1, handle, stream, send_counts, receive_counts},
               [&] {
                 return real(send, send_counts, send_offsets, receive, receive_counts, receive_offsets, type,
                             handle, stream);
               });
}

/// The last two arguments of each are the communicator and the stream.
template <Function kFunction, typename... Words>
int one_sided(Real real, Words... words) {
  Visit visit;
  if (!visit) return real(words...);
  raise_flag(kOneSidedWork);
  const Word given[] = {words...};
  return run_plain(visit, kFunction, find_communicator(given[sizeof...(words) - 2], false),
                   [&] { return real(words...); });
}

int start_group(Real real) {
  Visit visit;
  if (!visit) return real();
  if (this_group.depth++ == 0) this_group.has_operation = this_group.connects = false;
  return run_plain(visit, k_ncclGroupStart, nullptr, real);
}

template <Function kFunction, typename... Words>
int end_group(Real real, Words... words) {
  Visit visit;
  if (!visit) return real(words...);
  if (this_group.depth > 0 && this_group.connects) visit.expect_connecting();
  const int result = run_plain(visit, kFunction, nullptr, [&] { return real(words...); });
  if (this_group.depth > 0) --this_group.depth;
  if (this_group.depth == 0) settle_communicators();
  return result;
}

}  // namespace

PACELINE_NCCL(ncclAllReduce, 7, reducing<k_ncclAllReduce>)
PACELINE_NCCL(ncclAllReduceWithBias, 8, reducing<k_ncclAllReduceWithBias>)
PACELINE_NCCL(ncclReduceScatter, 7, reducing<k_ncclReduceScatter>)
PACELINE_NCCL(ncclReduce, 8, reduce)
PACELINE_NCCL(ncclAllGather, 6, copying<k_ncclAllGather>)
PACELINE_NCCL(ncclAlltoAll, 6, copying<k_ncclAlltoAll>)
PACELINE_NCCL(ncclAllToAll, 6, copying<k_ncclAllToAll>)
PACELINE_NCCL(ncclAlltoAllv, 9, uneven<k_ncclAlltoAllv>)
PACELINE_NCCL(ncclAllToAllv, 9, uneven<k_ncclAllToAllv>)
PACELINE_NCCL(ncclBroadcast, 7, rooted<k_ncclBroadcast>)
PACELINE_NCCL(ncclGather, 7, rooted<k_ncclGather>)
PACELINE_NCCL(ncclScatter, 7, rooted<k_ncclScatter>)
PACELINE_NCCL(ncclBcast, 6, one_buffer<k_ncclBcast>)
PACELINE_NCCL(ncclSend, 6, one_buffer<k_ncclSend>)
PACELINE_NCCL(ncclRecv, 6, one_buffer<k_ncclRecv>)
// A collective with a configuration matches one without, so both are recorded under one name.
PACELINE_NCCL(ncclAllReduceConfig, 8, reducing<k_ncclAllReduce>)
PACELINE_NCCL(ncclReduceScatterConfig, 8, reducing<k_ncclReduceScatter>)
PACELINE_NCCL(ncclReduceConfig, 9, reduce)
PACELINE_NCCL(ncclAllGatherConfig, 7, copying<k_ncclAllGather>)
PACELINE_NCCL(ncclAlltoAllConfig, 7, copying<k_ncclAlltoAll>)
PACELINE_NCCL(ncclBroadcastConfig, 8, rooted<k_ncclBroadcast>)
PACELINE_NCCL(ncclGatherConfig, 8, rooted<k_ncclGather>)
PACELINE_NCCL(ncclScatterConfig, 8, rooted<k_ncclScatter>)
PACELINE_NCCL(ncclPutSignal, 11, one_sided<k_ncclPutSignal>)
PACELINE_NCCL(ncclSignal, 6, one_sided<k_ncclSignal>)
PACELINE_NCCL(ncclWaitSignal, 4, one_sided<k_ncclWaitSignal>)
PACELINE_NCCL(ncclGroupStart, 0, start_group)
PACELINE_NCCL(ncclGroupEnd, 0, end_group<k_ncclGroupEnd>)
PACELINE_NCCL(ncclGroupSimulateEnd, 1, end_group<k_ncclGroupSimulateEnd>)

}  // namespace paceline::recorder::nccl
