#include "doors/cloudai/results/record.h"

#include <fmt/core.h>

#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/cloudai/to_experiments.h"
#include "job/fields.h"

namespace paceline::cloudai {
namespace {

constexpr int kFormat = 1;

using Settings = std::map<std::string, std::string>;

void add(const std::string& name, const Value& value, Settings& settings) {
  for (const auto& [key, part] : value.entries()) add(fmt::format("{}.{}", name, key), part, settings);
  if (!value.is_map() && !value.is_null()) settings[name] = python_literal(value);
}

void add_cases(const std::string& group, const std::vector<TestCase>& cases, Settings& settings) {
  for (const TestCase& each : cases) {
    Value depends = Value::list();
    for (const auto& [kind, on] : each.depends) depends.push(kDependencyNames[kind] + " " + on);
    Value keys = each.test.definition;
    keys.erase("description");
    keys.set("num_nodes", each.num_nodes)
        .set("nodes", each.nodes)
        .set("exclude_nodes", each.exclude)
        .set("iterations", each.iterations)
        .set("time_limit", each.time_limit ? Value(time_limit_text(*each.time_limit)) : Value())
        .set("extra_srun_args", each.extra_srun_args)
        .set("dependencies", depends);
    add(group + "." + each.id, keys, settings);
  }
  add(group, mapped(cases, &TestCase::id), settings);
}

/// Lists every setting that decides what runs in which folder, and how it is scored. The definitions hold no
/// secret.
Settings settings_of(const ScenarioPlan& plan) {
  Settings settings;
  add_cases("Tests", plan.scenario->cases, settings);
  add_cases("pre_test", plan.scenario->before, settings);
  add_cases("post_test", plan.scenario->after, settings);
  for (const CasePlan& each : plan.cases)
    add("the order of the lists of " + each.of->id, mapped(each.axes, &SweptKey::name), settings);
  add("job_status_check", plan.scenario->stops_on_failure, settings);
  add("--single-sbatch", plan.single_sbatch, settings);
  add("scheduler", plan.system->text("scheduler"), settings);
  add("global_env_vars", plan.system->variables, settings);
  return settings;
}

Value read_record(const fs::path& root) {
  const fs::path file = root / kRecordFile;
  std::error_code absent;
  if (!fs::is_regular_file(file, absent)) return {};
  Value record = parse_json(read_file(file), file);
  if (record["format"] != kFormat)
    throw InputError(file.string() + ": this Paceline reads only format " + std::to_string(kFormat));
  return record;
}

}  // namespace

void write_record(const ScenarioPlan& plan, const std::vector<std::string>& command) {
  write_file_atomically(plan.root / kRecordFile,
                        to_pretty_json(Value::map({{"format", kFormat},
                                                   {"directory", fs::current_path().string()},
                                                   {"command", command},
                                                   {"settings", map_value(settings_of(plan))}})));
}

void check_same_plan(const ScenarioPlan& plan) {
  const Value record = read_record(plan.root);
  if (record.is_null()) {
    throw InputError(fmt::format("--resume: {} has no {}, so `cloudai run` did not start it",
                                 plan.root.string(), kRecordFile));
  }
  std::map<std::string, std::pair<std::string, std::string>> both;
  for (const auto& [name, text] : record["settings"].entries()) both[name].first = text.text();
  for (const auto& [name, text] : settings_of(plan)) both[name].second = text;
  std::erase_if(both, [](const auto& entry) { return entry.second.first == entry.second.second; });
  if (both.empty()) return;
  constexpr int kMostNamed = 10;
  const auto shown = [](const std::string& text) { return text.empty() ? "not set" : shortened(text, 200); };
  std::string message = "--resume: " + plan.root.string() + " was started with other settings:";
  for (int named = 0; const auto& [name, texts] : both) {
    if (named++ == kMostNamed) {
      message += fmt::format("\n  and {} more", both.size() - kMostNamed);
      break;
    }
    message +=
        fmt::format("\n  {} was {} and is now {}", printable(name), shown(texts.first), shown(texts.second));
  }
  throw InputError(message + "\nUndo the changes, or leave out --resume to start a new run.");
}

std::optional<RecordedCommand> find_record(const fs::path& folder) {
  fs::path root = fs::weakly_canonical(fs::absolute(folder));
  if (root.parent_path().filename() == kSearchesFolder && !fs::exists(root / kRecordFile))
    root = root.parent_path().parent_path();
  const Value record = read_record(root);
  if (record.is_null()) return std::nullopt;
  return RecordedCommand{root, record["directory"].text(), texts_of(record["command"])};
}

std::string resume_command(const fs::path& folder) {
  const auto record = find_record(folder);
  if (!record) return "";
  const bool is_here = record->directory == fs::current_path();
  return (is_here ? "" : "cd " + shell_quote(record->directory.string()) + " && ") +
         shell_command(record->words) + " --resume " + shell_quote(record->root.string());
}

}  // namespace paceline::cloudai
