#include "experiment/settings/trace_settings.h"

#include <algorithm>
#include <vector>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "job/fields.h"

namespace paceline {
namespace {

constexpr std::int64_t kKibibyte = 1024;
constexpr std::int64_t kSmallestRing = 64 * kKibibyte;
constexpr std::int64_t kLargestRing = kKibibyte * kKibibyte * kKibibyte;

const EnumNames<NcclEvents> kNcclEvents = {"kernels", "proxy", "steps"};

std::optional<double> bytes_in_unit(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  double bytes = 1;
  for (const std::string prefix : {"k", "m", "g"}) {
    bytes *= kKibibyte;
    if (unit == prefix || unit == prefix + "b" || unit == prefix + "ib") return bytes;
  }
  return std::nullopt;
}

}  // namespace

std::int64_t parse_ring_size(std::string_view text) {
  const std::string lower = lowercase(trim(text));
  const std::size_t unit_start = std::min(lower.find_first_not_of("0123456789."), lower.size());
  const auto number = parse_number(lower.substr(0, unit_start));
  const auto unit = bytes_in_unit(trim(std::string_view(lower).substr(unit_start)));
  if (!number || !unit || *number * *unit < kSmallestRing || *number * *unit > kLargestRing)
    throw InputError("the ring size must be from 64KiB to 1GiB, such as 16MiB, not \"" + printable(text) +
                     "\"");
  return static_cast<std::int64_t>(*number * *unit);
}

std::set<NcclEvents> parse_nccl_events(std::string_view text) {
  const std::string list = lowercase(trim(text));
  if (list == "none") return {};
  if (list == "all") return {NcclEvents::kKernels, NcclEvents::kProxy, NcclEvents::kSteps};
  std::set<NcclEvents> events;
  for (const std::string_view word : split(list, ',')) {
    const auto kind = kNcclEvents.find(trim(word));
    if (!kind) {
      throw InputError("unknown kind of NCCL event \"" + printable(word) + "\"" +
                       did_you_mean(word, kNcclEvents.all()) + "; give all, none, or some of " +
                       join(kNcclEvents.all(), ", "));
    }
    events.insert(*kind);
  }
  return events;
}

std::optional<TraceSettings> read_trace_settings(const Field& field) {
  TraceSettings settings;
  if (!field.value().is_map()) return field.boolean() ? std::optional(settings) : std::nullopt;
  field.allow_only(
      {"full", "ring_size", "sample_hz", "tracer_frames", "nccl_events", "telemetry", "profile"});
  if (const auto full = field.find("full")) settings.full = full->boolean();
  if (const auto size = field.find("ring_size"))
    settings.ring_bytes = parse_at(*size, size->text(), parse_ring_size);
  if (const auto rate = field.find("sample_hz")) settings.sample_hz = rate->small_integer(0, kMaxSampleHz);
  if (const auto frames = field.find("tracer_frames")) settings.tracer_frames = frames->boolean();
  if (const auto events = field.find("nccl_events")) {
    const std::string list = events->value().is_list() ? join(events->texts(), ",") : events->text();
    settings.nccl_events = parse_at(*events, list.empty() ? "none" : list, parse_nccl_events);
  }
  if (const auto telemetry = field.find("telemetry")) settings.telemetry = telemetry->boolean();
  if (const auto profile = field.find("profile")) settings.profile = profile->boolean();
  return settings;
}

Value to_value(const TraceSettings& settings) {
  const TraceSettings usual;
  if (settings == usual) return true;
  Value map = Value::map();
  if (settings.full != usual.full) map.set("full", settings.full);
  if (settings.ring_bytes != usual.ring_bytes) map.set("ring_size", settings.ring_bytes);
  if (settings.sample_hz != usual.sample_hz) map.set("sample_hz", settings.sample_hz);
  if (settings.tracer_frames != usual.tracer_frames) map.set("tracer_frames", settings.tracer_frames);
  if (settings.nccl_events != usual.nccl_events) {
    const auto name = [](NcclEvents kind) { return kNcclEvents[kind]; };
    map.set("nccl_events", mapped(settings.nccl_events, name));
  }
  if (settings.telemetry != usual.telemetry) map.set("telemetry", settings.telemetry);
  if (settings.profile != usual.profile) map.set("profile", settings.profile);
  return map;
}

}  // namespace paceline
