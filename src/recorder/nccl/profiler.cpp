// NCCL's profiler plugin: what the GPU and the network proxy did, which the calls themselves cannot show.
//
// An operation is stopped as soon as it is queued. Its children start later, on other threads, and still name
// it as their parent. So handles are serial numbers into rings, never pointers, and a stale one finds
// nothing.

#include <strings.h>

#include <cstring>
#include <iterator>

#include "recorder/core/file.h"
#include "recorder/core/recording.h"
#include "recorder/nccl/library.h"
#include "recorder/nccl/profiler_interface.h"

namespace paceline::recorder::nccl {
namespace {

/// Ring names the rings, of which each kind of event has one.
enum Ring : std::uint64_t { kLaunches = 1, kChannels, kTransfers, kSteps, kRings };
constexpr std::size_t kRingSize = 16384;
/// Version 3 does not say how many ranks there are.
constexpr int kAssumedRanks = 65536;

/// Handle packs an event's serial number, communicator and ring.
struct Handle {
  std::uint64_t bits;

  static Handle of(const void* pointer) { return {address_of(pointer)}; }
  void* pointer() const { return Word{bits}; }
  std::uint64_t ring() const { return bits & 0xf; }
  std::uint16_t communicator() const { return static_cast<std::uint16_t>(bits >> 4); }
  std::uint64_t serial() const { return bits >> 20; }
};
/// For events that are of no interest, but whose children NCCL reports only when they have a handle.
constexpr Handle kPlaceholder = {0xf};

/// CallHandle is the handle of a call's event. It holds all that the call's launches need, since a graph
/// replays them for ever after.
struct CallHandle {
  static constexpr std::uint64_t kOrdinary = 0xe;
  static constexpr std::uint64_t kCaptured = 0xd;

