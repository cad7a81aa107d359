#include "doors/madengine/outcome/run_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

#include "base/text.h"
#include "base/unicode.h"
#include "logs/scan/pattern.h"

namespace paceline::madengine {
namespace {

using logs::Pattern;

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool has_any(std::string_view text, std::string_view parts) {
  return std::ranges::any_of(split(parts, ' '), [&](std::string_view part) { return has(text, part); });
}

/// `cue` spares most lines the expression.
std::optional<Pattern::Match> match(const Pattern& pattern, std::string_view cue, std::string_view line) {
  std::string storage;
  return has(line, cue) ? pattern.find(logs::matchable(line, storage)) : std::nullopt;
}

std::optional<Figure> figure(const std::string& text, const std::string& metric) {
  const std::string plain = text.starts_with('+') ? text.substr(1) : text;
  const auto value = parse_number(plain);
  if (!value || !std::isfinite(*value)) return std::nullopt;
  return Figure{plain, *value, metric};
}

void read_figures(std::string_view line, NodeLog& log) {
  static const Pattern performance(
      R"(performance:\s+(?P<value>[+\-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+\-]?[0-9]+)?))"
      R"((?:,?\s*/[a-zA-Z]+\s*,?|,)?\s+(?P<metric>[^\s,]+))");
  static const Pattern trainer(R"(train_samples_per_second['"\s:=]+([0-9][0-9.eE+-]*))");
  static const Pattern node_id(R"(node_id:\s*(\d+))");
  static const Pattern local_gpus(R"(local_gpus:\s*(\d+))");
  if (auto found = log.performance ? std::nullopt : match(performance, "performance:", line))
    log.performance = figure(found->groups["value"], found->groups["metric"]);
  if (auto found = log.trainers_speed ? std::nullopt : match(trainer, "train_samples_per_second", line))
    log.trainers_speed = figure(found->groups[""], "samples_per_second");
  if (auto found = log.node_id ? std::nullopt : match(node_id, "node_id:", line))
    log.node_id = whole_number(found->groups[""]);
  if (auto found = log.local_gpus ? std::nullopt : match(local_gpus, "local_gpus:", line))
    log.local_gpus = whole_number(found->groups[""]);
}

struct CallFormat {
  const char* tool;
  const char* library;
  const char* cue;
  Pattern pattern;
};

const std::array<CallFormat, 5>& call_formats() {
  static const std::array<CallFormat, 5> formats = {{
      {"rocblas_trace", "rocblas", "rocblas-bench ", Pattern(R"((./rocblas-bench .*)$)")},
      {"rocblas_trace", "rocblas_function", "rocblas_function: ", Pattern(R"(^(.*rocblas_function: .*)$)")},
      {"miopen_trace", "miopen", "MIOpenDriver ",
       Pattern(R"(MIOpen\(HIP\): Command \[.*\] (./bin/MIOpenDriver .*)$)")},
      {"tensile_trace", "tensile", "Running kernel: ", Pattern(R"(^Running kernel: (.*)$)")},
      {"hipblaslt_trace", "hipblaslt", "hipblaslt-bench ", Pattern(R"((hipblaslt-bench .*)$)")},
  }};
  return formats;
}

enum class Method { kSum, kMean, kMost };

Method method_for(const std::string& metric) {
  const std::string name = lowercase(metric);
  if (has_any(name,
              "throughput samples_per_second tokens_per_second images_per_second requests_per_second qps "
              "bandwidth ops_per_second samples/sec tokens/sec _per_sec")) {
    return Method::kSum;
  }
  if (has_any(name, "latency time duration seconds ttft tpot accuracy precision recall f1 loss") ||
      name == "ms" || name.ends_with("_ms")) {
    return Method::kMean;
  }
  return has_any(name, "memory bytes ram gb mb") ? Method::kMost : Method::kSum;
}

}  // namespace

