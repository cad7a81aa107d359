#include "report/environment.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/lists.h"
#include "base/text.h"
#include "engine/judge_trial.h"
#include "engine/run_folder.h"
#include "job/job.h"
#include "job/node_record.h"

namespace paceline::report {
namespace {

/// Schedulers and container runtimes set these afresh for each job or node.
bool always_differs(std::string_view variable) {
  constexpr std::array kEndings = {
      "_VISIBLE_DEVICES", "_DEVICE_ORDINAL", "_HOSTID",        "_COMM_ID",   "_UUID",
      "_JOB_ID",          "_JOB_KEY",        "_DEBUG_FILE",    "_DUMP_FILE", "_TEMP_FILE",
      "_PIPE_FILE",       "_PIPE_DIRECTORY", "_LOG_DIRECTORY", "_CXI_VNIS",  "_CXI_SVC_IDS"};
  return std::ranges::any_of(kEndings, [&](const char* ending) { return variable.ends_with(ending); });
}

void flatten(const std::string& name, const Value& value, Facts& facts) {
  if (value.is_map()) {
    for (const auto& [key, part] : value.entries()) flatten(fmt::format("{}.{}", name, key), part, facts);
  } else if (value.is_list()) {
    std::vector<std::string> words;
    for (const Value& item : value.items()) {
      if (!item.is_map()) {
        words.push_back(item.text());
        continue;
      }
      Value rest = item;
      rest.erase("name");
      flatten(name + "." + item["name"].text(), rest, facts);
    }
    if (!words.empty()) facts[name] = join(words, ", ");
  } else if (!value.is_null()) {
    facts[name] = value.text().empty() ? "\"\"" : value.text();
  }
}

Facts facts_of(const Value& snapshot) {
  Facts facts;
  for (const auto& [key, value] : snapshot.entries()) {
    if (key != "variables") flatten(key, value, facts);
  }
  for (const auto& [name, value] : snapshot["variables"].entries()) {
    if (!always_differs(name)) flatten("$" + name, value, facts);
  }
  return facts;
}

std::set<std::string> fact_names(const std::vector<const RunEnvironment*>& runs) {
  std::set<std::string> names;
  for (const RunEnvironment* run : runs) {
    for (const auto& host : run->hosts) {
      for (const auto& fact : host.second) names.insert(fact.first);
    }
  }
  for (const RunEnvironment* run : runs) {
    for (const std::string& name : run->set_by_cases) names.erase(name);
  }
  return names;
}

std::vector<Variant> variants_of(const std::string& name, const RunEnvironment& run) {
  std::map<std::string, std::vector<std::string>> hosts_by_value;
  for (const auto& [host, facts] : run.hosts) {
    const auto fact = facts.find(name);
    hosts_by_value[fact == facts.end() ? "" : fact->second].push_back(host);
  }
  auto variants = mapped(hosts_by_value, [](const auto& each) { return Variant{each.first, each.second}; });
  std::ranges::stable_sort(variants, std::greater{}, [](const Variant& each) { return each.hosts.size(); });
  return variants;
}

std::string describe(const std::vector<Variant>& variants) {
  if (variants.size() == 1) return variants.front().value;
  const auto text_of = [](const Variant& each) {
    return (each.value.empty() ? "absent" : each.value) + " on " + some_names(each.hosts);
  };
  return join(mapped(variants, text_of), "; ");
}

/// Those that `other` lacks come first, so that a shortened list still shows them.
std::vector<std::string> host_names(const RunEnvironment& run, const RunEnvironment& other) {
  std::vector<std::string> names = names_in(run.hosts);
  std::ranges::stable_partition(names, [&](const std::string& name) { return !other.hosts.contains(name); });
  return names;
}

}  // namespace

RunEnvironment read_environment(const engine::RunState& state, const fs::path& run_folder) {
  RunEnvironment run;
  for (std::size_t index = 0; index < state.case_count(); ++index) {
    for (const Variable& variable : state.case_at(index).job.env)
      run.set_by_cases.insert("$" + variable.name);
  }
  const auto is_known = [&](const std::string& host) { return run.hosts.contains(host); };
  for (const engine::Trial& trial : state.trials()) {
    if (!trial.outcome || std::ranges::all_of(trial.outcome->hosts, is_known)) continue;
    const fs::path folder = engine::trial_folder(state.case_at(trial.case_index).name, trial.number);
    // When a record is damaged, a later trial may have a whole one of the same host.
    for (const NodeRecord& node : readable_node_records(run_folder / folder)) {
      if (node.environment.is_map()) run.hosts.emplace(node.host, facts_of(node.environment));
    }
  }
  return run;
}

std::map<std::string, std::vector<Variant>> differences_between_nodes(const RunEnvironment& run) {
  std::map<std::string, std::vector<Variant>> differences;
  for (const std::string& name : fact_names({&run})) {
    std::vector<Variant> variants = variants_of(name, run);
    if (variants.size() > 1) differences[name] = std::move(variants);
  }
  return differences;
}

std::vector<EnvironmentChange> changes_between_runs(const RunEnvironment& before,
                                                    const RunEnvironment& after) {
  if (before.hosts.empty() || after.hosts.empty()) return {};
  std::vector<EnvironmentChange> changes;
  for (const std::string& name : fact_names({&before, &after})) {
    const std::vector<Variant> earlier = variants_of(name, before);
    const std::vector<Variant> later = variants_of(name, after);
    if (!std::ranges::is_permutation(earlier, later, {}, &Variant::value, &Variant::value))
      changes.push_back({name, describe(earlier), describe(later)});
  }
  const std::vector<std::string> earlier = host_names(before, after);
  const std::vector<std::string> later = host_names(after, before);
  if (earlier != later) changes.push_back({"hosts", some_names(earlier), some_names(later)});
  return changes;
}

std::vector<logs::LogFile> main_logs(const fs::path& trial_folder) {
  const auto is_main = [](const engine::OutputFile& file) { return !file.stream.empty(); };
  return mapped(those(files_of(engine::trial_output(trial_folder), ""), is_main), &engine::OutputFile::log);
}

}  // namespace paceline::report
