#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/json.h"
#include "trace/export/export.h"
#include "trace/export/writer.h"

namespace paceline::trace::exporting {
namespace {

/// The start of the second in which the earliest event lies.
Nanoseconds origin_of(const EventTable& table) {
  Nanoseconds earliest = kLatestTime;
  const auto consider = [&](const std::deque<Counter>& counters) {
    for (const Counter& counter : counters) {
      for (const CounterSample& sample : counter.samples) earliest = std::min(earliest, sample.time);
    }
  };
  for (const auto& [number, rank] : table.ranks) {
    consider(rank.counters);
    for (const Track& track : rank.tracks) {
      for (const Span& span : track.spans) earliest = std::min(earliest, span.begin);
    }
  }
  for (const auto& [host, counters] : table.host_counters) consider(counters);
  return earliest == kLatestTime ? 0 : earliest - (earliest % kSecond + kSecond) % kSecond;
}

void append_integer(std::int64_t number, std::string& json) {
  const fmt::format_int digits(number);
  json.append(digits.data(), digits.size());
}

void append_microseconds(Nanoseconds time, std::string& json) {
  time = std::max<Nanoseconds>(time, 0);
  append_integer(time / kMicrosecond, json);
  // The leading 1 keeps the zeros, and becomes the point.
  append_integer(kMicrosecond + time % kMicrosecond, json);
  json[json.size() - 4] = '.';
}

void append_real(double number, std::string& json) {
  json += std::isfinite(number) ? fmt::to_string(number) : "null";
}

/// ChromeJsonWriter writes Chrome's JSON. Viewers read times as doubles, which at today's date move in
/// quarters of a microsecond, so times count from `baseTimeNanoseconds`, as in PyTorch's traces. NPKit's keep
/// the shape that its converter gives them, for the scripts that read it: absolute times, and an event for
/// each begin and end.
class ChromeJsonWriter : public Writer {
 public:
  ChromeJsonWriter(const EventTable& table, Output& output)
      : table_(table),
        output_(output),
        separate_ends_(table.source.exports_begins_and_ends),
        origin_(separate_ends_ ? 0 : origin_of(table)),
        quoted_(table.names.size()) {
    output_.buffer() += fmt::format(
        R"({{"otherData":{{{},"format":1}},"displayTimeUnit":"ns","baseTimeNanoseconds":{},"traceEvents":[)",
        kExporterMark, origin_);
  }

  void add_process(int process, const std::string& name) override {
    add_metadata({.process = process}, "process_name", "name", name);
    add_metadata({.process = process}, "process_sort_index", "sort_index", process);
  }

  void add_lane(const Lane& lane, const std::string& name) override {
    add_metadata(lane, "thread_name", "name", name);
  }

  void begin(const Lane& lane, const Span& span, const std::int64_t* values, FlowStep step) override {
    const SpanType& type = table_.span_types()[span.type];
    const bool open = span.end == kNoTime;
    const bool complete = !open && !separate_ends_;
    std::string& json = start_event(complete ? 'X' : 'B', lane, span.begin);
    if (complete) append_microseconds(span.end - span.begin, json += R"(,"dur":)");
    json.append(R"(,"name":)").append(quoted(type.name));
    json.append(R"(,"cat":)").append(quoted(type.category));
    json += R"(,"args":{)";
    for (std::size_t place = 0; place < type.keys.size(); ++place) {
      if (place > 0) json += ',';
      json.append(quoted(type.keys[place].name)) += ':';
      append_value(type.keys[place].type, values[place], json);
    }
    if (open) json.append(type.keys.empty() ? "" : ",").append(R"("open":true)");
    json += "}}";
    if (step.flow != 0) add_flow(lane, span.begin, step);
    if (span.end == span.begin) end(lane, span);
  }

  void end(const Lane& lane, const Span& span) override {
    if (separate_ends_) start_event('E', lane, span.end) += '}';
  }

  void add_counter(const Lane& lane, const Counter& counter) override {
    const std::string names = fmt::format(R"(,"name":{},"args":{{{}:)", to_json(counter.name),
                                          to_json(counter.unit.empty() ? "value" : counter.unit));
    for (const CounterSample& sample : counter.samples) {
      if (!std::isfinite(sample.value)) continue;
      std::string& json = start_event('C', {.process = lane.process}, sample.time);
      append_real(sample.value, json += names);
      json += "}}";
    }
  }

  void finish() override { output_.buffer() += "\n]}\n"; }

 private:
  /// Leaves the object open.
  std::string& start_object(char phase, const Lane& lane) {
    std::string& json = output_.buffer();
    json += std::exchange(first_, false) ? "\n" : ",\n";
    json.append(R"({"ph":")") += phase;
    append_integer(lane.process, json += R"(","pid":)");
    append_integer(lane.thread, json += R"(,"tid":)");
    return json;
  }

  std::string& start_event(char phase, const Lane& lane, Nanoseconds time) {
    std::string& json = start_object(phase, lane);
    append_microseconds(time - origin_, json += R"(,"ts":)");
    return json;
  }

  void add_metadata(const Lane& lane, std::string_view name, std::string_view key, const Value& value) {
    start_object('M', lane) += fmt::format(R"(,"name":"{}","args":{{"{}":{}}}}})", name, key, to_json(value));
  }

  void add_flow(const Lane& lane, Nanoseconds time, FlowStep step) {
    constexpr std::string_view kPhaseByPlace = "stf";
    std::string& json = start_event(kPhaseByPlace[static_cast<std::size_t>(step.place)], lane, time);
    append_integer(step.flow, json += R"(,"name":"operation","cat":"flow","bp":"e","id":)");
    json += '}';
  }

  void append_value(ArgumentType type, std::int64_t value, std::string& json) {
    switch (type) {
      case ArgumentType::kInteger:
        return append_integer(value, json);
      case ArgumentType::kReal:
        return append_real(std::bit_cast<double>(value), json);
      case ArgumentType::kUnsigned:
        json += fmt::format_int(static_cast<std::uint64_t>(value)).c_str();
        return;
      case ArgumentType::kPointer:
        json += fmt::format("\"{:#x}\"", static_cast<std::uint64_t>(value));
        return;
      case ArgumentType::kText:
        json += quoted(static_cast<NameId>(value));
        return;
      case ArgumentType::kBoolean:
        json += value != 0 ? "true" : "false";
        return;
    }
  }

  const std::string& quoted(NameId name) {
    if (quoted_[name].empty()) quoted_[name] = to_json(table_.names[name]);
    return quoted_[name];
  }

  const EventTable& table_;
  Output& output_;
  bool separate_ends_;
  Nanoseconds origin_;
  /// By name, once it has been used.
  std::vector<std::string> quoted_;
  bool first_ = true;
};

}  // namespace

std::unique_ptr<Writer> chrome_json_writer(const EventTable& table, Output& output) {
  return std::make_unique<ChromeJsonWriter>(table, output);
}

}  // namespace paceline::trace::exporting
