#include "doors/cloudai/workloads/output.h"

#include <fmt/core.h>

#include <cmath>
#include <deque>

#include "base/documents/toml.h"
#include "base/text.h"
#include "logs/scan/pattern.h"
#include "logs/scan/text_blocks.h"

namespace paceline::cloudai {
namespace {

class Window {
 public:
  void add(const logs::Sample& sample) {
    ++count_;
    last_.emplace_back(sample.value, sample.warmup);
    if (last_.size() > kLastSteps) last_.pop_front();
  }

  std::vector<double> values() const {
    const bool keeps_all = count_ > 2 * kLastSteps || (!last_.empty() && last_.back().second);
    std::vector<double> kept;
    for (const auto& [value, is_warmup] : last_) {
      if (keeps_all || !is_warmup) kept.push_back(value);
    }
    return kept;
  }

 private:
  std::deque<std::pair<double, bool>> last_;
  std::size_t count_ = 0;
};

std::string pace_text(std::optional<double> milliseconds, std::optional<double> tflops) {
  std::vector<std::string> parts;
  if (milliseconds) parts.push_back(fmt::format("{:.1f} ms", *milliseconds));
  if (tflops) parts.push_back(fmt::format("{:.1f} TFLOP/s/GPU", *tflops));
  return join(parts, ", ");
}

}  // namespace

void for_each_line(const fs::path& path, const std::function<void(std::string_view)>& take) {
  if (!fs::is_regular_file(path)) return;
  ByteSource source(path);
  logs::TextBlocks blocks(source);
  std::string storage;
  while (const auto block = blocks.next()) {
    for (std::string_view text = block->text; !text.empty();) {
      const std::size_t end = std::min(text.find_first_of("\r\n"), text.size() - 1) + 1;
      take(trim(logs::matchable(text.substr(0, end), storage)));
      text.remove_prefix(end);
    }
  }
}

logs::LogReport read_log(const fs::path& path, std::function<void(const logs::Sample&)> on_sample) {
  if (!fs::is_regular_file(path)) return {};
  return logs::read_logs({{path}}, {.on_sample = std::move(on_sample)});
}

std::string csv_text(const Sheet& sheet, LineEnd end) {
  std::string text = csv_line(sheet.headings, end);
  for (const auto& row : sheet.rows) text += csv_line(row, end);
  return text;
}

LastSteps last_steps(const fs::path& log) {
  Window times;
  Window tflops;
  const logs::LogReport report = read_log(log, [&](const logs::Sample& sample) {
    if (sample.step && sample.metric == "step_time_ms") times.add(sample);
    if (sample.step && sample.metric == "tflops_per_gpu") tflops.add(sample);
  });
  LastSteps last{times.values(), tflops.values()};
  if (last.times_ms.empty()) return last;
  const auto steady = [&](const char* name) {
    const auto found = report.metrics.find(name);
    return found == report.metrics.end() ? std::nullopt : std::optional(found->second);
  };
  last.summary =
      fmt::format("last {}: {}; steady state: {}", count_of(std::ssize(last.times_ms), "step"),
                  pace_text(mean_of(last.times_ms),
                            last.tflops.empty() ? std::nullopt : std::optional(mean_of(last.tflops))),
                  pace_text(steady("step_time_ms"), steady("tflops_per_gpu")));
  return last;
}

std::vector<std::string> five_figures(const std::vector<double>& values) {
  const stats::Summary summary = stats::summarize(values);
  const auto count = static_cast<double>(summary.count);
  return {real_text(summary.mean), real_text(summary.median), real_text(summary.min), real_text(summary.max),
          real_text(summary.deviation.value_or(0) * std::sqrt((count - 1) / count))};
}

double mean_of(const std::vector<double>& values) { return stats::summarize(values).mean; }

}  // namespace paceline::cloudai
