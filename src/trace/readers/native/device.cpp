#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "base/lists.h"
#include "base/text.h"
#include "trace/live/process_file.h"
#include "trace/readers/native/records.h"

namespace paceline::trace::native {

using namespace recorder;

namespace {

/// More than the error with which a GPU's time is placed on the host's clock.
constexpr Nanoseconds kClockError = kMillisecond;

std::string_view reason_to_stop(const Membership& kernels) {
  if (kernels.has_false_times)
    return "are left out, because NCCL gave its operations the times of earlier ones";
  switch (kernels.entry->distrust) {
    case Distrust::kNone:
      return "";
    case Distrust::kSendToSelf:
      return "end at a rank's first send to itself, as in an all-to-all, after which NCCL reports them "
             "wrongly";
    case Distrust::kGraphsBesideCalls:
      return "end where graphs and ordinary calls took turns, after which NCCL reports them wrongly";
    case Distrust::kGraph:
      return "end at the first graph capture, since this NCCL could hang on reporting a graph unless "
             "NCCL_ALLGATHERV_ENABLE=0 is set";
    default:
      return "end at a broadcast, since this NCCL could hang on reporting them after it unless "
             "NCCL_ALLGATHERV_ENABLE=0 is set";
  }
}

bool is_queued_call(const Operation& operation) {
  return operation.timing == Timing::kEnqueue && operation.state == State::kIssued;
}

/// One busy look in the last eight may be a thread that only wakes now and then.
bool is_busy(const LaneHeader& lane) { return std::popcount(lane.busy_looks & 0xff) > 1; }

}  // namespace

void DeviceReader::add(const Record& record) {
  if (process_.membership(record.communicator) == nullptr) return;
  if (record.kind == RecordKind::kLaunch) {
    launches_[record.link].record = record;
  } else if (record.kind == RecordKind::kChannel) {
    Record& known =
        launches_[record.link].channels.try_emplace({record.tag, record.begin}, record).first->second;
    if (record.end != 0) known = record;
  } else if (process_.options.timeline) {
    if (record.end != 0) add_proxy_span(record);
    if (record.kind != RecordKind::kProxyTransfer) return;
    const auto [known, is_new] =
        transfers_.try_emplace({record.link, record.tag, record.peer, record.begin}, record);
    if (!is_new) transfers_.erase(known);
  }
}

void DeviceReader::add_proxy_span(const Record& record) {
  const Membership& member = *process_.membership(record.communicator);
  const bool receives = (record.flags & kReceives) != 0;
  const std::uint32_t index =
      process_.track(member.rank, TrackKind::kProxyLane, 2 * std::int64_t{record.tag} + (receives ? 1 : 0),
                     fmt::format("network {}, channel {}", receives ? "receives" : "sends", record.tag));
  Track& track = process_.table.rank(member.rank).tracks[index];
  const auto add_span = [&](std::string_view name, std::uint64_t from, std::uint64_t to,
                            const Arguments& arguments) {
    const Nanoseconds begin = process_.clock.time(from);
    const Nanoseconds end = process_.clock.time(to);
    if (begin != kNoTime)
      spans_.add(track, spans_.text(name), "nccl proxy", begin, end == kNoTime ? end : std::max(begin, end),
                 arguments);
  };
  Arguments arguments;
  arguments.set("comm", member.name).set("peer", record.peer).set("channel", record.tag);
  if (record.sequence != kUnnumbered) arguments.set("sequence", record.sequence);
  if (record.kind == RecordKind::kProxyTransfer) {
    arguments.set("steps", record.count).set("chunk_bytes", record.bytes);
    return add_span(function_name(info_of(record.function)) + (receives ? " receive" : " send"), record.begin,
                    record.end, arguments);
  }
  arguments.set("step", record.count);
  if ((record.flags & kUnknownSize) == 0) arguments.set("bytes", record.bytes);
  add_span("step", record.begin, record.end, arguments);
  // The rest of a step is spent waiting for the GPU or for the peer's buffer.
  add_span("on the network", record.send_buffer,
           record.receive_buffer != 0 ? record.receive_buffer : record.end, arguments);
}

/// In the order of `launches_` and their channels.
std::vector<DeviceReader::Kernel> DeviceReader::time_kernels() {
  std::vector<Kernel> kernels;
  for (const auto& [link, launch] : launches_) {
    for (const auto& [key, record] : launch.channels)
      kernels.push_back(
          {&record, {record.send_buffer, record.receive_buffer, process_.clock.time(record.end)}});
  }
  std::map<std::uint16_t, std::vector<DeviceSpan*>> by_communicator;
  for (Kernel& kernel : kernels) {
    DeviceSpan& span = kernel.span;
    if (span.start != 0 && span.end >= span.start && span.heard != kNoTime)
      by_communicator[kernel.record->communicator].push_back(&span);
  }
  for (auto& [number, spans] : by_communicator) {
    if (const auto rate = process_.device_rate(number)) place_on_host_clock(spans, *rate);
  }
  for (Kernel& kernel : kernels) {
    DeviceSpan& span = kernel.span;
    kernel.by_gpu = span.host_start != kNoTime && span.host_end >= span.host_start;
    if (kernel.by_gpu) continue;
    span.host_start = process_.clock.time(kernel.record->begin);
    span.host_end = span.heard == kNoTime ? kNoTime : std::max(span.heard, span.host_start);
  }
  return kernels;
}

/// The recorder stops at the causes that it knows. This finds the others, and all of them in a file of
/// release 0.1.0, by their effect: an operation that is given an earlier one's times began before it was
/// asked for.
void DeviceReader::find_false_times(std::span<const Kernel> kernels) {
  for (const Kernel& kernel : kernels) {
    const Record& channel = *kernel.record;
    const std::optional<Record>& launch = launches_.at(channel.link).record;
    const Nanoseconds asked = launch ? process_.clock.time(launch->end) : kNoTime;
    const bool is_early = kernel.by_gpu && asked != kNoTime && kernel.span.host_start + kClockError < asked;
    const bool has_no_times = channel.send_buffer == 0 &&
                              process_.membership(channel.communicator)->entry->device_first.device != 0;
    if (is_early || has_no_times) process_.mark_times_false(channel.communicator);
  }
  for (const auto& [link, launch] : launches_) {
    if (!launch.record) continue;
    const Record& record = *launch.record;
    const CommunicatorEntry& entry = *process_.membership(record.communicator)->entry;
    const bool sends_to_itself = record.function == Function::k_Send && record.peer == entry.rank;
    if (sends_to_itself && entry.distrust == Distrust::kNone && !kernels.empty())
      process_.mark_times_false(record.communicator);
  }
}

void DeviceReader::note_not_begun(const Record& launch) {
  std::optional<Operation>& oldest = process_.table.rank(process_.rank_of(launch)).not_begun;
  if (oldest) return;
  oldest = process_.operation_of(launch);
  if (!oldest) return;
  oldest->begin = process_.clock.time(launch.begin);
  oldest->timing = Timing::kDevice;
}

void DeviceReader::add_operation(const Launch& launch, std::span<const Kernel> kernels) {
  const Record& first = *kernels.front().record;
  const Membership& member = *process_.membership(first.communicator);
  std::optional<Operation> operation = process_.operation_of(first);
  if (!operation) return;
  operation->timing = Timing::kDevice;
  operation->begin = kLatestTime;
  for (const Kernel& kernel : kernels) {
    operation->begin = std::min(operation->begin, kernel.span.host_start);
    operation->end = std::max(operation->end, kernel.span.host_end);
    if (kernel.span.host_end == kNoTime)
      operation->state = process_.file.has(kLostDeviceEvents) ? State::kIssued : State::kUnfinished;
  }
  if (operation->state != State::kCompleted) operation->end = kNoTime;
  Rank& rank = process_.table.rank(member.rank);
  // Kernels that are running at once wait together.
  operation->with_previous = operation->state == State::kUnfinished && !rank.operations.empty() &&
                             rank.operations.back().timing == Timing::kDevice &&
                             rank.operations.back().state == State::kUnfinished;
  rank.operations.push_back(*operation);
  if (!process_.options.timeline) return;

  const int device = std::max(member.entry->device, 0);
  const NameId name = spans_.text(function_name(info_of(first.function)));
  Arguments arguments = spans_.operation_arguments(first);
  if (launch.record && launch.record->send_buffer != 0)
    arguments.set("algorithm", process_.name(launch.record->send_buffer));
  if (launch.record && launch.record->receive_buffer != 0)
    arguments.set("protocol", process_.name(launch.record->receive_buffer));
  for (const Kernel& kernel : kernels) {
    const int channel = kernel.record->tag;
    Track& track = rank.tracks[process_.track(member.rank, TrackKind::kChannel, channel,
                                              fmt::format("GPU channel {}", channel), device)];
    spans_.add(track, name, "nccl kernel", kernel.span.host_start, kernel.span.host_end,
               Arguments(arguments)
                   .set("channel", channel)
                   .set("timed_by", spans_.text(kernel.by_gpu ? "GPU" : "proxy thread")));
  }
  Track& whole = rank.tracks[process_.track(member.rank, TrackKind::kChannel, -1, "GPU operations", device)];
  spans_
      .add(whole, name, "nccl kernel", operation->begin, operation->end,
           arguments.set("channels", kernels.size()))
      .operation = static_cast<std::uint32_t>(rank.operations.size() - 1);
}

std::vector<Nanoseconds> DeviceReader::finish() {
  for (const auto& [key, record] : transfers_) {
    if (record.end == 0) add_proxy_span(record);
  }
  const std::vector<Kernel> kernels = time_kernels();
  find_false_times(kernels);
  std::span<const Kernel> rest = kernels;
  std::vector<Nanoseconds> watched_calls;
  // A GPU runs one communicator's operations in order, so only those after the last that began can be
  // waiting.
  std::map<std::uint16_t, const Record*> first_not_begun;
  for (const auto& [link, launch] : launches_) {
    const std::span<const Kernel> own = rest.first(launch.channels.size());
    rest = rest.subspan(own.size());
    const Record& record = launch.record ? *launch.record : *own.front().record;
    const Membership& member = *process_.membership(record.communicator);
    if (member.has_false_times) continue;
    if (!own.empty()) {
      add_operation(launch, own);
      first_not_begun.erase(record.communicator);
    }
    if (!launch.record || record.tag == 0) continue;
    watched_calls.push_back(process_.clock.time(record.end));
    // Release 0.1.0 gave the number of channels also when it had asked for no kernels.
    const bool awaits_kernels = record.end != 0 || !kernels.empty();
    if (own.empty() && awaits_kernels) first_not_begun.try_emplace(record.communicator, &record);
  }
  std::vector<const Record*> waiting = mapped(first_not_begun, [](const auto& each) { return each.second; });
  std::ranges::sort(waiting, {}, &Record::link);
  for (const Record* record : waiting) note_not_begun(*record);
  std::ranges::sort(watched_calls);
  return watched_calls;
}

void Coverage::add(const Process& process, const std::map<int, std::size_t>& first_operations,
                   const std::vector<Nanoseconds>& watched_calls) {
  std::set<CommunicatorId> reported;
  for (const Membership& kernels : process.memberships()) {
    if (kernels.entry->library != Library::kNcclDevice) continue;
    const Membership* calls = process.membership(kernels.entry->parent);
    if (const std::string_view reason = reason_to_stop(kernels); !reason.empty()) {
      Stopped& stopped = stopped_.try_emplace(kernels.id, reason).first->second;
      if (calls != nullptr) stopped.calls = calls->id;
    }
    if (calls != nullptr && (kernels.entry->flags & kReportsKernels) != 0) reported.insert(calls->id);
  }
  for (const auto& [number, first] : first_operations) {
    Rank& rank = table_.rank(number);
    const auto own = std::span(rank.operations).subspan(first);
    // A file of release 0.1.0 links no kernel to its call. Any kernel then stands for all calls but
    // broadcasts.
    const bool has_unlinked_kernels = reported.empty() && std::ranges::any_of(own, [](const Operation& each) {
                                        return each.timing == Timing::kDevice;
                                      });
    // A GPU does one communicator's work in order, so a watched call also answers for the calls before it.
    std::set<CommunicatorId> answered_for;
    for (Operation& call : std::views::reverse(own)) {
      if (!is_queued_call(call)) continue;
      const bool is_reported = has_unlinked_kernels || reported.contains(call.communicator);
      if (has_unlinked_kernels ? table_.kind_of(call) != OperationKind::kBroadcast
                               : std::ranges::binary_search(watched_calls, call.begin))
        answered_for.insert(call.communicator);
      call.watched = answered_for.contains(call.communicator) || !table_.involves_peers(number, call) ||
                     (is_reported && call.captured);
      if (!call.watched) (is_reported ? with_unreported_calls_ : without_kernels_).insert(number);
    }
    rank.is_host_busy = std::ranges::any_of(process.file.lanes(), is_busy);
    if (!own.empty()) rank.beside_work = beside_work(process.file.header());
    if (process.file.has(kOneSidedWork) || process.file.has(kLostDeviceEvents))
      with_unreported_calls_.insert(number);
  }
}

void Coverage::withdraw(CommunicatorId kernels, const Stopped& stopped, Rank& rank) const {
  rank.has_unseen_work = true;
  if (rank.not_begun && rank.not_begun->communicator == kernels) rank.not_begun.reset();
  for (Operation& operation : rank.operations) {
    if (operation.communicator == stopped.calls.value_or(operation.communicator)) operation.watched = false;
    if (operation.communicator != kernels || operation.state == State::kCompleted) continue;
    operation.state = State::kIssued;
    operation.sequence = kNoSequence;
  }
}

void Coverage::finish() {
  std::map<std::string_view, std::vector<std::string>> names_by_reason;
  for (const auto& [id, stopped] : stopped_) {
    names_by_reason[stopped.reason].push_back(table_.communicators[id].name);
    for (const int member : table_.communicators[id].members) {
      if (table_.ranks.contains(member)) withdraw(id, stopped, table_.rank(member));
    }
  }
  for (const auto& [reason, names] : names_by_reason) {
    const std::string more = names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "";
    table_.notes.push_back(fmt::format("The GPU's times on {}{} {}.", names.front(), more, reason));
  }
  // One reason is enough for a rank.
  const auto note = [&](const std::set<int>& ranks, fmt::format_string<std::string> text) {
    std::vector<int> unexplained;
    for (const int rank : ranks) {
      if (!std::exchange(table_.rank(rank).has_unseen_work, true)) unexplained.push_back(rank);
    }
    if (!unexplained.empty()) table_.notes.push_back(fmt::format(text, range_list(unexplained)));
  };
  note(without_kernels_,
       "There are no GPU times of rank {}. They need NCCL 2.28.3 or later, and `kernels` among the NCCL "
       "events.");
  note(with_unreported_calls_,
       "NCCL reported no kernel for the latest work of rank {}, as it does not for some broadcasts, copy "
       "engines, symmetric memory or one-sided calls.");
}

}  // namespace paceline::trace::native
