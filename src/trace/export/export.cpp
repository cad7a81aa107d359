#include "trace/export/export.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <queue>
#include <set>

#include "base/errors.h"
#include "base/text.h"
#include "trace/export/views.h"
#include "trace/export/writer.h"

namespace paceline::trace {
namespace exporting {
namespace {

/// Perfetto drops what is nested much deeper.
constexpr std::size_t kDeepestNesting = 240;
constexpr Nanoseconds kNever = std::numeric_limits<Nanoseconds>::max();

Nanoseconds end_of(const Span& span) { return span.end == kNoTime ? kNever : span.end; }

/// By their beginning, and an outer span before those within it.
std::vector<const Span*> in_nesting_order(const Track& track) {
  std::vector<const Span*> order;
  order.reserve(track.spans.size());
  for (const Span& span : track.spans) order.push_back(&span);
  const auto before = [](const Span* left, const Span* right) {
    return left->begin != right->begin ? left->begin < right->begin : end_of(*left) > end_of(*right);
  };
  if (!std::ranges::is_sorted(order, before)) std::ranges::stable_sort(order, before);
  return order;
}

class Exporter {
 public:
  Exporter(const EventTable& table, Writer& writer)
      : table_(table), writer_(writer), flows_(find_flows(table)) {}

  Exported run() {
    for (const auto& [number, rank] : table_.ranks) {
      begin_process(number, fmt::format("rank {}{}", number, rank.host.empty() ? "" : " on " + rank.host));
      for (const Track& track : rank.tracks) spare_thread_ = std::max(spare_thread_, track.id + 1);
      for (const Track& track : rank.tracks) write_track(track, flows_.steps.at(number));
      write_counters(rank.counters);
    }
    int process = table_.world_size;
    for (const auto& [host, counters] : table_.host_counters) {
      begin_process(process++, "host " + host);
      write_counters(counters);
    }
    writer_.finish();
    exported_.flows = flows_.count;
    return exported_;
  }

 private:
  void begin_process(int process, const std::string& name) {
    process_ = process;
    threads_.clear();
    spare_thread_ = 1;
    writer_.add_process(process, name);
  }

  /// A track keeps its own number where that is free. Viewers take thread 0 for the process itself.
  Lane add_lane(const Track& track) {
    const bool own_number = track.id > 0 && threads_.insert(track.id).second;
    const Lane lane{process_, own_number ? track.id : spare_thread_++, ++serial_};
    writer_.add_lane(lane, track.name);
    return lane;
  }

  /// What cannot nest on the track's first lane goes to others of the same name, which Perfetto shows as one.
  void write_track(const Track& track, const std::vector<FlowStep>& steps) {
    if (track.spans.empty()) return;
    const Lane first = add_lane(track);
    std::vector<const Span*> nested;
    const auto end_until = [&](Nanoseconds time) {
      for (; !nested.empty() && end_of(*nested.back()) <= time; nested.pop_back())
        writer_.end(first, *nested.back());
    };
    std::vector<Lane> others;
    using FreeFrom = std::pair<Nanoseconds, std::size_t>;
    std::priority_queue<FreeFrom, std::vector<FreeFrom>, std::greater<>> other_ends;

    for (const Span* span : in_nesting_order(track)) {
      const FlowStep step = span->operation < steps.size() ? steps[span->operation] : FlowStep();
      const std::int64_t* values = track.values.data() + span->first_value;
      ++exported_.spans;
      if (span->end == kNoTime) ++exported_.open_spans;
      end_until(span->begin);
      if (nested.empty() || (end_of(*span) <= end_of(*nested.back()) && nested.size() < kDeepestNesting)) {
        writer_.begin(first, *span, values, step);
        if (span->end != span->begin) nested.push_back(span);
        continue;
      }
      std::size_t lane = others.size();
      if (other_ends.empty() || other_ends.top().first > span->begin) {
        others.push_back(add_lane(track));
      } else {
        lane = other_ends.top().second;
        other_ends.pop();
      }
      other_ends.emplace(end_of(*span), lane);
      writer_.begin(others[lane], *span, values, step);
      if (span->end > span->begin) writer_.end(others[lane], *span);
    }
    end_until(kNever - 1);
  }

  void write_counters(const std::deque<Counter>& counters) {
    for (const Counter& counter : counters) {
      if (counter.samples.empty()) continue;
      writer_.add_counter({.process = process_, .serial = ++serial_}, counter);
      ++exported_.counters;
    }
  }

  const EventTable& table_;
  Writer& writer_;
  Flows flows_;
  Exported exported_;
  int process_ = 0;
  std::set<std::int64_t> threads_;
  /// Above the number of every track of the process.
  std::int64_t spare_thread_ = 1;
  std::uint64_t serial_ = 0;
};

}  // namespace
}  // namespace exporting

ExportFormat export_format_of(const fs::path& output) {
  const std::string extension = lowercase(output.extension().string());
  if (extension == ".json") return ExportFormat::kChromeJson;
  if (extension == ".pftrace" || extension == ".perfetto-trace") return ExportFormat::kPerfetto;
  throw InputError(output.string() + ": the name must end in .pftrace (Perfetto) or .json (Chrome JSON)");
}

Exported export_trace(EventTable& table, ExportFormat format, const fs::path& path) {
  using namespace exporting;
  Output output(path);
  add_views(table);
  const auto writer =
      format == ExportFormat::kPerfetto ? perfetto_writer(table, output) : chrome_json_writer(table, output);
  Exported exported = Exporter(table, *writer).run();
  exported.bytes = output.finish();
  return exported;
}

}  // namespace paceline::trace
