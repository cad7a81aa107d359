// Makes the tables of madengine's tools from a trial's output and telemetry, and joins the nodes' logs.
#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "doors/madengine/outcome/model_report.h"
#include "job/job.h"
#include "logs/scan/pattern.h"
#include "logs/scan/text_blocks.h"
#include "trace/readers/telemetry/file_format.h"

namespace paceline::madengine {
namespace {

using logs::Pattern;

/// Gives the first group of the pattern's match in `line`.
std::optional<std::string> matched(const Pattern& pattern, std::string_view line) {
  std::string storage;
  auto match = pattern.find(logs::matchable(trim(line), storage));
  return match ? std::optional(match->groups[""]) : std::nullopt;
}

/// Appends to `joined` those lines of a file that `keeps` accepts.
template <typename Keeps>
void copy_lines(const fs::path& path, std::ostream& joined, Keeps keeps) {
  if (!fs::exists(path)) return;
  ByteSource source(path);
  logs::TextBlocks blocks(source);
  while (const auto block = blocks.next()) {
    for (std::string_view rest = block->text; !rest.empty();) {
      const std::string_view line = rest.substr(0, std::min(rest.find_first_of("\r\n"), rest.size() - 1) + 1);
      rest.remove_prefix(line.size());
      if (!keeps(line)) continue;
      const bool is_whole = line.ends_with('\n') || line.ends_with('\r');
      joined << line.substr(0, line.size() - (is_whole ? 0 : std::min(block->overlap, line.size())))
             << (is_whole || block->overlap > 0 ? "" : "\n");
    }
  }
}

/// Samples holds readings by their time, and then by GPU.
using Samples = std::map<std::int64_t, std::map<std::int64_t, double>>;

Samples read_samples(const fs::path& folder, const std::string& host, const Value& sampler) {
  const bool is_power = sampler["is_power"].boolean();
  const Value::List& devices = sampler["devices"].items();
  Samples samples;
  for (const fs::path& file : folder_entries(folder)) {
    if (file.extension() != trace::telemetry::kFileExtension) continue;
    std::ifstream stream(file);
    // A sampler that was killed may leave a cut line.
    for (std::string line; std::getline(stream, line) && line.ends_with('}');) {
      const Value sample = parse_json(line, file);
      if (!host.empty() && sample.find("paceline") != nullptr && sample["host"] != host) break;
      const Value& reading = sample[is_power ? "power_watts" : "memory_bytes"];
      const bool is_wanted = devices.empty() || std::ranges::count(devices, Value(sample["gpu"].text())) > 0;
      if (sample["gpu"].is_number() && reading.is_number() && is_wanted)
        samples[sample["time_ns"].integer()][sample["gpu"].integer()] = reading.number();
    }
  }
  return samples;
}

std::string samples_table(const Samples& samples, bool is_power, std::optional<double> gpu_bytes) {
  constexpr std::int64_t kBillion = 1'000'000'000;
  std::set<std::int64_t> gpus;
  for (const auto& round : samples) {
    for (const auto& reading : round.second) gpus.insert(reading.first);
  }
  const char* heading = is_power ? "Power(Watt)" : gpu_bytes ? "vram(%)" : "vram(MiB)";
  const double unit = is_power ? 1 : gpu_bytes ? *gpu_bytes / 100 : static_cast<double>(kMebibyte);
  std::vector<std::string> cells = {"time"};
  for (const std::int64_t gpu : gpus) cells.push_back(fmt::format("{} GPU{}", heading, gpu));
  std::string text = csv_line(cells);
  for (const auto& [time, readings] : samples) {
    const std::int64_t seconds = time / kBillion;
    cells = {format_utc(static_cast<double>(seconds), "%Y-%m-%d %H:%M:%S") +
             fmt::format(".{:06}", time % kBillion / 1000)};
    for (const std::int64_t gpu : gpus)
      cells.push_back(readings.contains(gpu) ? fmt::format("{:.2f}", readings.at(gpu) / unit) : "");
    text += csv_line(cells);
  }
  return text;
}

void write_node_file(const fs::path& trial_folder, int node, const fs::path& name, const std::string& text) {
  const fs::path folder = trial_folder / node_folder_name(node) / "files";
  make_directories(folder);
  write_file_atomically(folder / name.filename(), text);
}

}  // namespace

std::optional<int> join_node_log(const EndedModel& model, const NodeRecord& node, const fs::path& log) {
  static const Pattern gpu_count(R"(local_gpus:\s*(\d+))");
  const std::vector<Check>& errors = model.job().pass.forbid;
  const Pattern error(errors.empty() ? "^$" : errors[0].any[0].line);
  std::map<std::string, Pattern> formats;
  for (const std::string& tool : model.record.tools) {
    for (const auto& [library, pattern] : built_in("tools.yaml")["calls"][tool].entries())
      formats.try_emplace(library, pattern.text());
  }
  std::optional<int> gpus;
  std::map<std::pair<std::string, std::string>, std::int64_t> calls;
  const auto keeps = [&](std::string_view line) {
    if (!gpus) gpus = whole_number(matched(gpu_count, line));
    return std::ranges::none_of(formats, [&](const auto& format) {
      const auto call = matched(format.second, line);
      return call && matched(error, line).value_or("").empty() && ++calls[{format.first, *call}] > 0;
    });
  };
  std::ofstream joined(log);
  for (const ProcessRecord& process : node.processes) {
    for (const char* suffix : {".out", ".err"})
      copy_lines(model.folder / (process.output + suffix), joined, keeps);
  }
  if (formats.empty()) return gpus;
  const Value& columns = model.record.columns;
  const std::string date = format_utc(unix_seconds(), "%Y-%m-%d %H:%M:%S");
  std::string text = csv_line({"jobid", "created_date", "model", "library", "config", "calls"});
  for (const auto& [call, count] : calls) {
    text += csv_line({columns["build_number"].text(), date, columns["model"].text(), call.first, call.second,
                      std::to_string(count)});
  }
  write_node_file(model.folder, node.node, model.record.library_trace_file, text);
  return gpus;
}

void write_sampler_tables(const ModelRecord& record, const fs::path& trial_folder, const NodeRecord& node,
                          bool has_peers, std::vector<std::string>& notes) {
  const auto gpu_bytes = parse_number(join(noted_facts(trial_folder, node.node, "gpu_memory_bytes"), " "));
  for (const Value& sampler : record.samplers.items()) {
    const std::string file = sampler["file"].text();
    const Samples samples = read_samples(trial_folder / kTraceFolder, has_peers ? node.host : "", sampler);
    if (samples.empty())
      notes.push_back(file + " has no rows, since no GPU of " + node.host + " could be read");
    write_node_file(trial_folder, node.node, file,
                    samples_table(samples, sampler["is_power"].boolean(), gpu_bytes));
  }
}

}  // namespace paceline::madengine