LogScanner::LogScanner(const Value& card, const Value& context, const std::vector<std::string>& tools)
    : errors_{"OutOfMemoryError",
              "HIP out of memory",
              "CUDA out of memory",
              "RuntimeError:",
              "AssertionError:",
              "ValueError:",
              "SystemExit",
              "failed (exitcode:",
              "Traceback (most recent call last)",
              "FAILED",
              "Exception:",
              "ImportError:",
              "ModuleNotFoundError:"},
      exempt_{"Failed to establish connection to the metrics exporter agent",
              "RpcError: Running out of retries to initialize the metrics agent",
              "Metrics will not be exported",
              "FutureWarning",
              "Opened result file:",
              "SQLite3 generation ::",
              "rocpd_op:",
              "rpd_tracer:",
              "[rocprofv3]"},
      tools_(tools) {
  for (const Value* source : {&card, &context}) {
    if ((*source)["log_error_patterns"].is_list()) errors_ = listed((*source)["log_error_patterns"]);
    std::ranges::copy(listed((*source)["log_error_benign_patterns"]), std::back_inserter(exempt_));
  }
  if (!is_on(context["log_error_pattern_scan"], is_on(card["log_error_pattern_scan"], true))) errors_.clear();
  std::erase(errors_, "");
  std::erase(exempt_, "");
  counts_calls_ = std::ranges::any_of(
      call_formats(), [&](const CallFormat& format) { return std::ranges::count(tools, format.tool) > 0; });
}

bool LogScanner::read(std::string_view line, NodeLog& log) {
  if (counts_calls_ && !shows_an_error(line) && count_call(line)) return false;
  read_figures(line, log);
  if (log.error_line.empty() && shows_an_error(line))
    log.error_line = printable(shortened(valid_utf8(trim(line)), 300));
  return true;
}

bool LogScanner::count_call(std::string_view line) {
  for (const CallFormat& format : call_formats()) {
    auto found = match(format.pattern, format.cue, trim(line));
    if (!found || std::ranges::count(tools_, format.tool) == 0) continue;
    ++calls_[{format.library, found->groups[""]}];
    return true;
  }
  return false;
}

bool LogScanner::shows_an_error(std::string_view line) const {
  static const Pattern profilers(
      R"(^(?:[EW][0-9]{8}.*generateRocpd|W[0-9]{8}.*simple_timer|E[0-9]{8}.*tool)\.cpp)");
  const auto is_hit = [&](const std::string& pattern) {
    const std::size_t at = line.find(pattern);
    return at != std::string_view::npos && !has(line.substr(0, at), "grep -q") &&
           !has(line.substr(0, at), "Found error pattern");
  };
  return std::ranges::any_of(errors_, is_hit) &&
         std::ranges::none_of(exempt_, [&](const std::string& part) { return has(line, part); }) &&
         !match(profilers, ".cpp", line);
}

std::optional<Figure> combined_figure(const std::vector<NodeLog>& nodes, Reporting reporting,
                                      Warnings& notes) {
  // Each node times the same steps with its own clock.
  constexpr double kSameWithin = 0.005;
  const bool has_line =
      std::ranges::any_of(nodes, [](const NodeLog& node) { return node.performance.has_value(); });
  std::optional<Figure> first;
  std::vector<double> values;
  std::set<int> ids;
  for (const NodeLog& node : nodes) {
    const std::optional<Figure>& own = has_line ? node.performance : node.trainers_speed;
    if (!own || (node.node_id && !ids.insert(*node.node_id).second)) continue;
    if (!first) first = own;
    if (own->metric == first->metric) {
      values.push_back(own->value);
    } else {
      notes.push_back("a node reports " + printable(own->metric) + ", which is left out of " +
                      printable(first->metric));
    }
  }
  if (!first || nodes.size() == 1) return first;
  const auto [least, most] = std::ranges::minmax(values);
  const bool agree = most - least <= kSameWithin * std::abs(most);
  if (reporting == Reporting::kUnknown && !has_line) reporting = Reporting::kGlobal;
  if (reporting == Reporting::kUnknown)
    reporting = agree && ids.size() < 2 ? Reporting::kGlobal : Reporting::kPerNode;
  const std::string who =
      fmt::format("{} of {} nodes printed {}", values.size(), nodes.size(), printable(first->metric));
  if (reporting == Reporting::kGlobal || values.size() == 1) {
    notes.push_back(who + ", which is taken as the whole job's" +
                    (values.size() > 1 ? " (multi_node_results: per_node would combine them)" : ""));
    return first;
  }
  const Method method = method_for(first->metric);
  const double sum = std::accumulate(values.begin(), values.end(), 0.0);
  first->value = method == Method::kSum    ? sum
                 : method == Method::kMost ? most
                                           : sum / static_cast<double>(values.size());
  first->text = fmt::format("{:.15g}", first->value);
  notes.push_back(who + ", of which the result is the " +
                  (method == Method::kSum    ? "sum"
                   : method == Method::kMost ? "largest"
                                             : "mean") +
                  " (multi_node_results: global would take the first)");
  return first;
}

}  // namespace paceline::madengine
