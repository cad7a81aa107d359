#include "trace/support/timelines.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>

#include "base/json.h"
#include "base/text.h"
#include "support/places.h"

namespace paceline::testing {
namespace {

void require(bool holds, const char* rule) {
  if (!holds) throw std::runtime_error(std::string("the exported file breaks a rule: ") + rule);
}

/// A protobuf message, taken apart by its wire format.
class Message {
 public:
  explicit Message(std::string_view bytes) : rest_(bytes) {
    while (!rest_.empty()) {
      const std::uint64_t tag = varint();
      const auto field = static_cast<int>(tag >> 3);
      const std::uint64_t wire_type = tag & 7;
      require(wire_type <= 2, "a known wire type");
      if (wire_type == 0) varints_[field].push_back(varint());
      if (wire_type == 1) fixed_[field].push_back(little_endian(take(8)));
      if (wire_type == 2) texts_[field].push_back(take(varint()));
    }
  }

  bool has_varint(int field) const { return varints_.contains(field); }
  bool has_fixed(int field) const { return fixed_.contains(field); }
  bool has_text(int field) const { return texts_.contains(field); }
  std::uint64_t number(int field) const { return has_varint(field) ? varints_.at(field).back() : 0; }
  std::vector<std::uint64_t> fixed(int field) const {
    return has_fixed(field) ? fixed_.at(field) : std::vector<std::uint64_t>();
  }
  std::vector<std::string_view> texts(int field) const {
    return has_text(field) ? texts_.at(field) : std::vector<std::string_view>();
  }
  std::string text(int field) const { return std::string(texts_.at(field).back()); }
  Message message(int field) const { return Message(texts_.at(field).back()); }

 private:
  static std::uint64_t little_endian(std::string_view bytes) {
    std::uint64_t number = 0;
    for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte)
      number = number << 8 | static_cast<std::uint8_t>(*byte);
    return number;
  }

  std::string_view take(std::size_t count) {
    require(count <= rest_.size(), "no field is cut");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  std::uint64_t varint() {
    std::uint64_t number = 0;
    for (int shift = 0;; shift += 7) {
      const std::uint64_t byte = little_endian(take(1));
      require(shift < 64, "a varint has at most ten bytes");
      number |= (byte & 0x7F) << shift;
      if (byte < 0x80) return number;
    }
  }

  std::string_view rest_;
  std::map<int, std::vector<std::uint64_t>> varints_;
  std::map<int, std::vector<std::uint64_t>> fixed_;
  std::map<int, std::vector<std::string_view>> texts_;
};

class PerfettoDecoder {
 public:
  Timeline decode(std::string_view file) {
    bool first = true;
    for (const std::string_view bytes : Message(file).texts(1)) {
      const Message packet(bytes);
      require(packet.number(10) != 0, "a packet has a sequence");
      require(((packet.number(13) & 1) != 0) == std::exchange(first, false),
              "the first packet alone clears the state");
      if (packet.has_text(12)) intern(packet.message(12));
      if (packet.has_text(60)) describe(packet.message(60));
      if (packet.has_text(11)) add_event(packet, packet.message(11));
    }
    return std::move(timeline_);
  }

 private:
  struct Track {
    std::string process;
    std::string name;
    std::int64_t now = 0;
    std::vector<std::size_t> open;
  };

  void intern(const Message& data) {
    for (const int list : {1, 2, 3, 29}) {
      for (const std::string_view bytes : data.texts(list)) {
        const Message entry(bytes);
        require(entry.number(1) != 0 && interned_[list].emplace(entry.number(1), entry.text(2)).second,
                "an iid is new");
      }
    }
  }

  void describe(const Message& descriptor) {
    Track track;
    if (descriptor.has_text(3)) {
      require(descriptor.message(3).number(1) != 0, "no process has the pid 0");
      track.process = descriptor.message(3).text(6);
    } else {
      track = {.process = tracks_.at(descriptor.number(5)).process, .name = descriptor.text(2)};
    }
    if (descriptor.has_text(8)) {
      const Message counter = descriptor.message(8);
      timeline_.counters[track.process + "/" + track.name].unit =
          counter.number(3) == 3 ? "bytes" : counter.text(6);
    }
    require(descriptor.number(1) != 0 && tracks_.emplace(descriptor.number(1), track).second,
            "a uuid is new");
  }

  std::string value_of(const Message& annotation) {
    if (annotation.has_varint(2)) return annotation.number(2) != 0 ? "true" : "false";
    if (annotation.has_varint(3)) return std::to_string(annotation.number(3));
    if (annotation.has_varint(4)) return std::to_string(static_cast<std::int64_t>(annotation.number(4)));
    if (annotation.has_fixed(5)) return number_text(std::bit_cast<double>(annotation.fixed(5).at(0)));
    if (annotation.has_varint(7)) return fmt::format("{:#x}", annotation.number(7));
    return interned_[29].at(annotation.number(17));
  }

