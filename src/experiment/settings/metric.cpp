#include "experiment/settings/metric.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace paceline {
namespace {

constexpr Direction kHigher = Direction::kHigherIsBetter;
constexpr Direction kLower = Direction::kLowerIsBetter;

/// An Ending gives the unit and direction of the metrics whose names end in `words`. The first to fit counts.
struct Ending {
  std::string_view words;
  /// A '*' here stands for the word before the ending.
  std::string_view unit;
  Direction direction;
};

constexpr Ending kEndings[] = {
    {"errors_per_s", "errors/s", kLower},
    {"failures_per_s", "failures/s", kLower},
    {"per_s_per_gpu", "*/s/GPU", kHigher},
    {"per_gpu_per_s", "*/s/GPU", kHigher},
    {"mib_per_s", "MiB/s", kHigher},
    {"per_s", "*/s", kHigher},
    {"s_per_step", "s", kLower},
    {"s_per_iteration", "s", kLower},
    {"ms_per_step", "ms", kLower},
    {"ms_per_iteration", "ms", kLower},
    {"ms_per_token", "ms", kLower},
    {"tflops_per_gpu", "TFLOP/s/GPU", kHigher},
    {"tflops", "TFLOP/s", kHigher},
    {"gflops", "GFLOP/s", kHigher},
    // As in nccl-tests and OSU, these count bytes.
    {"gbps", "GB/s", kHigher},
    {"mbps", "MB/s", kHigher},
    {"iops", "IO/s", kHigher},
    {"qps", "queries/s", kHigher},
    {"fps", "frames/s", kHigher},
    {"mfu_percent", "%", kHigher},
    {"mfu", "", kHigher},
    {"throughput", "", kHigher},
    {"bandwidth", "", kHigher},
    {"speedup", "", kHigher},
    {"successful_requests", "requests", kHigher},
    // MLPerf logs a loss under this name for some benchmarks.
    {"eval_accuracy", "", Direction::kUnknown},
    {"accuracy", "", kHigher},
    {"ns", "ns", kLower},
    {"us", "us", kLower},
    {"ms", "ms", kLower},
    {"time_s", "s", kLower},
    {"latency_s", "s", kLower},
    {"duration_s", "s", kLower},
    {"wall_s", "s", kLower},
    {"save_s", "s", kLower},
    {"load_s", "s", kLower},
    {"time_to_train_s", "s", kLower},
    {"seconds", "s", kLower},
    {"latency", "", kLower},
    {"loss", "", kLower},
    {"perplexity", "", kLower},
    {"wrong", "values", kLower},
    {"failed_requests", "requests", kLower},
    {"memory_gib", "GiB", kLower},
    {"allocated_gib", "GiB", kLower},
    {"reserved_gib", "GiB", kLower},
    {"memory_percent", "%", kLower},
    {"percent", "%", Direction::kUnknown},
};

bool is_statistic(std::string_view word) {
  constexpr std::array kWords = {"mean", "median", "avg", "min", "max"};
  const bool percentile = word.starts_with('p') && parse_number(word.substr(1));
  return percentile || std::ranges::find(kWords, word) != kWords.end();
}

/// "Tokens/sec_p99" becomes "_tokens_per_s".
std::string canonical(std::string_view metric) {
  std::string spelt;
  for (const char c : lowercase(without_steady(metric))) {
    if (c == '/') {
      spelt += "_per_";
    } else {
      spelt += c == '-' || c == ' ' ? '_' : c;
    }
  }
  std::vector<std::string_view> words = split(spelt, '_');
  // "per_min" is a rate, not a minimum.
  if (words.size() > 1 && is_statistic(words.back()) && words[words.size() - 2] != "per") words.pop_back();
  std::string name;
  for (const std::string_view word : words) {
    const bool second = name.ends_with("_per") && (word == "sec" || word == "second");
    name += '_';
    name += second ? "s" : word;
  }
  return name;
}

const Ending* find_ending(std::string_view name) {
  for (const Ending& ending : kEndings) {
    if (!name.ends_with("_" + std::string(ending.words))) continue;
    // "tokens_per_ms" is not a time.
    const bool divisor = name.substr(0, name.size() - ending.words.size()).ends_with("_per_");
    return divisor ? nullptr : &ending;
  }
  return nullptr;
}

}  // namespace

std::string_view name_of(Direction direction) {
  constexpr std::array kNames = {"unknown", "higher", "lower"};
  return kNames.at(static_cast<std::size_t>(direction));
}

Direction direction_of(std::string_view metric) {
  const Ending* ending = find_ending(canonical(metric));
  return ending != nullptr ? ending->direction : Direction::kUnknown;
}

std::string unit_of(std::string_view metric) {
  const std::string name = canonical(metric);
  const Ending* ending = find_ending(name);
  if (ending == nullptr) return {};
  if (!ending->unit.starts_with('*')) return std::string(ending->unit);
  const std::string before = name.substr(0, name.size() - ending->words.size() - 1);
  return before.substr(before.rfind('_') + 1) + std::string(ending->unit.substr(1));
}

}  // namespace paceline
