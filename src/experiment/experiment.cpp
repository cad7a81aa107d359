#include "experiment/experiment.h"

#include <algorithm>

#include "base/errors.h"
#include "base/lists.h"
#include "base/overloaded.h"
#include "base/secrets.h"
#include "base/unicode.h"

namespace paceline {
namespace {

std::vector<std::string> all_worth_trying(const Registry& registry) {
  return those(names_in(registry.mitigations), [&](const std::string& name) {
    return !std::ranges::all_of(registry.mitigations.at(name).variables, restates_default);
  });
}

/// A mitigation's name, or VARIABLE=VALUE.
Mitigation mitigation_for(const std::string& text, const Registry& registry, const std::string& place) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos) return registry.mitigation(text, place);
  const std::string name = text.substr(0, equals);
  if (!is_variable_name(name))
    throw InputError(place + ": \"" + printable(name) + "\" is not the name of a variable");
  if (is_secret_name(name))
    throw InputError(place + ": " + name +
                     " is taken for a secret, and the case would be named after its value");
  if (printable(text) != text)
    throw InputError(place + ": the value of " + name + " is not one line of UTF-8");
  return {.name = without_url_passwords(text), .variables = {{name, text.substr(equals + 1)}}};
}

const Goal* goal_of(const Design& design) {
  return std::visit(
      Overloaded{
          [](const Triage&) -> const Goal* { return nullptr; },
          [](const GoalTest& test) { return &test.goal; }, [](const Search& search) { return &search.goal; },
          [](const Fleet& fleet) { return fleet.measures.size() == 1 ? &fleet.measures[0].goal : nullptr; },
          [](const auto& other) { return other.goal ? &*other.goal : nullptr; }},
      design);
}

}  // namespace

const Goal* Experiment::goal() const { return goal_of(design); }

const std::vector<Axis>& Experiment::axes() const {
  static const std::vector<Axis> none;
  return search() != nullptr ? search()->axes : none;
}

std::optional<int> Experiment::trials() const {
  return std::visit(
      [](const auto& each) -> std::optional<int> {
        if constexpr (requires { each.trials; }) return each.trials;
        return std::nullopt;
      },
      design);
}

Design with_trials(Design design, std::optional<int> trials, const Triage& limits) {
  if (std::holds_alternative<Fleet>(design) || std::holds_alternative<Bisect>(design))
    throw InputError("a fleet or a bisection chooses its own trials, so --trials and --try cannot be given");
  const Goal* goal = goal_of(design);
  if (auto* search = std::get_if<Search>(&design)) {
    search->trials = trials;
  } else if (auto* listed = std::get_if<Listed>(&design)) {
    if (!trials)
      throw InputError("cases that run in their listed order are not compared, so --trials needs a number");
    listed->trials = *trials;
  } else if (!trials) {
    return goal != nullptr ? Design(GoalTest{*goal, limits.max_trials}) : limits;
  } else if (auto* fixed = std::get_if<Fixed>(&design)) {
    fixed->trials = *trials;
  } else {
    return Fixed{.trials = *trials,
                 .goal = goal != nullptr ? std::optional(*goal) : std::nullopt,
                 .partial_cures = limits.partial_cures};
  }
  return design;
}

void add_mitigation_cases(const std::vector<std::string>& names, const Registry& registry,
                          const std::string& place, Experiment& experiment) {
  std::vector<std::string> wanted;
  if (std::ranges::count(names, "all") > 0) wanted = all_worth_trying(registry);
  extend(wanted, names);
  for (const std::string& name : wanted) {
    const std::string shown = without_url_passwords(name);
    if (name == "none" || name == "all") continue;
    if (const auto same = std::ranges::find(experiment.cases, shown, &Case::name);
        same != experiment.cases.end()) {
      if (shown == name ||
          std::ranges::count(same->job.mitigations, mitigation_for(name, registry, place)) > 0)
        continue;
      throw InputError(place + ": two cases would be named " + printable(shown) + "; list them under cases");
    }
    if (experiment.cases.size() == kMaxCases) {
      throw InputError(place + ": more cases than the limit of " + std::to_string(kMaxCases));
    }
    const Case& baseline = experiment.cases[experiment.baseline];
    Case added{.name = shown, .job = baseline.job, .place = place, .target = baseline.target};
    apply_mitigations({mitigation_for(name, registry, place)}, place, added.job);
    experiment.cases.push_back(std::move(added));
  }
}

Experiment with_only(const Experiment& experiment, Case chosen) {
  chosen.name = "best";
  chosen.trials.reset();
  chosen.depends.clear();
  return {.name = experiment.name, .cases = {std::move(chosen)}, .target = experiment.target};
}

}  // namespace paceline