  static Handle make(std::uint64_t begin, bool captured) {
    return {begin << 4 | (captured ? kCaptured : kOrdinary)};
  }
  static bool is_captured(Handle handle) { return handle.ring() == kCaptured; }
  /// 0 when the call was not recorded.
  static std::uint64_t begin(Handle handle) {
    return handle.ring() == kOrdinary || handle.ring() == kCaptured ? handle.bits >> 4 : 0;
  }
};

/// Event is one of NCCL's events that has started.
struct Event {
  std::uint64_t handle;
  Record record;
  /// Of a launch: the span of its channels so far, and whether one has ended.
  std::uint64_t first_start;
  std::uint64_t last_end;
  bool counted;
};

/// Events holds the rings, and the latest serial number of each.
struct Events {
  std::uint64_t serials[kRings];
  Event rings[kRings][kRingSize];
} events;
ResetOnFork reset_events(events);

Event* find(Handle handle) {
  if (handle.ring() == 0 || handle.ring() >= kRings) return nullptr;
  Event& event = events.rings[handle.ring()][handle.serial() % kRingSize];
  if (load(event.handle) == handle.bits) return &event;
  raise_flag(kLostDeviceEvents);
  return nullptr;
}

Event* find_in(Ring ring, const void* handle) {
  return Handle::of(handle).ring() == ring ? find(Handle::of(handle)) : nullptr;
}

void write(const Record& record) {
  if (Lane* lane = current_lane()) lane->append(record);
}

Handle begin(Ring ring, Record record) {
  const std::uint64_t serial = fetch_add(events.serials[ring], 1) + 1;
  const Handle handle = {serial << 20 | std::uint64_t{record.communicator} << 4 | ring};
  record.begin = ticks();
  if (ring == kLaunches) record.link = serial;
  Event& event = events.rings[ring][serial % kRingSize];
  event = {.record = record};
  event.record.end = 0;
  store(event.handle, handle.bits);
  if (ring != kSteps) write(record);
  return handle;
}

Function function_named(const char* name) {
  for (auto index = static_cast<int>(Function::k_AllReduce); index < static_cast<int>(Function::k_Collective);
       ++index) {
    if (name != nullptr && std::strcmp(name, kFunctions[index].name) == 0)
      return static_cast<Function>(index);
  }
  return Function::k_Collective;
}

Record launch_record(const Communicator& communicator, const char* function, const char* type,
                     std::size_t count) {
  Record record = call_record(function_named(function), communicator.number);
  record.kind = RecordKind::kLaunch;
  record.count = count;
  record.flags = kUnknownSize;
  // NCCL has no name for uint8.
  if (type != nullptr && std::strcmp(type, "Unknown") == 0) type = "ncclUint8";
  for (std::size_t index = 0;
       type != nullptr && std::strncmp(type, "nccl", 4) == 0 && index < std::size(kNcclTypes); ++index) {
    if (strcasecmp(type + 4, kNcclTypes[index].name) != 0) continue;
    record.type = static_cast<std::uint8_t>(index + 1);
    record.bytes = count * kNcclTypes[index].bytes;
    record.flags = 0;
  }
  return record;
}

Handle launch(const Communicator& communicator, Record record, int channels, Handle call) {
  note_launch(communicator, CallHandle::is_captured(call));
  record.tag = reports_kernels(communicator) ? channels : 0;
  record.end = CallHandle::begin(call);
  // A graph's replay makes no call, and is progress all the same.
  if (Lane* lane = current_lane()) {
    if (lane->header->connecting_at == lane->header->progress) lane->header->connecting_at += 2;
    lane->header->progress += 2;
  }
  return begin(kLaunches, record);
}

Handle launch(const Communicator& communicator, const CollectiveFields& fields, Handle call) {
  Record record = launch_record(communicator, fields.function, fields.type, fields.count);
  const Role role = info_of(record.function).role;
  if (role == Role::kBroadcast || role == Role::kReduce || role == Role::kGather || role == Role::kScatter)
    record.peer = fields.root;
  record.sequence = fields.sequence;
  record.send_buffer = name_number(fields.algorithm);
  record.receive_buffer = name_number(fields.protocol);
  return launch(communicator, record, fields.channels, call);
}

Handle launch(const Communicator& communicator, const MessageFields& fields, Handle call) {
  note_message(communicator, fields.peer);
  Record record = launch_record(communicator, fields.function, fields.type, fields.count);
  const bool receives = record.function == Function::k_Recv;
  if (receives) record.flags |= kReceives;
  record.peer = fields.peer;
  record.sequence = communicator.next_message(fields.peer, receives);
  return launch(communicator, record, fields.channels, call);
}

template <typename Fields>
const Fields& identify(Communicator& communicator, const WithCommunicator<Fields>& given, int rank) {
  if (communicator.rank < 0) {
    reserve_pairs(communicator, kAssumedRanks);
    communicator.rank = communicator.entry->rank = rank;
    store(communicator.entry->identity, given.hash);
  }
  return given.fields;
}

Handle start_channel(const Event& parent, int channel, std::uint64_t device_time) {
  Record record = parent.record;
  record.kind = RecordKind::kChannel;
  record.tag = channel;
  record.send_buffer = device_time;
  record.receive_buffer = 0;
  fetch_add(communicator_numbered(record.communicator)->entry->running_channels, 1);
  return begin(kChannels, record);
}

/// Moves `bound` outwards to `value`, and returns by how much.
std::uint64_t widen(std::uint64_t& bound, std::uint64_t value, bool upwards) {
  for (;;) {
    const std::uint64_t seen = load(bound);
    if (upwards ? value <= seen : value >= seen) return 0;
    if (replace(bound, seen, value)) return upwards ? value - seen : seen - value;
  }
}

/// An operation lasts from its first channel's start to its last one's end. NCCL does not always report as
/// many channels as it announced, so the total grows with each one instead of waiting for the last.
void add_channel_to_totals(Lane& lane, const Record& channel, const Communicator& communicator) {
  Event* parent = find({channel.link << 20 | std::uint64_t{channel.communicator} << 4 | kLaunches});
  if (parent == nullptr) return;
  const std::uint64_t start = channel.send_buffer;
  const std::uint64_t end = channel.receive_buffer;
  if (start == 0 || end < start) return;
  TotalKey key = total_key(channel, 0);
  key.communicator = communicator.number;
  key.flags |= kTotalDeviceClock;
  TotalRow& row = total_row(lane, key, channel.bytes);
  replace(parent->first_start, 0, start);
  replace(parent->last_end, 0, load(parent->first_start));
  row.ticks += widen(parent->first_start, start, false) + widen(parent->last_end, end, true);
  if (!replace(parent->counted, false, true)) return;
  const Role role = info_of(channel.function).role;
  add_to(row, 1, channel.bytes,
         even_traffic(role, channel.bytes, communicator.size, channel.peer == communicator.rank));
}

void end_channel(Lane& lane, const Record& record, const Communicator& communicator) {
  add_channel_to_totals(lane, record, communicator);
  lane.header->progress += 2;
  if (record.receive_buffer == 0) return;
  CommunicatorEntry& entry = *communicator.entry;
  entry.device_latest = {record.receive_buffer, record.end};
  if (entry.device_first.ticks == 0) entry.device_first = entry.device_latest;
}

Handle start_transfer(const Event& parent, const Descriptor& event) {
  Record record = parent.record;
  record.kind = RecordKind::kProxyTransfer;
  record.flags = event.proxy_operation.sends != 0 ? 0 : kReceives;
  record.peer = event.proxy_operation.peer;
  record.tag = event.proxy_operation.channel;
  record.count = event.proxy_operation.steps;
  record.bytes = event.proxy_operation.chunk_size;
  record.send_buffer = record.receive_buffer = 0;
  return begin(kTransfers, record);
}

Handle start_step(const Event& parent, int step) {
  Record record = parent.record;
  record.kind = RecordKind::kProxyStep;
  record.flags |= kUnknownSize;
  record.count = step;
  record.bytes = 0;
  return begin(kSteps, record);
}

/// These events come from inside the program's call, on its thread.
Handle start_call(const Communicator& communicator, bool captured) {
  note_call(communicator, captured);
  Record* call = this_lane != nullptr ? this_lane->open_record : nullptr;
  if (call == nullptr || info_of(call->function).library != Library::kNccl)
    return CallHandle::make(0, captured);
  communicator.entry->parent = call->communicator;
  if (captured) call->flags |= kCaptured;
  return CallHandle::make(call->begin, captured);
}

template <int kVersion>
Handle start(void* context, const Descriptor& event) {
  const std::uint64_t type = kVersion >= 5 ? event.type : event.type & 0xff;
  Communicator* communicator = communicator_numbered(address_of(context));
  if (communicator == nullptr) return {};
  const Handle call = kVersion >= 5 ? Handle::of(event.parent) : Handle{};
  switch (type) {
    case kCollectiveEvent:
      return launch(
          *communicator,
          kVersion == 3 ? identify(*communicator, event.collective_v3, event.rank) : event.collective, call);
    case kMessageEvent:
      return launch(*communicator,
                    kVersion == 3 ? identify(*communicator, event.message_v3, event.rank) : event.message,
                    call);
    case kKernelChannelEvent: {
      const Event* parent = find_in(kLaunches, event.parent);
      return parent == nullptr || parent->record.tag == 0
                 ? Handle{}
                 : start_channel(*parent, event.kernel.channel, event.kernel.device_time);
    }
    case kProxyOperationEvent: {
      // With PXN a proxy also works for other processes, whose handles mean nothing here.
      const bool is_own = file_start() != nullptr && event.proxy_operation.pid == header().pid;
      const Event* parent = is_own ? find_in(kLaunches, event.parent) : nullptr;
      return parent == nullptr ? Handle{} : start_transfer(*parent, event);
    }
    case kProxyStepEvent: {
      const Event* parent = find_in(kTransfers, event.parent);
      return parent == nullptr ? Handle{} : start_step(*parent, event.proxy_step.step);
    }
    case kGroupCallEvent:
      note_group();
      return kPlaceholder;
    case kCollectiveCallEvent:
      if (function_named(event.collective_call.function) == Function::k_Broadcast)
        note_broadcast(*communicator, event.collective_call.root, event.collective_call.captured);
      return start_call(*communicator, event.collective_call.captured);
    case kMessageCallEvent:
      return start_call(*communicator, event.message_call.captured);
    default:
      return kPlaceholder;
  }
}

template <int kVersion>
int start_event(void* context, void** handle, const Descriptor* event) {
  *handle = start<kVersion>(context, *event).pointer();
  return 0;
}

int stop_event(void* pointer) {
  const Handle handle = Handle::of(pointer);
  const Communicator* communicator = communicator_numbered(handle.communicator());
  if (handle.ring() == kLaunches || communicator == nullptr) return 0;
  if (handle.ring() == kChannels) fetch_add(communicator->entry->running_channels, -1);
  const Event* event = find(handle);
  Lane* lane = current_lane();
  if (event == nullptr || lane == nullptr) return 0;
  Record record = event->record;
  record.end = ticks();
  lane->append(record);
  if (handle.ring() == kChannels) end_channel(*lane, record, *communicator);
  return 0;
}

template <int kVersion>
int record_state(void* handle, int state, const std::uint64_t* argument) {
  const bool has_argument = kVersion >= 4 && argument != nullptr;
  if (Event* channel = find_in(kChannels, handle)) {
    if (state == kKernelChannelStop && has_argument) channel->record.receive_buffer = *argument;
  } else if (Event* step = find_in(kSteps, handle)) {
    Record& record = step->record;
    if (state == kSendOnNetwork || state == kReceiveOnNetwork) record.send_buffer = ticks();
    const bool has_arrived =
        (state == kReceiveFlushing || state == kReceiveWaitsForGpu) && record.receive_buffer == 0;
    if (has_arrived) record.receive_buffer = ticks();
    // At other times the argument is left over from the step before.
    if (has_argument && (state == kSendOnNetwork || has_arrived)) {
      record.bytes = *argument;
      record.flags &= ~kUnknownSize;
    }
  }
  return 0;
}

/// NCCL makes the communicator's GPU current before it calls `init`. It tells apart the ranks of one process.
int current_device(const void* caller) {
  void* get_device = symbol_seen_from(caller, "hipGetDevice");
  if (get_device == nullptr) get_device = symbol_in("libcuda.so.1", "cuCtxGetDevice");
  int device = -1;
  return get_device != nullptr && Real{get_device}(&device) == 0 ? device : -1;
}

/// Never fails, since NCCL would print a warning.
int init(int version, void** context, int* mask, const char* name, std::uint64_t hash, int ranks, int rank,
         const void* caller) {
  *context = nullptr;
  if (!ask_for_events(version, mask, caller)) return 0;
  Communicator* added = add_communicator(Library::kNcclDevice,
                                         name != nullptr ? std::string_view(name, strnlen(name, 255)) : "");
  if (added == nullptr) return 0;
  added->entry->device = current_device(caller);
  note_communicator(*added);
  if (version >= 4) {
    set_shape(*added, rank, ranks);
    store(added->entry->identity, hash);
  }
  *context = Word{added->number};
  return 0;
}

int init_v3(void** context, int* mask) {
  return init(3, context, mask, nullptr, 0, 0, -1, __builtin_return_address(0));
}

int init_v4(void** context, int* mask, const char* name, std::uint64_t hash, int, int ranks, int rank,
            void*) {
  return init(4, context, mask, name, hash, ranks, rank, __builtin_return_address(0));
}

int init_v5(void** context, std::uint64_t hash, int* mask, const char* name, int, int ranks, int rank,
            void*) {
  return init(5, context, mask, name, hash, ranks, rank, __builtin_return_address(0));
}

int finalize(void* context) {
  if (const Communicator* communicator = communicator_numbered(address_of(context)))
    communicator->entry->flags |= kFreed;
  return 0;
}

template <int kVersion, typename Init>
constexpr Profiler<Init> profiler(Init* init_function) {
  return {"Paceline", init_function, start_event<kVersion>, stop_event, record_state<kVersion>, finalize};
}

}  // namespace

PACELINE_EXPORT const Profiler<InitV3> ncclProfiler_v3 = profiler<3>(init_v3);
PACELINE_EXPORT const Profiler<InitV4> ncclProfiler_v4 = profiler<4>(init_v4);
PACELINE_EXPORT const Profiler<InitV5> ncclProfiler_v5 = profiler<5>(init_v5);

}  // namespace paceline::recorder::nccl
