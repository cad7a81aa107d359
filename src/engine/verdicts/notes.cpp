#include "engine/verdicts/notes.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/hardware/fleet_notes.h"
#include "engine/hardware/rules.h"
#include "engine/hardware/trial_hardware.h"
#include "engine/run_folder.h"
#include "engine/search/scores.h"
#include "engine/verdicts/advice.h"
#include "engine/verdicts/pasteable.h"
#include "experiment/settings/metric.h"
#include "stats/ratios.h"

namespace paceline::engine {
namespace {

using Notes = std::vector<std::string>;

void note_repeated_blame(const RunState& state, Notes& notes) {
  std::map<std::string, int> blamed;
  std::map<std::string, std::set<std::vector<int>>> culprits;
  std::set<std::string> with_bad_hardware;
  std::size_t most_hosts = 0;
  int trials = 0;
  for (const Trial& trial : state.trials()) {
    if (!trial.outcome) continue;
    std::set<std::string> hosts;
    for (const Finding& finding : trial.outcome->findings) {
      if (is_fault_of_code(finding, *trial.outcome)) continue;
      for (const std::string& host : finding.hosts) {
        hosts.insert(host);
        culprits[host].insert(finding.ranks);
        if (points_to_hardware(finding, *trial.outcome)) with_bad_hardware.insert(host);
      }
    }
    for (const std::string& host : hosts) ++blamed[host];
    trials += hosts.empty() ? 0 : 1;
    most_hosts = std::max(most_hosts, trial.outcome->hosts.size());
  }
  if (trials < 2) return;
  const auto& [host, count] =
      *std::ranges::max_element(blamed, {}, [](const auto& entry) { return entry.second; });
  if (count < 2 || 2 * count <= trials) return;
  const std::string fact =
      fmt::format("The blame fell on host {} in {} of the {} trials that named one", host, count, trials);
  if (most_hosts < 2 && blamed.size() == 1) {
    notes.push_back(fact + "; but the trials ran on no other.");
    return;
  }
  if (culprits[host].size() == 1 && !with_bad_hardware.contains(host)) {
    notes.push_back(fact + "; but always on the same rank too, whose code or input may be the cause.");
    return;
  }
  const auto hosts = static_cast<double>(std::max(most_hosts, blamed.size()));
  const bool beyond_chance = stats::rate_interval({count, trials}, 2 * stats::kAlpha / hosts).low > 1 / hosts;
  notes.push_back(fact + (beyond_chance ? ", which is beyond chance: consider draining it."
                                        : ", which may still be chance."));
}

/// Reports hardware that calls for a node to be drained, even where no trial failed or blamed that node.
void note_sick_hardware(const RunState& state, const Result& result, Notes& notes) {
  constexpr std::size_t kMost = 5;
  std::vector<HardwareNote> serious;
  for (const auto& host : hardware_notes_by_host(state)) extend(serious, those(host.second, is_serious));
  // The evidence of a lone trial has been shown whole.
  if (result.trials == 1 && !serious.empty()) {
    std::string shown;
    for (const CaseResult& each : result.cases) {
      for (const RepeatedFinding& found : each.findings) shown += found.finding.evidence;
      for (const Trouble& trouble : each.troubles) shown += trouble.evidence;
    }
    std::erase_if(serious,
                  [&](const HardwareNote& note) { return contains_any(shown, {hardware_text(note)}); });
  }
  sort_by_severity(serious);
  for (std::size_t index = 0; index < std::min(serious.size(), kMost); ++index)
    notes.push_back(
        fmt::format("On {}, {}. {}", serious[index].host, serious[index].text, advice_on(serious[index])));
  if (serious.size() > kMost) {
    notes.push_back(fmt::format("The journal has {} on hardware that needs attention.",
                                count_of(static_cast<std::int64_t>(serious.size() - kMost), "more note")));
  }
}

void note_speed_doubts(const Result& result, double threshold, Notes& notes) {
  for (const CaseResult& each : result.cases) {
    if (each.judgement.verdict != Verdict::kBetter) continue;
    if (!each.time) {
      notes.push_back(each.name +
                      ": its speed cannot be compared with the baseline's, so it may only mask the fault.");
    } else if (!each.time->ratio.interval || each.time->ratio.interval->high > threshold) {
      notes.push_back(
          fmt::format("{} takes {} as long as the baseline, so masking (above {}x) is not ruled out.",
                      each.name, describe_ratio(each.time->ratio), format_number(threshold)));
    }
  }
}

void note_idle_cases(const RunState& state, const Result& result, Notes& notes) {
  const JobSpec& baseline = state.case_at(state.experiment().baseline).job;
  std::map<std::string, std::vector<std::string>> by_reason;
  for (std::size_t index = 0; index < state.experiment().cases.size(); ++index) {
    const CaseResult& each = result.cases[index];
    const Verdict verdict = each.judgement.verdict;
    const bool had_effect = verdict == Verdict::kBetter || verdict == Verdict::kMasked ||
                            verdict == Verdict::kFaster || verdict == Verdict::kWorse ||
                            verdict == Verdict::kSlower;
    if (index == state.experiment().baseline || !each.differs_only_in_variables || had_effect) continue;
    const auto outcomes = state.outcomes(index);
    const auto seen =
        std::ranges::find_if(outcomes, [](const Outcome* outcome) { return !outcome->hosts.empty(); });
    if (seen == outcomes.end()) continue;
    if (const auto why = why_without_effect(each.variables, baseline, **seen))
      by_reason[*why].push_back(each.name);
  }
  constexpr std::size_t kMostNamed = 40;
  for (auto& [why, names] : by_reason) {
    const std::size_t count = names.size();
    if (count > kMostNamed) {
      names.resize(kMostNamed);
      names.push_back(fmt::format("and {} more", count - kMostNamed));
    }
    notes.push_back(
        fmt::format("{} {} nothing here: {}.", join(names, ", "), count == 1 ? "changes" : "change", why));
  }
}

void note_from_trials(const RunState& state, Notes& notes) {
  constexpr std::size_t kMost = 12;
  Notes seen;
  for (const Trial& trial : state.trials()) {
    if (!trial.outcome) continue;
    Notes said = trial.outcome->notes;
    if (trial.outcome->status == TrialStatus::kPassed) {
      for (const std::string& id : trial.outcome->detectors.warnings)
        said.push_back("The detector " + id + " fired in a trial that passed.");
    }
    for (const std::string& note : said) {
      if (seen.size() == kMost) return;
      // Every passing trial may bring the same remark with other figures.
      std::string gist = note;
      if (trial.outcome->status == TrialStatus::kPassed)
        std::erase_if(gist, [](char c) { return c >= '0' && c <= '9'; });
      if (std::ranges::count(seen, gist) > 0) continue;
      seen.push_back(std::move(gist));
      notes.push_back(state.trials().size() == 1
                          ? note
                          : fmt::format("{} (first in {} #{})", note, state.case_at(trial.case_index).name,
                                        trial.number));
    }
  }
}

std::vector<double> scores_of(const RunState& state, std::size_t index) {
  return metric_values(state.outcomes(index), state.experiment().goal()->metric);
}

stats::SlowTrials slow_trials_of(const RunState& state, std::size_t index) {
  return stats::find_slow_trials(scores_of(state, index), sign_of(*state.experiment().goal()));
}

/// The case that a reader is likeliest to adopt on the strength of its verdict.
std::optional<std::size_t> favoured_case(const Result& result) {
  if (result.best && result.best != result.baseline()) return result.best;
  const auto found = std::ranges::find_if(result.cases, [](const CaseResult& each) {
    return each.judgement.verdict == Verdict::kFaster || each.judgement.verdict == Verdict::kSame;
  });
  return found == result.cases.end() ? std::nullopt
                                     : std::optional<std::size_t>(found - result.cases.begin());
}

/// Names the cases with slow trials, and says how common they could be in a favoured case that showed none.
void note_slow_trials(const RunState& state, const Result& result, Notes& notes) {
  if (!result.goal || !result.compares_cases() || result.cases.size() < 2) return;
  std::vector<std::string> seen;
  for (std::size_t index = 0; index < result.cases.size(); ++index) {
    const stats::SlowTrials slow = slow_trials_of(state, index);
    if (slow.count == 0) continue;
    seen.push_back(fmt::format("{} of {} of {}, by up to {:.1f} times", slow.count,
                               count_of(std::ssize(scores_of(state, index)), "trial"),
                               result.cases[index].name, slow.worst));
  }
  if (!seen.empty()) {
    notes.push_back("Some trials were far slower than is typical of their case: " + some_names(seen, "; ") +
                    ". Such a case is judged by its mean, in which they weigh fully.");
  }
  const auto favoured = favoured_case(result);
  if (!favoured || has_slow_trials(state, *favoured)) return;
  const std::vector<double> scores = scores_of(state, *favoured);
  // Only among positive scores can a trial be told to be slow.
  if (scores.empty() || std::ranges::min(scores) <= 0) return;
  const auto trials = static_cast<int>(scores.size());
  // Any of the cases could have been favoured for the luck of showing no slow trial.
  const auto rivals = static_cast<double>(result.cases.size() - (result.baseline() ? 1 : 0));
  notes.push_back(
      fmt::format("A verdict is about the typical trial. No slow trial showed in {} of {}, but up to {} of "
                  "its trials could be slow and have gone unseen; more trials would lower that.",
                  count_of(trials, "trial"), result.cases[*favoured].name,
                  format_percent(stats::rate_interval({0, trials}, stats::kAlpha / rivals).high)));
}

std::vector<Straggler> stragglers(const Result& result, bool lasting) {
  std::vector<Straggler> all;
  for (const CaseResult& each : result.cases) {
    for (const RepeatedFinding& found : each.findings) {
      if (found.finding.kind == FindingKind::kStraggler &&
          lasting == (2 * std::ssize(found.trials) >= each.trials()))
        all.push_back({&each, &found});
    }
  }
  return all;
}

/// "straggler by rank 1 on node7 in 3 of 3 trials of baseline"
std::string describe(const std::vector<Straggler>& all, const Result& result) {
  std::vector<std::string> texts;
  for (const auto& [of, found] : all) {
    std::string& text = texts.emplace_back(headline(found->finding));
    if (!found->finding.hosts.empty()) text += " on " + some_names(found->finding.hosts);
    if (result.trials > 1)
      text += fmt::format(" in {} of {}", found->trials.size(), count_of(of->trials(), "trial"));
    if (result.cases.size() > 1) text += " of " + of->name;
  }
  return some_names(texts, "; ");
}

}  // namespace

bool differs_only_in_variables(const Case& each, const Experiment& experiment) {
  const Case& baseline = experiment.cases[experiment.baseline];
  const Target& own = each.target ? *each.target : experiment.target;
  const Target& usual = baseline.target ? *baseline.target : experiment.target;
  return own.written == usual.written && paceline::differs_only_in_variables(each.job, baseline.job);
}

std::optional<std::string> why_without_effect(const Variables& changes, const JobSpec& baseline,
                                              const Outcome& seen) {
  if (changes.empty()) return "its settings are the baseline's";
  const auto is_redundant = [&](const Variable& variable) {
    return find_variable(baseline.env, variable.name) == nullptr &&
           std::ranges::count(seen.redundant_variables, variable.name) > 0;
  };
  if (std::ranges::all_of(changes, is_redundant)) return "the environment already has these values";
  const auto is_default = [&](const Variable& variable) {
    return restates_default(variable) && find_variable(baseline.env, variable.name) == nullptr;
  };
  if (std::ranges::all_of(changes, is_default))
    return "these are the default values, unless the environment has others";
  const auto is_foreign = [&](const Variable& variable) {
    const auto vendor = vendor_of_variable(variable.name);
    return vendor && *vendor != seen.gpu_vendor;
  };
  if (!std::ranges::all_of(changes, is_foreign)) return std::nullopt;
  return seen.gpu_vendor.empty() ? "only GPU software reads these variables, and no GPU was found"
                                 : "these variables are for another vendor's GPUs";
}

Notes notes_for(const RunState& state, const Result& result) {
  Notes notes;
  note_repeated_blame(state, notes);
  note_sick_hardware(state, result, notes);
  note_speed_doubts(result, state.experiment().confound_threshold, notes);
  const auto screened = std::ranges::count_if(result.cases, &CaseResult::only_screened);
  if (screened > 0)
    notes.push_back(fmt::format("The search for a combination also tried {} of cases; result.json has them.",
                                count_of(screened, "other set")));
  if (result.baseline()) note_idle_cases(state, result, notes);
  if (const auto& goal = result.goal) {
    const Direction usual = direction_of(goal->metric, result.logs);
    if (usual != Direction::kUnknown && usual != goal->direction) {
      notes.push_back(fmt::format("The goal asks for a {} {}, although a {} one is usually better.",
                                  name_of(goal->direction), goal->metric, name_of(usual)));
    }
    const std::string steady = steady_name(goal->metric);
    if (std::ranges::any_of(result.cases,
                            [&](const CaseResult& each) { return each.metrics.contains(steady); })) {
      notes.push_back(fmt::format(
          "The goal, {}, is the last value of a series. To judge by all its steps, make {} the goal.",
          goal->metric, steady));
    }
  }
  note_slow_trials(state, result, notes);
  note_from_trials(state, notes);
  return notes;
}

bool has_slow_trials(const RunState& state, std::size_t case_index) {
  return slow_trials_of(state, case_index).count > 0;
}

std::vector<Straggler> lasting_stragglers(const Result& result) { return stragglers(result, true); }

void tell_of_stragglers(const fs::path& folder, Result& result) {
  if (const auto rare = stragglers(result, false); !rare.empty())
    result.notes.push_back("Seen in so few trials that it may be chance: " + describe(rare, result) + ".");
  const std::vector<Straggler> lasting = lasting_stragglers(result);
  if (lasting.empty()) return;
  result.answer += " The job was held up: " + describe(lasting, result) + ".";
  if (!result.next.empty()) return;
  const auto& [of, found] = lasting.front();
  result.next =
      "Run it on other nodes: if the same rank is slow there, look at its code and input, and otherwise at "
      "its node. For the details:";
  if (const auto sick = those(hardware_beside(found->finding), is_serious); !sick.empty()) {
    result.next = fmt::format("On {}, {}. {} For the details:", sick.front().host, sick.front().text,
                              advice_on(sick.front()));
  }
  result.commands = {"paceline diagnose " +
                     pasteable_word((folder / trial_folder(of->name, found->trials.front())).string())};
}

}  // namespace paceline::engine
