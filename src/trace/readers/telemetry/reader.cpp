#include "trace/readers/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <set>

#include "base/documents/byte_source.h"
#include "base/errors.h"
#include "base/field.h"
#include "base/json.h"
#include "base/text.h"
#include "trace/readers/telemetry/file_format.h"

namespace paceline::trace {
namespace telemetry {
namespace {

constexpr std::size_t kLongestLine = std::size_t{64} * 1024;

/// A last line without its end is one that is being written, or was when the sampler was killed. The middle
/// of an overlong line is lost.
void for_each_whole_line(const fs::path& path, const std::function<void(std::string_view)>& take) {
  ByteSource source(path);
  std::string chunk(kLongestLine, '\0');
  std::string pending;
  while (const std::size_t count = source.read(chunk.data(), chunk.size())) {
    pending.resize(std::min(pending.size(), kLongestLine));
    pending.append(chunk, 0, count);
    const std::vector<std::string_view> lines = split(pending, '\n');
    std::for_each(lines.begin(), lines.end() - 1, take);
    pending = std::string(lines.back());
  }
}

/// TelemetryReader adds the samplers' files to the table's counters.
class TelemetryReader {
 public:
  TelemetryReader(const ReadOptions& options, EventTable& table) : options_(options), table_(table) {
    for (const auto& [number, rank] : table.ranks) ranks_by_process_[{rank.host, rank.pid}].push_back(number);
  }

  void read(const fs::path& path) {
    std::optional<std::string> host;
    std::int64_t damaged = 0;
    for_each_whole_line(path, [&](std::string_view line) {
      if (!host) {
        const Value header = parse_json(line, path.string());
        const Field root(header, path.string());
        root.check_format(kFormat);
        host = root.at("host").text();
      } else if (!trim(line).empty() && (options_.timeline || line.starts_with("{\"warning\""))) {
        try {
          take_line(parse_json(line, ""), *host);
        } catch (const InputError&) {
          ++damaged;
        }
      }
    });
    if (damaged > 0)
      table_.warn(fmt::format("{}: left out {}", path.string(), count_of(damaged, "damaged line")));
  }

  void finish() {
    for (const auto& [key, counter] : counters_)
      std::ranges::stable_sort(counter->samples, {}, &CounterSample::time);
    for (const auto& [message, hosts] : hosts_by_warning_) {
      const std::string others =
          hosts.size() > 1 ? " and " + count_of(std::ssize(hosts) - 1, "other host") : "";
      table_.warn(fmt::format("telemetry on {}{}: {}", *hosts.begin(), others, message));
    }
  }

 private:
  void take_line(const Value& line, const std::string& host) {
    const Field fields(line, "");
    if (const auto warning = fields.find("warning")) {
      hosts_by_warning_[warning->text()].insert(host);
    } else if (const auto gpu = fields.find("gpu")) {
      // The library tells two vendors' GPUs on one host apart.
      const int number = gpu->small_integer();
      const std::string library = fields.at("library").text();
      for (const Metric& metric : kGpuMetrics) {
        add_sample(fields, metric, fmt::format("GPU {} {} ({})", number, metric.name, library),
                   table_.host_counters[host]);
      }
    } else if (Rank* rank = rank_of(fields)) {
      for (const Metric& metric : {kRankCpu, kRankMemory})
        add_sample(fields, metric, std::string(metric.name), rank->counters);
    }
  }

  /// Null for a traced process that was no rank. Containers on one host may give their processes the same id.
  Rank* rank_of(const Field& fields) {
    const auto found = ranks_by_process_.find({fields.at("host").text(), fields.at("pid").small_integer()});
    if (found == ranks_by_process_.end()) return nullptr;
    const std::vector<int>& numbers = found->second;
    const auto stated = fields.find("rank");
    const bool among = stated && std::ranges::count(numbers, stated->small_integer()) > 0;
    return &table_.rank(among ? stated->small_integer() : numbers.front());
  }

  void add_sample(const Field& fields, const Metric& metric, const std::string& name,
                  std::deque<Counter>& owner) {
    const auto value = fields.find(metric.key);
    if (!value) return;
    const CounterSample sample{fields.at("time_ns").integer(0, kLatestTime), value->number()};
    Counter*& counter = counters_[{&owner, name}];
    if (counter == nullptr)
      counter = &owner.emplace_back(Counter{.name = name, .unit = std::string(metric.unit)});
    counter->samples.push_back(sample);
  }

  const ReadOptions& options_;
  EventTable& table_;
  std::map<std::pair<std::string, int>, std::vector<int>> ranks_by_process_;
  std::map<std::pair<const std::deque<Counter>*, std::string>, Counter*> counters_;
  std::map<std::string, std::set<std::string>> hosts_by_warning_;
};

}  // namespace
}  // namespace telemetry

bool is_telemetry_file(const Candidate& file) { return file.head.starts_with(telemetry::kFileStart); }

void read_telemetry(const std::vector<fs::path>& files, const ReadOptions& options, EventTable& table) {
  telemetry::TelemetryReader reader(options, table);
  for (const fs::path& file : files) {
    try {
      reader.read(file);
    } catch (const std::runtime_error& error) {
      table.warn(error.what());
    }
  }
  reader.finish();
}

}  // namespace paceline::trace
