#include "trace/readers/kineto/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "base/errors.h"
#include "base/field.h"
#include "base/json.h"
#include "base/text.h"
#include "trace/analysis/gpu_shares.h"
#include "trace/readers/kineto/splitter.h"

namespace paceline::trace::kineto {
namespace {

/// Where an event ran, and the category of its span.
struct Placement {
  bool on_gpu = false;
  /// It keeps its stream busy, as an annotation does not.
  bool is_work = false;
  std::string_view category;
};

/// The capitalised categories are those of 2021 and 2022.
Placement placement_of(const Event& event) {
  const std::string_view category = event.category;
  if (category == "kernel" || category == "Kernel") {
    return {true, true, is_communication_kernel(event.name) ? kCommunicationCategory : kComputeCategory};
  }
  if (category == "gpu_memcpy" || category == "gpu_memset" || category == "Memcpy" || category == "Memset") {
    return {true, true, kCopyCategory};
  }
  if (category == "Trace") return {.category = kRecordingCategory};
  return {.on_gpu = category == "gpu_user_annotation" || category == "cuda_sync", .category = category};
}

/// The 7 of "7" or "stream 7".
std::optional<int> final_number(std::string_view text) {
  const auto number = parse_integer(text.substr(text.rfind(' ') + 1));
  if (!number || *number < 0 || *number > std::numeric_limits<int>::max()) return std::nullopt;
  return static_cast<int>(*number);
}

/// Kineto spreads lists over indented lines.
std::string on_one_line(std::string_view json) {
  std::string line;
  for (const std::string_view part : split(json, '\n')) line += trim(part);
  return line;
}

class ProfileReader {
 public:
  ProfileReader(const ReadOptions& options, EventTable& table) : options_(options), table_(table) {}

  Profile read(ByteSource& source) {
    profile_.file = source.name();
    const SplitResult split =
        split_trace(source, {.event = [&](std::string_view json) { take_event(json); },
                             .member = [&](std::string_view json) { take_member(json); }});
    if (const std::int64_t count = split.broken_events + damaged_events_; count > 0) {
      table_.warn(fmt::format("{}: left out {}", profile_.file, count_of(count, "damaged event")));
    }
    if (!split.stopped.empty()) {
      profile_.cut_short = true;
      table_.warn(fmt::format("{} was read only in part: {}", profile_.file, split.stopped));
    }
    name_threads();
    clip_overlong_work();
    profile_.found = finder_.finish(profile_.tracks, table_);
    return std::move(profile_);
  }

 private:
  void take_member(std::string_view json) {
    const auto is = [&](std::string_view key) { return json.starts_with(fmt::format("\"{}\"", key)); };
    if (!is("distributedInfo") && !is("baseTimeNanoseconds") && !is("host_name")) return;
    try {
      const Value member = parse_json(fmt::format("{{{}}}", json), profile_.file, RepeatedKeys::kKeepLast);
      const Field root(member, profile_.file);
      if (const auto host = root.find("host_name")) profile_.host = host->text();
      if (const auto base = root.find("baseTimeNanoseconds"))
        profile_.base_time = base->integer(0, kLatestTime);
      if (const auto info = root.find("distributedInfo")) take_distributed_info(*info);
    } catch (const InputError& error) {
      table_.warn(error.what());
    }
  }

  void take_distributed_info(const Field& info) {
    if (const auto rank = info.find("rank")) profile_.rank = rank->small_integer(0, kMaxRanks - 1);
    if (const auto size = info.find("world_size")) profile_.world_size = size->small_integer(0, kMaxRanks);
    for (const Value& config : info.value()["pg_config"].items()) {
      Group group{.name = config["pg_name"].is_null() ? "" : config["pg_name"].text(),
                  .description = config["pg_desc"].is_string() ? config["pg_desc"].text() : "",
                  .members = ranks_in(config["ranks"])};
      group.size = static_cast<int>(std::clamp<std::int64_t>(config["pg_size"].integer(), 0, kMaxRanks));
      if (group.size == 0) group.size = static_cast<int>(group.members.size());
      if (std::ssize(group.members) != group.size) group.members.clear();
      profile_.configured_groups.push_back(std::move(group));
    }
  }

  void take_event(std::string_view json) {
    const Event* event = parser_.parse(json);
    if (event == nullptr || event->phase.empty()) {
      ++damaged_events_;
    } else if (event->phase == "M" && event->name == "thread_name") {
      thread_names_[track_key(*event)] = trim(event->text("name"));
    } else if (event->phase == "X") {
      const bool sound = event->time && event->duration && *event->duration <= kLatestTime - *event->time;
      if (sound)
        take_span(*event);
      else
        ++damaged_events_;
    } else if ((event->phase == "i" || event->phase == "I") && event->time && options_.timeline) {
      add_span(*event, event->category, *event->time, profile_.tracks[track_of(*event, false)]);
    }
  }

