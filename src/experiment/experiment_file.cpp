#include "experiment/experiment_file.h"

#include <algorithm>
#include <unordered_set>

#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "job/fields.h"

namespace paceline {
namespace {

std::vector<std::string> job_keys_and(std::vector<std::string> keys) {
  extend(keys, job_keys());
  return keys;
}

void read_cases(const Field& list, const Registry& registry, const JobSpec& shared, Experiment& experiment) {
  static const std::vector<std::string> keys = job_keys_and({"name", "trials", "depends", "target"});
  check_case_count(list, list.value().items().size(),
                   Value::List{job_keys_value(shared), to_value(shared.env)});
  std::unordered_set<std::string> names;
  for (const Field& item : list.items()) {
    item.allow_only(keys);
    Case added{.name = read_name(item.at("name")), .job = shared, .place = item.place()};
    if (!names.insert(added.name).second) item.at("name").fail("an earlier case has this name");
    read_job_keys(item, registry, added.job);
    if (const auto trials = item.find("trials")) {
      if (!experiment.trials())
        trials->fail("with trials: auto the planner chooses; use max_trials at the top");
      added.trials = trials->small_integer(1, kMaxTrials);
    }
    if (const auto depends = item.find("depends")) added.depends = read_dependencies(*depends);
    if (const auto target = item.find("target")) added.target = read_target(*target);
    experiment.cases.push_back(std::move(added));
  }
  if (experiment.cases.empty()) list.fail("the list is empty; leave the key out to run one case");
}

std::size_t read_baseline(const Field& field, const std::vector<Case>& cases) {
  const auto found = std::ranges::find(cases, field.text(), &Case::name);
  if (found != cases.end()) return static_cast<std::size_t>(found - cases.begin());
  field.fail("no case has this name" + did_you_mean(field.text(), mapped(cases, &Case::name)));
}

void read_design(const Field& root, Experiment& experiment) {
  const Triage limits = read_triage_keys(root);
  std::optional<int> count = 1;
  if (const auto trials = root.find("trials")) {
    if (trials->value().is_string() && lowercase(trials->text()) != "auto")
      trials->fail("expected a whole number or auto");
    count = trials->value().is_string() ? std::nullopt : std::optional(trials->small_integer(1, kMaxTrials));
  } else if (root.find("try") || limits.screen) {
    count.reset();
  }
  Fixed fixed{.partial_cures = limits.partial_cures};
  if (const auto stop = root.find("stop_after")) {
    stop->allow_only({"events", "status"});
    if (!count) stop->fail("trials: auto stops by itself; give one or the other");
    fixed.stop_after = {stop->at("events").small_integer(1)};
    if (const auto status = stop->find("status")) fixed.stop_after->status = kTrialStatuses.read(*status);
  }
  if (const auto goal = root.find("goal")) fixed.goal = read_goal(*goal);
  experiment.design = with_trials(fixed, count, limits);
  if (const auto threshold = root.find("confound_threshold"))
    experiment.confound_threshold = threshold->positive_number();
  if (const auto retain = root.find("retain"))
    read_retention(*retain, kTrialStatuses.all(), experiment.retain);
}

void read_order(const Field& root, Experiment& experiment) {
  const auto order = root.find("order");
  const auto stop = root.find("stop_on_failure");
  const bool stops = stop && stop->boolean();
  const bool needs_listed =
      stops || std::ranges::any_of(experiment.cases, [](const Case& each) { return !each.depends.empty(); });
  const bool is_listed = order ? order->choice({"shuffled", "listed"}) == 1 : needs_listed;
  if (needs_listed && !is_listed) order->fail("depends and stop_on_failure need order: listed");
  if (auto* search = std::get_if<Search>(&experiment.design)) {
    if (stops) stop->fail("a search learns from failures, and goes on");
    search->in_order = is_listed;
  } else if (is_listed) {
    const auto* fixed = std::get_if<Fixed>(&experiment.design);
    if (fixed == nullptr || fixed->stop_after) {
      root.fail(
          "cases that run in their listed order are not compared, so they need a fixed number of trials and "
          "no stop_after");
    }
    experiment.design = Listed{fixed->trials, stops, fixed->goal};
  }
  check_dependencies(experiment);
}

/// Only a common start can go to the top, because a value may use the variables before it.
Variables shared_variables(const std::vector<Case>& cases) {
  Variables shared = cases.front().job.env;
  for (const Case& each : cases) shared.erase(std::ranges::mismatch(shared, each.job.env).in1, shared.end());
  return shared;
}

void write_keys(const Fixed& fixed, Value& root) {
  root.set("trials", fixed.trials);
  if (fixed.partial_cures) root.set("cures", "partial");
  if (const auto& stop = fixed.stop_after)
    root.set("stop_after", Value::map({{"events", stop->events}, {"status", name_of(stop->status)}}));
  if (fixed.goal) root.set("goal", to_value(*fixed.goal));
}

void write_keys(const Triage& triage, Value& root) {
  root.set("trials", "auto");
  root.set("max_trials", triage.max_trials);
  root.set("cures", triage.partial_cures ? "partial" : "complete");
  root.set("combinations", triage.combinations);
  root.set("give_up_below", triage.give_up_below);
  if (triage.screen) root.set("screen", true);
}

void write_keys(const GoalTest& test, Value& root) {
  write_keys(Triage{.max_trials = test.max_trials}, root);
  root.set("goal", to_value(test.goal));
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
    retain.set(name_of(static_cast<TrialStatus>(status)), kRetentionNames[experiment.retain[status]]);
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

std::string read_name(const Field& field) {
  std::string name = field.text();
  if (name.empty() || character_count(name) > kLongestName || name.find('\0') != std::string::npos) {
    field.fail("a name has 1 to " + std::to_string(kLongestName) + " characters");
  }
  return name;
}

Triage read_triage_keys(const Field& root) {
  Triage triage;
  if (const auto most = root.find("max_trials")) triage.max_trials = most->small_integer(1, kMaxTrials);
  if (const auto cures = root.find("cures"))
    triage.partial_cures = cures->choice({"complete", "partial"}) == 1;
  if (const auto combine = root.find("combinations")) triage.combinations = combine->boolean();
  if (const auto rate = root.find("give_up_below")) triage.give_up_below = read_fraction(*rate);
  if (const auto screen = root.find("screen")) triage.screen = screen->boolean();
  return triage;
}

std::optional<std::string> why_not_screened(const Experiment& experiment) {
  if (experiment.fleet() != nullptr || experiment.bisect() != nullptr)
    return "a screen looks for a cure among cases, which a fleet or a bisection does not";
  if (experiment.goal() != nullptr)
    return "a screen drops a group when it fails, so it cannot serve a goal; leave out one of the two";
  const auto* triage = std::get_if<Triage>(&experiment.design);
  if (triage == nullptr) return "a screen chooses its own trials, so it needs trials: auto, or --trials auto";
  if (triage->partial_cures)
    return "a screen drops a group at its first failure, so it cannot find a partial cure; leave out cures: "
           "partial";
  return std::nullopt;
}

void read_retention(const Field& map, const std::vector<std::string>& keys,
                    std::array<Retention, 3>& retain) {
  map.allow_only(keys);
  for (std::size_t status = 0; status < retain.size(); ++status) {
    if (const auto level = map.find(keys[status])) retain[status] = kRetentionNames.read(*level);
  }
}

void check_case_count(const Field& list, std::size_t cases, const Value& shared) {
  constexpr std::size_t kMostBytes = 64 * kMebibyte;
  if (cases > kMaxCases) list.fail("more cases than the limit of " + std::to_string(kMaxCases));
  if (cases * to_json(shared).size() > kMostBytes) {
    list.fail("with the shared settings repeated for each case, the experiment passes the limit of 64 MiB");
  }
}

Experiment read_experiment(const Field& root, const Registry& registry, const std::vector<Text>& command) {
  if (root.value().is_null()) root.fail("the file is empty; it needs at least a command or a workload");
  if (root.find("format")) root.check_format(kExperimentFormat);
  root.allow_only(job_keys_and({"format",
                                "name",
                                "seed",
                                "trials",
                                "max_trials",
                                "cures",
                                "combinations",
                                "give_up_below",
                                "stop_after",
                                "goal",
                                "confound_threshold",
                                "retain",
                                "hooks",
                                "baseline",
                                "cases",
                                "try",
                                "target",
                                "sweep",
                                "where",
                                "search",
                                "order",
                                "stop_on_failure",
                                "screen",
                                "fleet",
                                "bisect"}));
  Experiment experiment{.file = root.file()};
  const auto name = root.find("name");
  experiment.name =
      name ? read_name(*name) : shortened(valid_utf8(fs::path(root.file()).stem().string()), kLongestName);
  if (const auto seed = root.find("seed")) experiment.seed = seed->integer(0);
  if (const auto target = root.find("target")) experiment.target = read_target(*target);
  if (const auto hooks = root.find("hooks")) experiment.hooks = read_hooks(*hooks);
  read_design(root, experiment);

  JobSpec shared;
  read_job_keys(root, registry, shared);
  if (!command.empty()) {
    set_workload("", registry, shared);
    shared.command = command;
  }
  if (const auto cases = root.find("cases")) {
    read_cases(*cases, registry, shared, experiment);
  } else {
    experiment.cases.push_back({.name = "baseline", .job = shared, .place = root.place()});
  }
  // Where a sweep becomes the cases, the baseline is one of its points.
  const auto baseline = root.find("baseline");
  const bool names_a_point = root.find("sweep") && !experiment.goal();
  if (baseline && !names_a_point) experiment.baseline = read_baseline(*baseline, experiment.cases);
  if (const auto names = root.find("try"))
    add_mitigation_cases(mapped(one_or_more(*names), &Field::text), registry, names->place(), experiment);
  read_search(root, experiment);
  if (baseline && names_a_point) experiment.baseline = read_baseline(*baseline, experiment.cases);
  read_order(root, experiment);
  read_fleet(root, experiment);
  read_bisect(root, experiment);
  if (const auto screen = root.find("screen"); screen && screen->boolean()) {
    if (const auto why = why_not_screened(experiment)) screen->fail(*why);
  }
  return experiment;
}

Value to_value(const Experiment& experiment) {
  const auto jobs = mapped(experiment.cases, [](const Case& each) { return job_keys_value(each.job); });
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
  if (!experiment.hooks.commands.empty()) root.set("hooks", to_value(experiment.hooks));
  write_design(experiment, root);
  root.set("baseline", experiment.cases[experiment.baseline].name);
  return root.set("cases", std::move(cases));
}

}  // namespace paceline
