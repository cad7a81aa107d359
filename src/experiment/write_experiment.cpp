#include <algorithm>

#include "experiment/dependencies.h"
#include "experiment/experiment_file.h"
#include "experiment/search_file.h"

namespace paceline {
namespace {

/// Only a common start can go to the top, because a value may use the variables before it.
Variables shared_variables(const std::vector<Case>& cases) {
  Variables shared = cases.front().job.env;
  for (const Case& each : cases) shared.erase(std::ranges::mismatch(shared, each.job.env).in1, shared.end());
  return shared;
}

void write_goal(const Goal& goal, Value& root) {
  const char* verb = goal.direction == Direction::kHigherIsBetter ? "maximize" : "minimize";
  root.set("goal", Value::map({{verb, goal.metric}, {"tolerance", goal.tolerance}}));
}

void write_keys(const Fixed& fixed, Value& root) {
  root.set("trials", fixed.trials);
  if (fixed.partial_cures) root.set("cures", "partial");
  if (const auto& stop = fixed.stop_after)
    root.set("stop_after", Value::map({{"events", stop->events}, {"status", name_of(stop->status)}}));
  if (fixed.goal) write_goal(*fixed.goal, root);
}

void write_keys(const Triage& triage, Value& root) {
  root.set("trials", "auto");
  root.set("max_trials", triage.max_trials);
  root.set("cures", triage.partial_cures ? "partial" : "complete");
  root.set("combinations", triage.combinations);
  root.set("give_up_below", triage.give_up_below);
}

void write_keys(const GoalTest& test, Value& root) {
  write_keys(Triage{.max_trials = test.max_trials}, root);
  write_goal(test.goal, root);
}

void write_keys(const Search& search, Value& root) {
  if (search.trials) {
    write_keys(Fixed{.trials = *search.trials, .goal = search.goal}, root);
  } else {
    write_keys(GoalTest{search.goal}, root);
  }
  write_search(search, root);
  if (search.in_order) root.set("order", "listed");
}

void write_keys(const Listed& listed, Value& root) {
  write_keys(Fixed{.trials = listed.trials, .goal = listed.goal}, root);
  root.set("order", "listed");
  if (listed.stop_on_failure) root.set("stop_on_failure", true);
}

void write_design(const Experiment& experiment, Value& root) {
  std::visit([&](const auto& design) { write_keys(design, root); }, experiment.design);
  root.set("confound_threshold", experiment.confound_threshold);
  Value retain;
  for (std::size_t status = 0; status < experiment.retain.size(); ++status) {
    if (experiment.retain[status] == Retention::kFull) continue;
    retain.set(name_of(static_cast<TrialStatus>(status)),
               retention_names()[static_cast<std::size_t>(experiment.retain[status])]);
  }
  if (!retain.is_null()) root.set("retain", retain);
}

void write_variables(const JobSpec& job, const Variables& shared, Value& item) {
  JobSpec implied{.env = shared};
  Value mitigations;
  for (const Mitigation& mitigation : job.mitigations) {
    // Two that disagree would be refused on reading. The value that won goes under `env`.
    const auto is_overridden = [&](const Variable& variable) {
      return std::ranges::any_of(implied.mitigations, [&](const Mitigation& earlier) {
        const Text* value = find_variable(earlier.variables, variable.name);
        return value != nullptr && *value != variable.value;
      });
    };
    Mitigation written = mitigation;
    std::erase_if(written.variables, is_overridden);
    apply_mitigations({written}, "", implied);
    mitigations.push(Value::map({{"name", written.name}, {"env", to_value(written.variables)}}));
  }
  if (!mitigations.is_null()) item.set("mitigations", mitigations);
  if (const Variables own = changed_variables(job, implied); !own.empty()) item.set("env", to_value(own));
}

}  // namespace

Value to_value(const Experiment& experiment) {
  std::vector<Value> jobs;
  jobs.reserve(experiment.cases.size());
  for (const Case& each : experiment.cases) jobs.push_back(job_keys_value(each.job));
  const auto is_shared = [&](std::string_view key) {
    return std::ranges::all_of(jobs, [&](const Value& job) { return job[key] == jobs.front()[key]; });
  };
  // A case that names a program of its own starts afresh with these.
  const std::vector<std::string> program_keys = {"workload", "command", "min_ranks", "config"};
  const bool same_program = is_shared("workload") && is_shared("command");

  Value root = Value::map({{"format", kExperimentFormat}, {"name", experiment.name}});
  if (!experiment.target.written.is_null()) root.set("target", experiment.target.written);
  for (const auto& [key, value] : jobs.front().entries()) {
    const bool may_share = same_program || std::ranges::count(program_keys, key) == 0;
    if (!value.is_null() && may_share && is_shared(key)) root.set(key, value);
  }
  const Variables variables = shared_variables(experiment.cases);
  if (!variables.empty()) root.set("env", to_value(variables));

  Value cases = Value::list();
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    const Case& each = experiment.cases[i];
    Value item = Value::map({{"name", each.name}});
    if (each.trials) item.set("trials", *each.trials);
    if (!each.depends.empty()) item.set("depends", to_value(each.depends));
    if (each.target) item.set("target", to_value(*each.target));
    for (const auto& [key, value] : jobs[i].entries()) {
      if (!value.is_null() && root.find(key) == nullptr) item.set(key, value);
    }
    write_variables(each.job, variables, item);
    cases.push(std::move(item));
  }
  if (experiment.seed) root.set("seed", *experiment.seed);
  write_design(experiment, root);
  root.set("baseline", experiment.cases[experiment.baseline].name);
  return root.set("cases", std::move(cases));
}

}  // namespace paceline
