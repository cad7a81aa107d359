#include <algorithm>
#include <array>

#include "base/process.h"
#include "stats/summary.h"
#include "trace/analysis/summary.h"
#include "trace/export/writer.h"

namespace paceline::trace::exporting {
namespace {

constexpr std::array<std::string_view, 4> kStateNames{"completed", "unfinished", "issued", "failed"};

/// SpanDraft is a span under construction, whose type follows from the arguments that it gets.
class SpanDraft {
 public:
  SpanDraft(NameId name, std::string_view category, EventTable& table)
      : table_(table), type_{.name = name, .category = table.names.intern(category)} {}

  void add(std::string_view key, ArgumentType type, std::uint64_t value) {
    type_.keys.push_back({table_.names.intern(key), type});
    values_.push_back(static_cast<std::int64_t>(value));
  }
  void add(std::string_view key, std::string_view text) {
    add(key, ArgumentType::kText, table_.names.intern(text));
  }

  Span& put_on(Track& track, Nanoseconds begin, Nanoseconds end) {
    return track.add(table_.span_type_id(type_), begin, end, values_);
  }

 private:
  EventTable& table_;
  SpanType type_;
  std::vector<std::int64_t> values_;
};

void add_operation_tracks(Rank& rank, EventTable& table) {
  std::map<CommunicatorId, Track*> tracks;
  for (std::uint32_t place = 0; place < rank.operations.size(); ++place) {
    const Operation& operation = rank.operations[place];
    const Call& call = table.call_of(operation);
    Track*& track = tracks[operation.communicator];
    if (track == nullptr) {
      const Communicator& communicator = table.communicator_of(operation);
      track = &rank.tracks.emplace_back(
          Track{.name = communicator.name.empty() ? communicator.identity : communicator.name});
    }

    SpanDraft span(call.name, "operation", table);
    if (operation.sequence != kNoSequence) span.add("sequence", ArgumentType::kUnsigned, operation.sequence);
    if (operation.bytes != kUnknownBytes) span.add("bytes", ArgumentType::kUnsigned, operation.bytes);
    if (call.data_type != 0) span.add("type", ArgumentType::kText, call.data_type);
    if (operation.peer != kNoRank) {
      span.add(has_root(call.kind) ? "root" : "peer", ArgumentType::kInteger,
               static_cast<std::uint64_t>(operation.peer));
    }
    span.add("result", kStateNames[static_cast<std::size_t>(operation.state)]);
    // What is over, but not known when, is an instant.
    const Nanoseconds end =
        operation.state == State::kUnfinished ? kNoTime : std::max(operation.end, operation.begin);
    span.put_on(*track, operation.begin, end).operation = place;
  }
}

void add_running_total(const char* name, std::vector<CounterSample> steps, Nanoseconds start, Rank& rank) {
  if (steps.empty()) return;
  steps.insert(steps.begin(), {start, 0});
  std::ranges::stable_sort(steps, {}, &CounterSample::time);
  for (std::size_t next = 1; next < steps.size(); ++next) steps[next].value += steps[next - 1].value;
  rank.counters.push_back({.name = name, .unit = "bytes", .samples = std::move(steps)});
}

void add_byte_counters(int number, Rank& rank, const EventTable& table) {
  std::vector<CounterSample> sent;
  std::vector<CounterSample> received;
  Nanoseconds start = kLatestTime;
  const auto is_call = [](const Operation& operation) { return operation.timing == Timing::kEnqueue; };
  const bool has_both = table.source.has_calls_and_kernels && std::ranges::any_of(rank.operations, is_call);
  for (const Operation& operation : rank.operations) {
    if (operation.state == State::kUnfinished || operation.state == State::kFailed) continue;
    if (has_both && operation.timing == Timing::kDevice) continue;
    start = std::min(start, operation.begin);
    const Nanoseconds time = std::max(operation.begin, operation.end);
    const Traffic traffic = traffic_of(table, number, operation);
    if (traffic.sent > 0) sent.push_back({time, static_cast<double>(*traffic.sent)});
    if (traffic.received > 0) received.push_back({time, static_cast<double>(*traffic.received)});
  }
  add_running_total("bytes sent", std::move(sent), start, rank);
  add_running_total("bytes received", std::move(received), start, rank);
}

Nanoseconds usual_period(const std::vector<StackSample>& samples) {
  std::vector<Nanoseconds> gaps;
  for (std::size_t next = 1; next < samples.size(); ++next)
    gaps.push_back(samples[next].time - samples[next - 1].time);
  if (gaps.empty()) return kMillisecond;
  return std::clamp<Nanoseconds>(stats::median(std::move(gaps), stats::Middle::kLower), 1, kSecond);
}

/// Draws one thread's samples, which are in the order of time. A frame lasts for as long as samples show it.
void draw_flame_chart(const std::vector<StackSample>& samples, Track& track, EventTable& table) {
  struct Shown {
    std::uint32_t frame;
    std::size_t span;
  };
  // Both of these lists begin with the outermost frame.
  std::vector<Shown> shown;
  std::vector<std::uint32_t> stack;
  const std::vector<StackFrame>& frames = table.frames();
  const Nanoseconds period = usual_period(samples);
  for (std::size_t place = 0; place < samples.size(); ++place) {
    const Nanoseconds begin = samples[place].time;
    // A thread that sleeps gives no samples.
    const bool runs_on = place + 1 < samples.size() && (samples[place + 1].time - begin) / 2 <= period;
    const Nanoseconds end = runs_on ? samples[place + 1].time : begin + period;

    stack.clear();
    for (std::uint32_t frame = samples[place].frame; frame < frames.size(); frame = frames[frame].caller)
      stack.push_back(frame);
    std::ranges::reverse(stack);
    shown.erase(std::ranges::mismatch(shown, stack, {}, &Shown::frame).in1, shown.end());
    for (const Shown& each : shown) track.spans[each.span].end = end;
    for (const std::uint32_t frame : std::span(stack).subspan(shown.size())) {
      SpanDraft span(frames[frame].function, "sample", table);
      if (frames[frame].module != 0) span.add("module", ArgumentType::kText, frames[frame].module);
      shown.push_back({frame, track.spans.size()});
      span.put_on(track, begin, end);
    }
    if (!runs_on) shown.clear();
  }
}

void add_stack_tracks(Rank& rank, EventTable& table) {
  std::map<std::uint32_t, std::vector<StackSample>> by_thread;
  for (const StackSample& sample : rank.stack_samples) by_thread[sample.track].push_back(sample);
  for (auto& [thread, samples] : by_thread) {
    std::ranges::stable_sort(samples, {}, &StackSample::time);
    Track& track = rank.tracks.emplace_back(Track{.name = rank.tracks.at(thread).name + ", sampled stacks"});
    draw_flame_chart(samples, track, table);
  }
}

void add_ending(Rank& rank, EventTable& table) {
  const Ending& ending = rank.ending;
  std::string words;
  if (ending.fate == Fate::kExited) words = ExitStatus{.code = ending.code}.describe();
  if (ending.fate == Fate::kSignalled) words = ExitStatus{.signal = ending.code}.describe();
  if (ending.fate == Fate::kAborted) words = "aborted with " + std::to_string(ending.code);
  if (ending.fate == Fate::kVanished) words = "vanished";
  const Nanoseconds time = ending.time != kNoTime ? ending.time : ending.last_alive;
  if (words.empty() || time == kNoTime) return;
  SpanDraft(table.names.intern(words), "process", table)
      .put_on(rank.tracks.emplace_back(Track{.name = "process"}), time, time);
}

}  // namespace

void add_views(EventTable& table) {
  for (auto& [number, rank] : table.ranks) {
    if (rank.tracks.empty()) add_operation_tracks(rank, table);
    add_byte_counters(number, rank, table);
    add_stack_tracks(rank, table);
    add_ending(rank, table);
  }
}

}  // namespace paceline::trace::exporting
