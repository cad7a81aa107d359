#include "trace/export/export.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <map>
#include <queue>
#include <set>
#include <tuple>
#include <vector>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "trace/analysis/diagnosis/wording.h"
#include "trace/analysis/matching.h"
#include "trace/export/writer.h"

namespace paceline::trace {
namespace exporting {
namespace {

/// Flows holds the arrows that join the ranks' spans.
struct Flows {
  std::uint32_t count = 0;
  /// By rank, then as the rank's `operations`.
  std::map<int, std::vector<FlowStep>> steps;
};

/// When the span that stands for each operation begins, or kNoTime where none does.
std::vector<Nanoseconds> span_begins(const Rank& rank) {
  std::vector<Nanoseconds> begins(rank.operations.size(), kNoTime);
  for (const Track& track : rank.tracks) {
    for (const Span& span : track.spans) {
      if (span.operation < begins.size()) begins[span.operation] = span.begin;
    }
  }
  return begins;
}

/// Joins the spans of each collective, and each send with its receive.
Flows find_flows(const EventTable& table) {
  Flows flows;
  std::map<int, std::vector<Nanoseconds>> begins;
  for (const auto& [number, rank] : table.ranks) {
    flows.steps[number].resize(rank.operations.size());
    begins[number] = span_begins(rank);
  }
  std::vector<std::tuple<Nanoseconds, int, std::uint32_t>> stops;
  const auto join = [&](Exchange exchange) {
    // Messages with different tags may overtake each other.
    const auto [one, other] = std::pair(exchange.front().operation->tag, exchange.back().operation->tag);
    if (one != other && one != kNoTag && other != kNoTag) return;
    stops.clear();
    for (const Part& part : exchange) {
      const Nanoseconds begin = begins[part.rank][part.index];
      if (begin != kNoTime) stops.emplace_back(begin, part.rank, part.index);
    }
    if (stops.size() < 2) return;
    std::ranges::sort(stops);
    ++flows.count;
    for (std::size_t place = 0; place < stops.size(); ++place) {
      using enum FlowStep::Place;
      const auto [begin, rank, index] = stops[place];
      flows.steps[rank][index] = {flows.count, place == 0                  ? kFirst
                                               : place + 1 == stops.size() ? kLast
                                                                           : kBetween};
    }
  };
  const Matching matching(table);
  for (const Series& series : matching.series()) matching.for_each(series, join);
  return flows;
}

/// Perfetto drops what is nested much deeper.
constexpr std::size_t kDeepestNesting = 240;
constexpr Nanoseconds kNever = std::numeric_limits<Nanoseconds>::max();

Nanoseconds end_of(const Span& span) { return span.end == kNoTime ? kNever : span.end; }

/// By their beginning, and an outer span before those within it.
std::vector<const Span*> in_nesting_order(const Track& track) {
  std::vector<const Span*> order = mapped(track.spans, [](const Span& span) { return &span; });
  const auto before = [](const Span* left, const Span* right) {
    return left->begin != right->begin ? left->begin < right->begin : end_of(*left) > end_of(*right);
  };
  if (!std::ranges::is_sorted(order, before)) std::ranges::stable_sort(order, before);
  return order;
}

/// Exporter lays the table's spans out on lanes, and hands them to a writer.
class Exporter {
 public:
  Exporter(const EventTable& table, Writer& writer)
      : table_(table), writer_(writer), flows_(find_flows(table)) {}

  Exported run() {
    for (const auto& [number, rank] : table_.ranks) {
      begin_process(number, rank_text(table_, number));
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
    using FreeFrom = std::pair<Nanoseconds, Lane>;
    std::priority_queue<FreeFrom, std::vector<FreeFrom>, std::greater<>> others;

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
      // The span takes the lane that has been free longest, which is a new one when all are busy.
      if (others.empty() || others.top().first > span->begin) others.emplace(span->begin, add_lane(track));
      const Lane lane = others.top().second;
      others.pop();
      others.emplace(end_of(*span), lane);
      writer_.begin(lane, *span, values, step);
      if (span->end > span->begin) writer_.end(lane, *span);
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

Output::Output(fs::path path) : path_(std::move(path)) {
  std::error_code ignored;
  if (fs::is_directory(path_, ignored)) throw InputError(path_.string() + " is a folder, not a file");
  if (!fs::is_other(path_, ignored)) draft_ = path_.string() + ".draft-" + std::to_string(getpid());
  file_ = Descriptor(
      open((draft_.empty() ? path_ : draft_).c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file_.is_open()) throw RunError(with_errno("cannot write " + path_.string()));
}

Output::~Output() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void Output::flush() {
  write_all(file_.get(), buffer_, path_.string());
  written_ += buffer_.size();
  buffer_.clear();
}

std::uint64_t Output::finish() {
  flush();
  if (!draft_.empty() && rename(draft_.c_str(), path_.c_str()) != 0) {
    throw RunError(with_errno("cannot write " + path_.string()));
  }
  draft_.clear();
  return written_;
}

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