  void take_span(const Event& event) {
    const Placement placement = placement_of(event);
    const Nanoseconds end = *event.time + *event.duration;
    profile_.begin = profile_.end == 0 ? *event.time : std::min(profile_.begin, *event.time);
    profile_.end = std::max(profile_.end, end);

    const std::size_t track = track_of(event, placement.on_gpu);
    const SpanPlace place{track, profile_.tracks[track].spans.size()};
    if (options_.timeline || placement.is_work || placement.category == kRecordingCategory ||
        CollectiveFinder::needs_span(event)) {
      add_span(event, placement.category, end, profile_.tracks[track]);
    }
    if (placement.is_work) work_[track].push_back(place.span);
    if (placement.is_work && placement.category == kCommunicationCategory) finder_.add_kernel(event, place);
    if (placement.on_gpu) return;
    finder_.add_host_event(event, place);
    if (profile_.pid == 0 && event.category == "cpu_op")
      profile_.pid = final_number(event.process).value_or(0);
  }

  static std::string track_key(const Event& event) {
    return fmt::format("{}/{}", event.process, event.thread);
  }

  std::size_t track_of(const Event& event, bool on_gpu) {
    // In a container a process id may be as small as a GPU's number.
    const auto [place, added] = track_places_[on_gpu].try_emplace(track_key(event), profile_.tracks.size());
    if (!added) return place->second;
    const std::optional<int> id = final_number(event.thread);
    Track track{.id = id.value_or(0)};
    if (on_gpu) {
      const auto device = event.integer("device");
      track.kind = TrackKind::kStream;
      track.device = final_number(device ? std::to_string(*device) : std::string(event.process)).value_or(-1);
      track.name = fmt::format("GPU {} stream {}", track.device, track.id);
    } else {
      track.name = id                     ? fmt::format("thread {}", *id)
                   : event.thread.empty() ? "marks"
                                          : std::string(event.thread);
    }
    profile_.tracks.push_back(std::move(track));
    return place->second;
  }

  void add_span(const Event& event, std::string_view category, Nanoseconds end, Track& track) {
    Names& names = table_.names;
    type_.name = names.intern(event.name);
    type_.category = names.intern(category);
    type_.keys.clear();
    values_.clear();
    if (options_.timeline) {
      for (const Argument& argument : event.arguments) {
        type_.keys.push_back({names.intern(argument.key), argument.type});
        values_.push_back(argument.type == ArgumentType::kText ? text_id(argument.text) : argument.bits);
      }
    }
    track.add(table_.span_type_id(type_), *event.time, end, values_);
  }

  NameId text_id(std::string_view text) {
    const bool spread = text.starts_with('[') && text.find_first_of("\r\n") != std::string_view::npos;
    return spread ? table_.names.intern(on_one_line(text)) : table_.names.intern(text);
  }

  void name_threads() {
    for (const auto& [key, place] : track_places_[false]) {
      const auto name = thread_names_.find(key);
      if (name != thread_names_.end() && !name->second.empty()) profile_.tracks[place].name = name->second;
    }
  }

  /// A stream runs one thing at a time, but some ROCm traces give a kernel a duration that runs past the
  /// next.
  void clip_overlong_work() {
    for (auto& [track, places] : work_) {
      std::vector<Span>& spans = profile_.tracks[track].spans;
      std::ranges::sort(places, {},
                        [&](std::size_t place) { return std::pair(spans[place].begin, spans[place].end); });
      for (std::size_t next = 1; next < places.size(); ++next) {
        Nanoseconds& end = spans[places[next - 1]].end;
        end = std::min(end, spans[places[next]].begin);
      }
    }
  }

  const ReadOptions& options_;
  EventTable& table_;
  Profile profile_;
  EventParser parser_;
  CollectiveFinder finder_;
  std::int64_t damaged_events_ = 0;
  /// For the host and for the GPUs.
  std::array<std::map<std::string, std::size_t>, 2> track_places_;
  std::map<std::string, std::string> thread_names_;
  /// By track, the places of kernels and copies.
  std::map<std::size_t, std::vector<std::size_t>> work_;
  /// Kept only to reuse their memory.
  SpanType type_;
  std::vector<std::int64_t> values_;
};

}  // namespace

Profile read_profile(ByteSource& source, const ReadOptions& options, EventTable& table) {
  return ProfileReader(options, table).read(source);
}

}  // namespace paceline::trace::kineto
