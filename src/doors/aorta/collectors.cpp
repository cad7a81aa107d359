#include "doors/aorta/collectors.h"

#include <algorithm>
#include <map>

#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/process.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/aorta/recipe.h"
#include "job/fields.h"
#include "job/workload_report.h"

namespace paceline::aorta {
namespace {

std::vector<std::string> words_of(std::string_view text) { return comma_items({replaced(text, " ", ",")}); }

Value read_options(const Field& field) {
  Value options = Value::map();
  if (field.value().is_null()) return options;
  const Field known = vocabulary("collectors").at(field.key());
  if (!known.entries().empty()) field.allow_only(mapped(known.entries(), &Field::key));
  for (const Field& option : field.entries()) {
    options.set(option.key(), option.text());
    const std::vector<std::string> allowed = texts_at(known, option.key());
    for (const std::string& word : words_of(lowercase(option.text()))) {
      if (allowed.empty() || std::ranges::count(allowed, word) > 0) continue;
      option.fail("\"" + printable(word) + "\" is not one of " + join(allowed, ", ") +
                  did_you_mean(word, allowed));
    }
  }
  return options;
}

Text in_trial_folder(const std::string& name) {
  return {Text::Kind::kExpand, std::string("${") + kTrialDirVariable + "}/" + name};
}

std::string option(const Value& options, const char* name, const char* otherwise = "") {
  return options.find(name) != nullptr ? options[name].text() : otherwise;
}

std::vector<Text> under_rocprof(const Value& options, const std::vector<Text>& command) {
  std::vector<Text> words = {environment_variable("ROCPROF_BIN").value_or("rocprofv3")};
  for (const std::string& kind : words_of(lowercase(option(options, "trace", "kernel"))))
    words.emplace_back("--" + (kind == "scratch" ? "scratch-memory" : replaced(kind, "_", "-")) + "-trace");
  if (is_among(lowercase(option(options, "stats", "1")), "1 true yes on")) words.emplace_back("--stats");
  for (const auto& [name, flag] :
       {std::pair{"summary_units", "--summary-units"}, {"kernel_include_regex", "--kernel-include-regex"}}) {
    if (options.find(name) != nullptr) words.insert(words.end(), {flag, option(options, name)});
  }
  if (const auto counters = words_of(option(options, "pmc")); !counters.empty()) {
    words.emplace_back("--pmc");
    extend(words, counters);
  }
  words.insert(words.end(), {"--output-format", lowercase(option(options, "output_format", "csv")), "-d",
                             in_trial_folder("rocprof"), "--"});
  extend(words, command);
  return words;
}

/// Proton's launcher takes the Python script itself, in place of the interpreter.
std::vector<Text> under_proton(const Value& options, std::vector<Text> command) {
  if (option(options, "mode") == "env")
    throw InputError("collect.proton: mode env is not supported; use cli");
  if (!fs::path(command.front().text).filename().string().starts_with("python")) {
    throw InputError("collect.proton needs a command of the form: python SCRIPT ...");
  }
  std::vector<Text> words = {"-m", "triton.profiler.proton", "--name", in_trial_folder("proton")};
  for (const char* name : {"backend", "context", "data", "hook"}) {
    if (option(options, name, "auto") != "auto")
      words.insert(words.end(), {std::string("--") + name, option(options, name)});
  }
  std::string mode = option(options, "backend_mode") + option(options, "instrumentation_mode");
  if (options.find("granularity") != nullptr)
    mode = (mode.empty() ? "default" : mode) + ":granularity=" + option(options, "granularity");
  if (!mode.empty()) words.insert(words.end(), {"--mode", mode});
  command.insert(command.begin() + 1, words.begin(), words.end());
  return command;
}

/// A KernelTime sums up the calls of one kernel.
struct KernelTime {
  double calls = 0;
  double nanoseconds = 0;
};
using Kernels = std::map<std::string, KernelTime>;

/// Rows of "NAME",CALLS,TOTAL_NS,... where only the name can hold commas.
void add_rocprof_rows(const fs::path& path, Kernels& kernels) {
  const std::string text = normalize_text(read_file(path));
  if (!text.starts_with(R"("Name","Calls","TotalDurationNs")")) return;
  for (const std::string_view row : split(text, '\n')) {
    const auto end = row.rfind("\",");
    if (!row.starts_with('"') || end == std::string_view::npos || end == 0) continue;
    const auto cells = split(row.substr(end + 2), ',');
    if (cells.size() < 2 || !parse_number(cells[0]) || !parse_number(cells[1])) continue;
    KernelTime& kernel = kernels[std::string(row.substr(1, end - 1))];
    kernel.calls += *parse_number(cells[0]);
    kernel.nanoseconds += *parse_number(cells[1]);
  }
}

void add_proton_leaves(const Value& node, Kernels& kernels) {
  for (const Value& child : node["children"].items()) add_proton_leaves(child, kernels);
  const Value& metrics = node["metrics"];
  if (!node["children"].items().empty() || metrics["count"].number() == 0) return;
  KernelTime& kernel = kernels[node["frame"]["name"].text()];
  kernel.calls += metrics["count"].number();
  kernel.nanoseconds += metrics["time (ns)"].number();
}

void add_metrics(const std::string& collector, const Kernels& kernels, Value& metrics) {
  constexpr std::size_t kNamed = 5;
  if (kernels.empty()) return;
  std::vector<std::pair<double, std::string>> longest;
  KernelTime total;
  for (const auto& [name, kernel] : kernels) {
    longest.emplace_back(kernel.nanoseconds, name);
    total = {total.calls + kernel.calls, total.nanoseconds + kernel.nanoseconds};
  }
  std::ranges::sort(longest, std::greater{});
  longest.resize(std::min(kNamed, longest.size()));
  metrics.set(collector + "_kernel_count", static_cast<std::int64_t>(total.calls));
  metrics.set(collector + "_gpu_time_ms", total.nanoseconds / 1e6);
  metrics.set(collector + "_top_kernel_ms", longest.front().first / 1e6);
  metrics.set(collector + "_top_kernels", mapped(longest, &std::pair<double, std::string>::second));
}

}  // namespace

Value read_collectors(const Field& field) {
  const std::vector<std::string> known = mapped(vocabulary("collectors").entries(), &Field::key);
  Value collectors = Value::map();
  if (field.value().is_list()) {
    for (const Field& name : field.items()) collectors.set(known[name.choice(known)], Value::map());
    return collectors;
  }
  field.allow_only(known);
  for (const Field& entry : field.entries()) collectors.set(entry.key(), read_options(entry));
  return collectors;
}

std::vector<Text> with_collectors(const Value& collectors, std::vector<Text> command) {
  if (const Value* options = collectors.find("proton")) command = under_proton(*options, std::move(command));
  if (const Value* options = collectors.find("rocprof")) command = under_rocprof(*options, command);
  return command;
}

Value collector_metrics(const Value& collectors, const fs::path& trial_folder) {
  Value metrics = Value::map();
  if (const fs::path folder = trial_folder / "rocprof";
      collectors.find("rocprof") != nullptr && fs::is_directory(folder)) {
    Kernels kernels;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      if (entry.path().string().ends_with("kernel_stats.csv")) add_rocprof_rows(entry.path(), kernels);
    }
    add_metrics("rocprof", kernels, metrics);
    metrics.set("rocprof_artifact_dir", folder.string());
  }
  if (const fs::path file = trial_folder / "proton.hatchet";
      collectors.find("proton") != nullptr && fs::exists(file)) {
    Kernels kernels;
    try {
      add_proton_leaves(parse_json(read_file(file), file, RepeatedKeys::kKeepLast)[0], kernels);
    } catch (const InputError& error) {
      metrics.set("proton_error", error.what());
    }
    add_metrics("proton", kernels, metrics);
    metrics.set("proton_artifact_dir", trial_folder.string());
  }
  return metrics;
}

}  // namespace paceline::aorta
