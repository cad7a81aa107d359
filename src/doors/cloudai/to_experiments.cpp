#include "doors/cloudai/to_experiments.h"

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "doors/cloudai/results/reward.h"
#include "doors/cloudai/slurm/request.h"
#include "engine/journal.h"

namespace paceline::cloudai {
namespace {

using Kind = Dependency::Kind;

constexpr std::size_t kMostAtOnce = 1000;

std::string case_name(const TestRun& run) {
  return run.step > 0 ? run.of->id + ".step-" + std::to_string(run.step) : run.of->id;
}

Target target_from(const char* kind, const Value& settings, const System& system) {
  const Value document = Value::map({{kind, settings}});
  return read_target(Field(document, system.file));
}

Value kubernetes_settings(const System& system, bool needs_gpus) {
  Value settings = Value::map({{"namespace", system.text("default_namespace")}});
  if (needs_gpus && system.gpus_per_node) settings.set("gpus_per_node", system.gpus_per_node);
  if (system.keys["use_host_network"].boolean())
    settings.set("pod", Value::map({{"hostNetwork", true}, {"dnsPolicy", "ClusterFirstWithHostNet"}}));
  return settings;
}

Target shared_target(const ScenarioPlan& plan, std::size_t at_once) {
  const System& system = *plan.system;
  const Value parallel = std::min(at_once, kMostAtOnce);
  if (system.scheduler == System::Scheduler::kStandalone)
    return target_from("local", Value::map({{"parallel", parallel}}), system);
  if (!system.is_slurm())
    return target_from("kubernetes", kubernetes_settings(system, true).set("parallel", parallel), system);
  Value settings = slurm_settings(system, plan.single_sbatch ? request_of(plan) : Request{});
  if (plan.single_sbatch) settings.set("one_allocation", true).set("srun_args", Value::List{"--overlap"});
  return target_from("slurm", settings.set("parallel", parallel), system);
}

std::optional<Target> own_target(const ScenarioPlan& plan, const TestRun& run) {
  const System& system = *plan.system;
  const Program program = outline_of(run);
  if (system.scheduler == System::Scheduler::kKubernetes)
    return target_from("kubernetes", kubernetes_settings(system, program.needs_gpus), system);
  if (!system.is_slurm() || plan.single_sbatch) return std::nullopt;
  if (program.start == Program::Start::kOnSubmitHost) return target_from("local", Value::map(), system);
  return target_from("slurm", slurm_settings(system, request_of(run)), system);
}

/// A sweep becomes one case for each point, and a plain case one whose trials are its iterations.
std::vector<Case> cases_of(const ScenarioPlan& plan, const CasePlan& each) {
  std::vector<Case> cases;
  for (const TestRun& run : each.runs) {
    Case& added = cases.emplace_back(Case{.name = case_name(run),
                                          .job = to_job(plan, run),
                                          .place = each.of->place,
                                          .target = own_target(plan, run)});
    if (!each.is_swept()) {
      added.trials = each.of->iterations;
      break;
    }
    for (const auto& [name, value] : run.action.entries()) {
      std::string parameter = name;
      std::ranges::replace_if(parameter, [](char c) { return !is_variable_name(std::string("_") + c); }, '_');
      added.job.params.set(is_variable_name(parameter) ? parameter : "_" + parameter,
                           value.is_number() ? value : value.text());
    }
  }
  return cases;
}

Experiment search_experiment(const ScenarioPlan& plan, const CasePlan& each) {
  const Value& test = each.runs.front().test;
  const Value& config = test["agent_config"];
  Search search{.reruns = 0};
  if (test["agent"].text() != "grid_search") {
    search = {
        .method = test["agent"].text() == "random" ? Search::Method::kRandom : Search::Method::kAdaptive,
        .budget = static_cast<int>(test["agent_steps"].integer())};
  }
  if (config["reruns"].is_number()) search.reruns = static_cast<int>(config["reruns"].integer());
  search.goal = objective_of(each.runs.front()).goal();
  constexpr std::int64_t kUsualSeed = 42;
  return {.name = plan.scenario->name,
          .file = plan.scenario->file,
          .cases = cases_of(plan, each),
          .target = shared_target(plan, 1),
          .seed = config.is_null() ? kUsualSeed : config["random_seed"].integer() & INT64_MAX,
          .design = search};
}

bool is_search(const ScenarioPlan& plan, const CasePlan& each) {
  if (!each.is_swept() || objective_of(each.runs.front()).metrics.empty()) return false;
  return !plan.single_sbatch || plan.cases.size() == 1 ||
         each.runs.front().test["agent"].text() != "grid_search";
}

/// Gives the cases that are no search, by id.
std::map<std::string, const CasePlan*> listed_cases(const ScenarioPlan& plan) {
  std::map<std::string, const CasePlan*> listed;
  for (const CasePlan& each : plan.cases) {
    if (!is_search(plan, each)) listed[each.of->id] = &each;
  }
  for (const TestCase& each : plan.scenario->cases) {
    for (const Dependency& dependency : each.depends) {
      if (!listed.contains(each.id) || !listed.contains(dependency.on))
        throw InputError(each.place + ": a sweep by the agent random or adaptive can be in no dependency");
    }
  }
  return listed;
}

std::set<std::string> awaited_ids(const Scenario& scenario) {
  std::set<std::string> ids;
  for (const TestCase& each : scenario.cases) {
    for (const auto& [kind, on] : each.depends) {
      if (kind != Kind::kStopAfterEnd) ids.insert(on);
    }
  }
  return ids;
}

/// Points, and with --single-sbatch all cases, take turns; only a case that a dependency puts beside another
/// runs beside it.
Experiment listed_experiment(const ScenarioPlan& plan) {
  const bool sweeps = std::ranges::any_of(plan.cases, &CasePlan::is_swept);
  const bool takes_turns = sweeps || plan.single_sbatch;
  Experiment experiment{.name = plan.scenario->name,
                        .file = plan.scenario->file,
                        .target = shared_target(plan, takes_turns ? 1 : plan.cases.size()),
                        .design = Listed{.stop_on_failure = plan.scenario->stops_on_failure && !sweeps}};
  const auto listed = listed_cases(plan);
  const std::set<std::string> awaited = awaited_ids(*plan.scenario);
  std::string previous;
  for (const std::size_t index : plan.scenario->order) {
    const CasePlan& each = plan.cases[index];
    if (!listed.contains(each.of->id)) continue;
    const bool is_noise = each.of->has_dependency(Kind::kStopAfterEnd) && !awaited.contains(each.of->id);
    const bool runs_beside = is_noise || each.of->has_dependency(Kind::kStartAfterStart);
    std::string before = takes_turns && !runs_beside ? previous : "";
    for (Case& added : cases_of(plan, each)) {
      for (const auto& [kind, on] : each.of->depends) {
        const std::vector<TestRun>& runs = listed.at(on)->runs;
        added.depends.push_back(
            {kind, case_name(kind == Kind::kStartAfterStart ? runs.front() : runs.back())});
        // Noise must not be there while other cases are measured.
        if (takes_turns && is_noise && kind == Kind::kStopAfterEnd &&
            !listed.at(on)->of->has_dependency(kind))
          added.depends.push_back({Kind::kStartAfterStart, case_name(runs.front())});
      }
      if (!before.empty()) added.depends.push_back({Kind::kStartAfterEnd, before});
      before = added.name;
      experiment.cases.push_back(std::move(added));
    }
    if (!runs_beside) previous = before;
  }
  return experiment;
}

}  // namespace

std::vector<Part> to_experiments(const ScenarioPlan& plan) {
  std::vector<Part> parts;
  if (Experiment listed = listed_experiment(plan); !listed.cases.empty())
    parts.push_back({std::move(listed), plan.root});
  for (const CasePlan& each : plan.cases) {
    if (is_search(plan, each))
      parts.push_back({search_experiment(plan, each),
                       parts.empty() ? plan.root : plan.root / kSearchesFolder / each.of->id});
  }
  return parts;
}

void add_missing_rules(const Experiment& fresh, Experiment& stored) {
  // check_same_plan has made sure that both have the same cases.
  for (std::size_t index = 0; index < std::min(fresh.cases.size(), stored.cases.size()); ++index) {
    const JobSpec& now = fresh.cases[index].job;
    JobSpec& job = stored.cases[index].job;
    if (job.pass != PassRule{} || !job.metrics.empty()) continue;
    job.pass = now.pass;
    job.metrics = now.metrics;
    // Only today's way of starting the script brings the files that those read into the trial's folder.
    if (now.files.empty()) continue;
    job.files = now.files;
    job.command = now.command;
  }
}

std::vector<fs::path> run_folders(const ScenarioPlan& plan) {
  std::vector<fs::path> folders = {plan.root};
  for (const CasePlan& each : plan.cases) folders.push_back(plan.root / kSearchesFolder / each.of->id);
  std::erase_if(folders, [](const fs::path& folder) { return !engine::holds_a_run(folder); });
  return folders;
}

RunIndex::RunIndex(const ScenarioPlan& plan) {
  for (const CasePlan& each : plan.cases) {
    for (const TestRun& run : each.runs) {
      std::vector<const TestRun*>& runs = runs_[case_name(run)];
      if (!runs.empty() && runs.front()->of != run.of)
        throw InputError(each.of->place + ": " + case_name(run) +
                         " is both an id and a point of a sweep; choose another id");
      runs.push_back(&run);
    }
  }
}

const TestRun* RunIndex::find(const std::string& case_name, int trial_number) const {
  const auto found = runs_.find(case_name);
  if (found == runs_.end()) return nullptr;
  const std::vector<const TestRun*>& runs = found->second;
  if (runs.front()->step > 0) return runs.front();
  return trial_number <= std::ssize(runs) ? runs[static_cast<std::size_t>(trial_number) - 1] : nullptr;
}

}  // namespace paceline::cloudai
