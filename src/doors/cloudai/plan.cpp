#include "doors/cloudai/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/documents/toml.h"
#include "base/errors.h"
#include "base/text.h"
#include "doors/cloudai/results/reward.h"
#include "doors/cloudai/workload.h"

namespace paceline::cloudai {
namespace {

using Path = std::vector<std::string>;

void find_lists(const Value& value, Path& path, const Path& excluded, std::vector<SweptKey>& axes) {
  if (std::ranges::count(excluded, join(path, ".")) > 0) return;
  if (value.is_list()) {
    const Path shown(path.begin() + (path[0] == "cmd_args" ? 1 : 0), path.end());
    axes.push_back({join(shown, "."), path, value.items()});
  }
  for (const auto& [key, item] : value.entries()) {
    path.push_back(key);
    find_lists(item, path, excluded, axes);
    path.pop_back();
  }
}

std::vector<SweptKey> axes_of(const TestCase& each) {
  const Value& definition = each.test.definition;
  std::vector<SweptKey> axes;
  for (const char* key : {"cmd_args", "extra_env_vars"}) {
    Path path = {key};
    find_lists(definition[key], path, texts_of(definition["dse_excluded_args"]), axes);
  }
  if (each.num_nodes.is_list()) axes.push_back({"NUM_NODES", {}, each.num_nodes.items()});
  return axes;
}

void set_at(Value& table, const Path& path, std::size_t depth, const Value& value) {
  Value child = depth + 1 == path.size() ? value : table[path[depth]];
  if (depth + 1 < path.size()) set_at(child, path, depth + 1, value);
  table.set(path[depth], std::move(child));
}

void choose(const SweptKey& axis, const Value& value, TestRun& run) {
  run.action.set(axis.name, value);
  if (axis.path.empty()) {
    run.nodes = static_cast<int>(value.integer());
  } else {
    set_at(run.test, axis.path, 0, value);
  }
}

void add_points(const TestRun& base, std::size_t room, CasePlan& plan) {
  std::size_t points = 1;
  for (const SweptKey& axis : plan.axes) points = std::min(points * axis.values.size(), room + 1);
  if (points > room) {
    throw InputError(
        fmt::format("{}: the scenario has more points than the limit of {}; `paceline run` searches "
                    "larger spaces",
                    base.of->place, kMaxCases));
  }
  std::map<std::string, int> first_steps;
  std::string objection;
  for (std::size_t point = 0; point < points; ++point) {
    TestRun run = base;
    run.step = static_cast<int>(point) + 1;
    run.out /= std::to_string(run.step);
    for (std::size_t stride = points; const SweptKey& axis : plan.axes) {
      stride /= axis.values.size();
      choose(axis, axis.values[point / stride % axis.values.size()], run);
    }
    if (std::string why = objection_to(run); !why.empty()) {
      objection = std::move(why);
      ++plan.rejected;
    } else if (const auto [first, is_new] = first_steps.emplace(python_literal(run.action), run.step);
               is_new) {
      plan.runs.push_back(std::move(run));
    } else {
      plan.repeats[run.step] = first->second;
    }
  }
  if (plan.runs.empty())
    throw InputError(base.of->place + ": no point of the sweep can work; in the last, " + objection);
}

TestRun base_run(const System& system, const TestCase& each) {
  return {.system = &system,
          .of = &each,
          .test = each.test.definition,
          .nodes = std::max(static_cast<int>(each.num_nodes.integer()), 1),
          .time_limit = each.time_limit,
          .out = fs::path(each.id) / "0"};
}

void check_support(ScenarioPlan& plan) {
  std::vector<std::string> problems;
  if (const auto problem = unsupported_scheduler(*plan.system)) problems.push_back(*problem);
  const Scenario& scenario = *plan.scenario;
  for (const auto* cases : {&scenario.cases, &scenario.before, &scenario.after}) {
    for (const TestCase& each : *cases) {
      if (const auto problem = unsupported_part(each.test)) problems.push_back(*problem);
      for (std::string& warning : unused_settings(each.test)) plan.warnings.push_back(std::move(warning));
      if (each.time_limit && plan.system->scheduler == System::Scheduler::kStandalone)
        plan.warnings.push_back(each.place +
                                ": time_limit has no effect on a standalone system, as in CloudAI");
      if (cases != &scenario.cases && !axes_of(each).empty())
        problems.push_back(each.place + ": a hook cannot be swept");
    }
  }
  if (plan.single_sbatch && !plan.system->is_slurm())
    problems.emplace_back("--single-sbatch needs a Slurm system");
  if (!problems.empty()) throw InputError(join(problems, "\n"));
}

void check_mix(const ScenarioPlan& plan) {
  const bool sweeps = std::ranges::any_of(plan.cases, &CasePlan::is_swept);
  for (const CasePlan& each : plan.cases) {
    const auto fail = [&](const std::string& message) { throw InputError(each.of->place + ": " + message); };
    if (plan.single_sbatch && each.of->time_limit.has_value() != plan.cases[0].of->time_limit.has_value())
      fail("with --single-sbatch, give every case a time_limit, or none");
    if (!sweeps || plan.single_sbatch) continue;
    if (!each.is_swept())
      fail("sweeps (DSE) and plain cases cannot share a scenario, except with --single-sbatch");
    if (!each.of->depends.empty())
      fail("a sweep (DSE) cannot have dependencies, except with --single-sbatch");
  }
}

void restore_point(const CasePlan& each, const Value& stored, TestRun& run) {
  const Value& definition = stored["test_definition"];
  if (definition.find("test_template_name") != nullptr) run.as_run = without_secrets(definition);
  if (stored["nnodes"].integer() > 0) run.nodes = static_cast<int>(stored["nnodes"].integer());
  for (const SweptKey& axis : each.axes) {
    const Value* value = axis.path.empty() ? &stored["nnodes"] : &definition;
    for (const std::string& key : axis.path) value = &(*value)[key];
    if (!value->is_null() && !value->is_list()) choose(axis, *value, run);
    if (run.as_run.is_null()) continue;
    if (value->is_null()) run.action.erase(axis.name);
    if (value->is_list() && !axis.path.empty()) set_at(run.as_run, axis.path, 0, run.action[axis.name]);
  }
}

/// The scenario may no longer list a key that was swept.
void name_what_varied(std::vector<TestRun>& runs) {
  const auto scalars_of = [](const TestRun& run) {
    std::map<std::string, Value> scalars = by_path("", run.as_run["cmd_args"]);
    scalars.merge(by_path("extra_env_vars.", run.as_run["extra_env_vars"]));
    std::erase_if(scalars, [](const auto& each) { return each.second.is_map() || each.second.is_list(); });
    if (!run.as_run.is_null()) scalars.emplace("NUM_NODES", run.nodes);
    return scalars;
  };
  std::map<std::string, Value> first;
  std::set<std::string> varied;
  for (const TestRun& run : runs) {
    for (const auto& [name, value] : scalars_of(run)) {
      if (first.emplace(name, value).first->second != value) varied.insert(name);
    }
  }
  for (TestRun& run : runs) {
    for (const auto& [name, value] : scalars_of(run)) {
      if (varied.contains(name) && run.action.find(name) == nullptr) run.action.set(name, value);
    }
  }
}

}  // namespace

Value TestRun::variables() const { return merged(system->variables, test["extra_env_vars"]); }

ScenarioPlan make_plan(const System& system, const Scenario& scenario, const NodeStates& states,
                       bool single_sbatch, bool has_run) {
  ScenarioPlan plan{.system = &system, .scenario = &scenario, .single_sbatch = single_sbatch};
  check_support(plan);
  const auto hosts = choose_hosts(system, scenario, states, single_sbatch);
  std::size_t room = kMaxCases;
  for (const TestCase& each : scenario.cases) {
    TestRun base = base_run(system, each);
    base.shares_job = single_sbatch;
    base.hosts = hosts[plan.cases.size()];
    if (!base.hosts.empty()) base.nodes = static_cast<int>(base.hosts.size());
    for (const auto* hook : {&scenario.before, &scenario.after}) {
      for (const TestCase& step : *hook) {
        if (base.time_limit) *base.time_limit += step.time_limit.value_or(0);
      }
    }
    CasePlan& added = plan.cases.emplace_back(CasePlan{.of = &each, .axes = axes_of(each)});
    if (added.is_swept()) {
      add_points(base, room, added);
      std::ranges::copy(check_objective(added.runs.front()), std::back_inserter(plan.warnings));
    } else {
      if (std::cmp_greater(each.iterations, room))
        throw InputError(
            fmt::format("{}: the scenario has more runs than the limit of {}", each.place, kMaxCases));
      if (const std::string why = objection_to(base); !why.empty())
        plan.warnings.push_back(each.place + ": " + why);
      for (; base.iteration < each.iterations; ++base.iteration) {
        base.out = fs::path(each.id) / std::to_string(base.iteration);
        added.runs.push_back(base);
      }
    }
    room -= added.runs.size();
  }
  if (!has_run) check_mix(plan);
  return plan;
}

void place_plan(ScenarioPlan& plan, const fs::path& root) {
  plan.root = fs::absolute(root).lexically_normal();
  if (!plan.root.has_filename()) plan.root = plan.root.parent_path();
  for (CasePlan& each : plan.cases) {
    for (TestRun& run : each.runs) run.out = plan.root / run.out;
  }
}

std::optional<TestRun> first_point(const TestCase& each) {
  const std::vector<SweptKey> axes = axes_of(each);
  if (axes.empty() || each.test.workload == nullptr) return std::nullopt;
  TestRun run{.of = &each, .test = each.test.definition};
  for (const SweptKey& axis : axes) {
    if (!axis.values.empty()) choose(axis, axis.values.front(), run);
  }
  return run;
}

void take_stored_points(ScenarioPlan& plan) {
  for (CasePlan& each : plan.cases) {
    if (!each.is_swept()) continue;
    std::map<int, TestRun> points;
    const TestRun model = each.runs.front();
    for (TestRun& run : each.runs) points.emplace(run.step, std::move(run));
    for (const fs::path& folder : folder_entries(model.out.parent_path())) {
      const auto step = parse_integer(folder.filename().string());
      if (!(step > 0) || *step > kMaxTrials || !fs::exists(folder / "test-run.toml")) continue;
      const Value stored = read_toml(folder / "test-run.toml");
      TestRun& run = points.emplace(static_cast<int>(*step), model).first->second;
      run.step = static_cast<int>(*step);
      run.out = folder;
      each.repeats.erase(run.step);
      restore_point(each, stored, run);
    }
    each.runs.clear();
    for (auto& point : points) each.runs.push_back(std::move(point.second));
    name_what_varied(each.runs);
  }
}

std::vector<TestRun> hook_runs(const std::vector<TestCase>& hook, const TestRun& parent,
                               const fs::path& folder) {
  std::vector<TestRun> runs;
  std::set<std::string> names;
  for (const TestCase& each : hook) {
    TestRun& run = runs.emplace_back(base_run(*parent.system, each));
    std::string name = replaced(each.test.definition["name"].text(), "/", "_");
    if (name.find_first_not_of('.') == std::string::npos || !names.insert(name).second) name += "-" + each.id;
    run.out = folder / name;
  }
  return runs;
}

}  // namespace paceline::cloudai
