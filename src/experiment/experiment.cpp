#include "experiment/experiment.h"

#include <algorithm>

#include "base/errors.h"
#include "base/secrets.h"
#include "base/unicode.h"

namespace paceline {
namespace {

template <typename Visit>
void for_each_variable(Experiment& experiment, Visit visit) {
  for (Case& each : experiment.cases) {
    std::ranges::for_each(each.job.env, visit);
    for (Mitigation& mitigation : each.job.mitigations) std::ranges::for_each(mitigation.variables, visit);
    for (Step& step : each.job.before) std::ranges::for_each(step.env, visit);
    for (Step& step : each.job.after) std::ranges::for_each(step.env, visit);
    for (Tool& tool : each.job.tools) std::ranges::for_each(tool.env, visit);
    if (each.job.dockerfile) std::ranges::for_each(each.job.dockerfile->args, visit);
  }
}

std::vector<std::string> all_worth_trying(const Registry& registry) {
  std::vector<std::string> names;
  for (const auto& [name, entry] : registry.mitigations) {
    if (!std::ranges::all_of(entry.variables, restates_default)) names.push_back(name);
  }
  return names;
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
  return {.name = text, .variables = {{name, text.substr(equals + 1)}}};
}

}  // namespace

const std::vector<std::string>& retention_names() {
  static const std::vector<std::string> names = {"none", "log", "summary", "full"};
  return names;
}

void add_mitigation_cases(const std::vector<std::string>& names, const Registry& registry,
                          const std::string& place, Experiment& experiment) {
  std::vector<std::string> wanted;
  if (std::ranges::count(names, "all") > 0) wanted = all_worth_trying(registry);
  wanted.insert(wanted.end(), names.begin(), names.end());
  for (const std::string& name : wanted) {
    if (name == "none" || name == "all" || std::ranges::count(experiment.cases, name, &Case::name) > 0)
      continue;
    if (experiment.cases.size() == kMaxCases) {
      throw InputError(place + ": more cases than the limit of " + std::to_string(kMaxCases));
    }
    const Case& baseline = experiment.cases[experiment.baseline];
    Case added{.name = name, .job = baseline.job, .place = place, .target = baseline.target};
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

std::vector<std::string> hide_literal_secrets(Experiment& experiment) {
  std::vector<std::string> hidden;
  const bool has_params = experiment.search || std::ranges::any_of(experiment.cases, [](const Case& each) {
                            return !each.job.params.entries().empty();
                          });
  for_each_variable(experiment, [&](Variable& variable) {
    Text& value = variable.value;
    if (value.kind != Text::Kind::kLiteral || value.text.size() < kShortestSecret ||
        !is_secret_name(variable.name))
      return;
    // Made from a parameter, which is stored anyway.
    if (value.text.find('{') != std::string::npos && value.text.find('}') != std::string::npos && has_params)
      return;
    std::string name = variable.name;
    for (int other = 2;; name = variable.name + "_" + std::to_string(other++)) {
      const auto [entry, is_new] = experiment.secrets.emplace(name, value.text);
      if (is_new) hidden.push_back(name);
      if (entry->second == value.text) break;
    }
    value = {Text::Kind::kSecret, name};
  });
  return hidden;
}

void fetch_secrets(Experiment& experiment) {
  for_each_variable(experiment, [&](const Variable& variable) {
    const std::string& name = variable.value.text;
    if (variable.value.kind != Text::Kind::kSecret || experiment.secrets.contains(name)) return;
    const auto value = environment_variable(name.c_str());
    if (!value)
      throw InputError("the experiment needs the secret " + name +
                       ", which is never stored; export it first");
    experiment.secrets[name] = *value;
  });
}

}  // namespace paceline