  void add_event(const Message& packet, const Message& event) {
    Track& track = tracks_.at(event.number(11));
    const auto time = static_cast<std::int64_t>(packet.number(8));
    const std::uint64_t type = event.number(9);
    if (type == 4) {
      timeline_.counters.at(track.process + "/" + track.name)
          .samples.emplace_back(time, std::bit_cast<double>(event.fixed(44).at(0)));
      return;
    }
    require(time >= std::exchange(track.now, time), "a track's events are in the order of time");
    if (type == 2) {
      require(!track.open.empty(), "an end has a begin");
      timeline_.slices[track.open.back()].end = time;
      track.open.pop_back();
      return;
    }
    require((type == 1 || type == 3) && (packet.number(13) & 2) != 0,
            "a begin says that it needs the interned names");
    Slice slice{.process = track.process,
                .track = track.name,
                .name = interned_[2].at(event.number(10)),
                .category = event.has_varint(3) ? interned_[1].at(event.number(3)) : "",
                .begin = time,
                .depth = track.open.size(),
                .flows = event.fixed(47)};
    for (const std::string_view bytes : event.texts(4)) {
      const Message annotation(bytes);
      slice.arguments[annotation.has_text(10) ? annotation.text(10) : interned_[3].at(annotation.number(1))] =
          value_of(annotation);
    }
    if (type == 3)
      slice.end = time;
    else
      track.open.push_back(timeline_.slices.size());
    timeline_.slices.push_back(std::move(slice));
  }

  Timeline timeline_;
  std::map<int, std::map<std::uint64_t, std::string>> interned_;
  std::map<std::uint64_t, Track> tracks_;
};

class JsonDecoder {
 public:
  Timeline decode(const Value& document) {
    base_ = document["baseTimeNanoseconds"].integer();
    for (const Value& event : document["traceEvents"].items()) add_event(event);
    for (auto& [id, steps] : flows_) {
      std::ranges::stable_sort(steps, {}, &std::pair<std::int64_t, char>::first);
      std::string phases;
      for (const auto& step : steps) phases += step.second;
      require(phases.size() >= 2 && phases == "s" + std::string(phases.size() - 2, 't') + "f",
              "a flow runs from its start to its finish");
    }
    return std::move(timeline_);
  }

 private:
  struct Thread {
    std::string name;
    std::vector<std::size_t> open;
    std::size_t latest = 0;
  };

  static std::int64_t nanoseconds(const Value& microseconds) {
    return std::llroundl(microseconds.number() * 1000.0L);
  }

  void add_event(const Value& event) {
    const char phase = event["ph"].text().at(0);
    const std::int64_t time = base_ + nanoseconds(event["ts"]);
    std::string& process = processes_[event["pid"].integer()];
    Thread& thread = threads_[{event["pid"].integer(), event["tid"].integer()}];
    if (phase == 'M') {
      if (event["name"] == "process_name") process = event["args"]["name"].text();
      if (event["name"] != "thread_name") return;
      require(std::exchange(thread.name, event["args"]["name"].text()).empty(), "a thread is named once");
    } else if (phase == 'C') {
      CounterTrack& counter = timeline_.counters[process + "/" + event["name"].text()];
      const auto& [unit, value] = event["args"].entries().at(0);
      counter.unit = unit;
      counter.samples.emplace_back(time, value.number());
    } else if (phase == 'E') {
      require(!thread.open.empty(), "an end has a begin");
      timeline_.slices[thread.open.back()].end = time;
      thread.open.pop_back();
    } else if (phase == 'B' || phase == 'X') {
      add_slice(event, time, process, thread);
    } else {
      require(timeline_.slices.at(thread.latest).begin == time, "a flow step lies on a slice");
      timeline_.slices[thread.latest].flows.push_back(static_cast<std::uint64_t>(event["id"].integer()));
      flows_[event["id"].integer()].emplace_back(time, phase);
    }
  }

  void add_slice(const Value& event, std::int64_t time, const std::string& process, Thread& thread) {
    const auto innermost_end = [&] {
      return thread.open.empty() ? std::nullopt : timeline_.slices[thread.open.back()].end;
    };
    while (innermost_end() && *innermost_end() <= time) thread.open.pop_back();
    Slice slice{.process = process,
                .track = thread.name,
                .name = event["name"].text(),
                .category = event["cat"].text(),
                .begin = time,
                .depth = thread.open.size(),
                .pid = event["pid"].integer(),
                .tid = event["tid"].integer()};
    if (event["ph"] == "X") slice.end = time + nanoseconds(event["dur"]);
    require(!innermost_end() || (slice.end && slice.end <= innermost_end()), "slices nest");
    for (const auto& [key, value] : event["args"].entries()) {
      slice.arguments[key] = value.kind() == Value::Kind::kReal && value.number() < 1e18
                                 ? number_text(value.number())
                                 : value.text();
    }
    thread.latest = timeline_.slices.size();
    thread.open.push_back(thread.latest);
    timeline_.slices.push_back(std::move(slice));
  }

  Timeline timeline_;
  std::int64_t base_ = 0;
  std::map<std::int64_t, std::string> processes_;
  std::map<std::pair<std::int64_t, std::int64_t>, Thread> threads_;
  std::map<std::int64_t, std::vector<std::pair<std::int64_t, char>>> flows_;
};

}  // namespace

std::vector<Slice> Timeline::named(const std::string& name) const {
  std::vector<Slice> found;
  std::ranges::copy_if(slices, std::back_inserter(found),
                       [&](const Slice& slice) { return slice.name == name; });
  return found;
}

Timeline decode_perfetto(const fs::path& path) { return PerfettoDecoder().decode(read_file(path)); }

Timeline decode_chrome_json(const fs::path& path) {
  return JsonDecoder().decode(parse_json(read_file(path), path.string()));
}

Timeline export_and_decode(trace::EventTable& table, trace::ExportFormat format) {
  const TempDir folder;
  trace::export_trace(table, format, folder / "out");
  return (format == trace::ExportFormat::kPerfetto ? decode_perfetto : decode_chrome_json)(folder / "out");
}

std::string messages_of(const trace::EventTable& table) {
  return join(table.warnings(), "\n") + "\n" + join(table.notes, "\n");
}

}  // namespace paceline::testing
