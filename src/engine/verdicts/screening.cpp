#include "engine/verdicts/screening.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/lists.h"
#include "base/text.h"
#include "engine/planners/triage.h"
#include "engine/verdicts/notes.h"

namespace paceline::engine {
namespace {

/// A group that failed although it held a cure has a harmful member, and so clears nobody.
bool clears_its_members(const RunState& state, std::size_t group, const Result& result) {
  const auto is_usual = [&](const Outcome* outcome) { return fails_like_baseline(state, *outcome); };
  const auto is_cure = [&](std::size_t member) {
    const Verdict verdict = result.cases[member].judgement.verdict;
    return verdict == Verdict::kBetter || verdict == Verdict::kMasked;
  };
  return std::ranges::any_of(state.outcomes(group), is_usual) &&
         std::ranges::none_of(state.combination_at(group)->parts, is_cure);
}

std::vector<std::string> grouped_names(const Result& result, bool cleared) {
  std::vector<std::string> names;
  for (const CaseResult& each : result.cases) {
    if (each.ran_only_in_groups() && each.cleared_by.empty() != cleared) names.push_back(each.name);
  }
  return names;
}

}  // namespace

void conclude_screen(const RunState& state, Result& result) {
  int groups = 0;
  // A group comes after the larger one from which it was split, so the last to clear a case is the smallest.
  for (std::size_t index = state.experiment().cases.size(); index < state.case_count(); ++index) {
    const Combination& group = *state.combination_at(index);
    if (!group.is_group || result.cases[index].trials() == 0) continue;
    ++groups;
    const bool clears = clears_its_members(state, index, result);
    for (const std::size_t part : group.parts) {
      CaseResult& member = result.cases[part];
      member.groups.push_back(group.name);
      if (member.trials() > 0) continue;
      if (clears) member.cleared_by = group.name;
      member.judgement = {member.cleared_by.empty() ? Verdict::kInconclusive : Verdict::kClearedInGroup};
    }
  }
  if (groups == 0) return;
  std::string note =
      fmt::format("The screen tried {} of cases; result.json has them.", count_of(groups, "group"));
  if (std::ranges::any_of(result.cases, &CaseResult::ran_only_in_groups)) {
    note +=
        " A case that ran only in groups may be a cure too, since another member can hide one. To try each "
        "alone, run without screen.";
  }
  result.notes.push_back(std::move(note));
}

std::string describe_grouped_cases(const Result& result) {
  std::string text;
  for (const bool cleared : {true, false}) {
    const std::vector<std::string> names = grouped_names(result, cleared);
    if (names.empty()) continue;
    text += fmt::format(" {} {} only {} in a group.", some_names(names), names.size() == 1 ? "was" : "were",
                        cleared ? "cleared" : "tried");
  }
  return text;
}

std::optional<std::string> screening_hint(const Experiment& experiment) {
  constexpr std::ptrdiff_t kManyCases = 10;
  const auto* triage = std::get_if<Triage>(&experiment.design);
  if (triage == nullptr || triage->screen || triage->partial_cures) return std::nullopt;
  const auto can_mix = [&](const Case& each) { return differs_only_in_variables(each, experiment); };
  const std::ptrdiff_t cases = std::ranges::count_if(experiment.cases, can_mix) - 1;
  if (cases < kManyCases) return std::nullopt;
  return fmt::format(
      "{} cases only set variables. With --screen they are tried in groups, which finds a cure in fewer "
      "trials.",
      cases);
}

}  // namespace paceline::engine
