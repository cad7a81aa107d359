#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "trace/readers/native/records.h"

namespace paceline::trace::native {

using namespace recorder;

namespace {

constexpr std::uint8_t kNcclInProgress = 7;

bool has_failed(const Record& record) {
  return record.result != 0 &&
         (info_of(record.function).library != Library::kNccl || record.result != kNcclInProgress);
}

bool is_wait(const Record& record) {
  const Role role = info_of(record.function).role;
  return record.kind == RecordKind::kCall && (role == Role::kWaitAll || role == Role::kWaitAny);
}

}  // namespace

void CallReader::begin_lane(std::size_t lane) {
  lane_ = lane;
  last_call_ = last_record_ = {};
}

Nanoseconds CallReader::end_of(const Record& record) const {
  const Nanoseconds end = process_.clock.time(record.end);
  return end == kNoTime ? kNoTime : std::max(end, process_.clock.time(record.begin));
}

std::optional<CallReader::Place> CallReader::add_operation(const Record& record) {
  const FunctionInfo& info = info_of(record.function);
  const bool enqueues = info.library == Library::kNccl && info.role != Role::kSetup;
  // A call that the library refused has no part in what the ranks do together.
  if ((record.flags & kVoid) != 0 || (enqueues && record.sequence == kUnnumbered && has_failed(record)))
    return std::nullopt;
  std::optional<Operation> operation = process_.operation_of(record);
  if (!operation) return std::nullopt;
  operation->begin = process_.clock.time(record.begin);
  if ((record.flags & kRequest) != 0) {
    operation->timing = Timing::kRequest;
    operation->state = State::kUnfinished;
  } else {
    operation->timing = enqueues ? Timing::kEnqueue : Timing::kBlocking;
    operation->connects = enqueues && (record.flags & kFirstUse) != 0;
    operation->end = end_of(record);
    operation->state = operation->end == kNoTime ? State::kUnfinished
                       : has_failed(record)      ? State::kFailed
                       : enqueues                ? State::kIssued
                                                 : State::kCompleted;
    // The program may go on while Gloo's threads work, so these times do not say who waited for whom.
    if (info.library == Library::kGloo && !process_.table.is_message(*operation))
      operation->timing = Timing::kEnqueue;
    if (info.library == Library::kGloo && (record.flags & kUnwatched) != 0) operation->state = State::kIssued;
  }
  const int rank = process_.rank_of(record);
  std::vector<Operation>& operations = process_.table.rank(rank).operations;
  operations.push_back(*operation);
  return Place{rank, static_cast<std::uint32_t>(operations.size() - 1)};
}

/// Any of a request's records can be the first: the ring may have lost its start, and its end may be in a
/// lane that is read earlier.
CallReader::Request* CallReader::request_of(const Record& record) {
  if (const auto known = requests_.find(record.link); known != requests_.end()) return &known->second;
  const std::optional<Place> place = add_operation(record);
  return place ? &requests_.emplace(record.link, Request{*place, lane_}).first->second : nullptr;
}

void CallReader::add_call(const Record& record) {
  std::optional<Place> place;
  if ((record.flags & kRequest) == 0) {
    place = add_operation(record);
  } else if (Request* request = request_of(record)) {
    place = request->place;
    request->was_started = true;
    if (request->is_done) {
      requests_.erase(record.link);
    } else if (has_failed(record) || (record.flags & kUnwatched) != 0) {
      operation_at(*place).state = has_failed(record) ? State::kFailed : State::kIssued;
    }
  }
  if (info_of(record.function).library == Library::kNccl) follow_group(record, place);
  last_call_ = record;
  if (!process_.options.timeline) return;
  Span& span = spans_.add_call(tracks_[process_.rank_of(record)], record, process_.clock.time(record.begin),
                               end_of(record));
  if (place) span.operation = place->operation;
}

void CallReader::add_wait_in_last_call(Place request, Nanoseconds end) {
  const bool any = info_of(last_call_.function).role == Role::kWaitAny;
  process_.table.rank(request.rank)
      .waits.push_back({process_.clock.time(last_call_.begin), end, request.operation, any});
}

void CallReader::add_request_done(const Record& record) {
  Request* request = request_of(record);
  if (request == nullptr) return;
  Operation& operation = operation_at(request->place);
  if (const std::optional<Operation> outcome = process_.operation_of(record)) {
    const bool is_void = (record.flags & kVoid) != 0;
    operation.bytes = is_void ? 0 : outcome->bytes;
    operation.sequence = is_void ? kNoSequence : outcome->sequence;
    operation.peer = outcome->peer;
    operation.tag = outcome->tag;
  }
  const bool was_seen = (record.flags & kUnwatched) == 0 && end_of(record) != kNoTime;
  operation.end = was_seen ? std::max(end_of(record), operation.begin) : kNoTime;
  operation.state = has_failed(record) ? State::kFailed : was_seen ? State::kCompleted : State::kIssued;
  if (is_wait(last_call_) && last_call_.end == record.end)
    add_wait_in_last_call(request->place, end_of(last_call_));
  request->is_done = true;
  if (request->was_started) requests_.erase(record.link);
}

/// The calls of a group return at once. It is the outermost end that blocks, and that reports their errors.
void CallReader::follow_group(const Record& record, std::optional<Place> place) {
  if (record.function == Function::k_ncclGroupStart) ++group_depth_;
  if (place && group_depth_ > 0) group_.push_back(*place);
  const bool ends =
      record.function == Function::k_ncclGroupEnd || record.function == Function::k_ncclGroupSimulateEnd;
  if (!ends || group_depth_ == 0) return;
  if (--group_depth_ > 0) return;
  for (const Place member : std::exchange(group_, {})) {
    Operation& operation = operation_at(member);
    if (operation.timing == Timing::kBlocking)
      operation.end = end_of(record) == kNoTime ? kNoTime : std::max(operation.begin, end_of(record));
    if (has_failed(record)) operation.state = State::kFailed;
    if (end_of(record) == kNoTime) operation.state = State::kUnfinished;
  }
}

void CallReader::add_counter(const Record& record) {
  const NameId name = process_.name(record.sequence);
  Counter*& counter = counters_[name];
  if (counter == nullptr)
    counter = &process_.table.rank(process_.placement.rank)
                   .counters.emplace_back(Counter{.name = process_.table.names[name]});
  counter->samples.push_back({process_.clock.time(record.begin), std::bit_cast<double>(record.bytes)});
}

void CallReader::add(const Record& record) {
  last_record_ = record;
  if (record.kind == RecordKind::kCall) return add_call(record);
  if (record.kind == RecordKind::kRequestDone) return add_request_done(record);
  if (record.kind == RecordKind::kNewThread) return end_thread(record.tag, "");
  if (!process_.options.timeline) return;

  const Nanoseconds begin = process_.clock.time(record.begin);
  if (record.kind == RecordKind::kCounter) add_counter(record);
  if (record.kind == RecordKind::kRegionBegin) open_regions_.push_back(record);
  if (record.kind == RecordKind::kRegionEnd) {
    if (!open_regions_.empty() && open_regions_.back().begin == record.begin) open_regions_.pop_back();
    spans_.add(tracks_[process_.placement.rank], process_.name(record.sequence), "region", begin,
               end_of(record));
  }
  if (record.kind == RecordKind::kPolls) {
    spans_.add(tracks_[process_.placement.rank], spans_.text(info_of(record.function).name), "polling", begin,
               end_of(record), Arguments().set("calls", record.count));
  }
}

void CallReader::end_thread(int thread, const std::string& name) {
  for (const Record& region : std::exchange(open_regions_, {}))
    spans_.add(tracks_[process_.placement.rank], process_.name(region.sequence), "region",
               process_.clock.time(region.begin), kNoTime);
  std::string title = name.empty() ? "thread" : name;
  if (process_.placement.is_helper || process_.placement.is_superseded)
    title += fmt::format(" of process {}", process_.file.header().pid);
  for (auto& [rank, spans] : std::exchange(tracks_, {})) {
    Track& track = process_.table.rank(rank).tracks[process_.track(rank, TrackKind::kThread, thread, title)];
    if (track.spans.empty()) {
      track.spans = std::move(spans.spans);
      track.values = std::move(spans.values);
      continue;
    }
    for (Span span : spans.spans) {
      span.first_value += static_cast<std::uint32_t>(track.values.size());
      track.spans.push_back(span);
    }
    track.values.insert(track.values.end(), spans.values.begin(), spans.values.end());
  }
  group_depth_ = 0;
  group_.clear();
}

void CallReader::end_lane() {
  const LaneHeader& header = process_.file.lanes()[lane_];
  if (is_wait(last_call_) && last_call_.end == 0) {
    for (const Record& awaited : process_.file.awaited(lane_)) {
      const bool is_sound = static_cast<std::size_t>(awaited.function) < kFunctionCount &&
                            process_.clock.time(awaited.begin) != kNoTime &&
                            awaited.begin <= last_call_.begin;
      if (const Request* request = is_sound ? request_of(awaited) : nullptr)
        add_wait_in_last_call(request->place, kNoTime);
    }
  }
  if (last_record_.kind == RecordKind::kPolls && end_of(last_record_) != kNoTime) {
    const Nanoseconds since = process_.clock.time(last_record_.begin);
    const Nanoseconds until = end_of(last_record_);
    const bool to_the_last =
        until + kSecond > process_.clock.time(last_heartbeat(process_.file.header()).ticks);
    if (to_the_last && until - since >= kSecond) polling_since_[lane_] = since;
  }
  end_thread(header.thread, text_of(header.thread_name));
}

void CallReader::finish() {
  // A thread that has done nothing but poll is waiting for its requests as surely as one in MPI_Waitany.
  std::vector<const Request*> polled;
  for (const auto& [link, request] : requests_) {
    if (polling_since_.contains(request.lane) && operation_at(request.place).state == State::kUnfinished)
      polled.push_back(&request);
  }
  std::ranges::sort(polled, {}, [](const Request* request) { return request->place.operation; });
  for (const Request* request : polled)
    process_.table.rank(request->place.rank)
        .waits.push_back({polling_since_[request->lane], kNoTime, request->place.operation, true});
  for (const auto& [name, counter] : counters_)
    std::ranges::stable_sort(counter->samples, {}, &CounterSample::time);
}

}  // namespace paceline::trace::native
