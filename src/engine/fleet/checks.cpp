#include "engine/fleet/checks.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/lists.h"
#include "engine/search/scores.h"
#include "launch/placed.h"
#include "stats/summary.h"

namespace paceline::engine {
namespace {

using stats::Severity;
using stats::Standing;

/// A streak of silent trials that is longer than any patience.
constexpr int kGone = 1000;

/// Two trials with different partners show the speed of a host in a pair. A larger group needs more, since it
/// is likelier to hold some slow host. Eight trials that pass rule out, at 95%, a host that fails a third of
/// its jobs.
int usual_fewest_trials(bool is_measured, std::size_t group_size) {
  if (!is_measured) return 8;
  return group_size <= 2 ? 2 : 3 + static_cast<int>(std::bit_width(group_size));
}

/// A MeritScale turns scores into merits, in which more is better and a step of 0.01 is about 1%.
struct MeritScale {
  double sign = 1;
  double unit = 1;

  double merit(double score) const {
    constexpr double kLeastRatio = 1e-6;
    if (unit > 0) return sign * std::log(std::max(score / unit, kLeastRatio));
    return sign * (score - unit) / (unit < 0 ? -unit : 1);
  }
};

/// The middle and the deviation of the usual merits. Slow trials may be most of all, since one slow host
/// slows its group, so the search starts from what the typical host does at its best and widens from there.
std::pair<double, double> usual_merits(const std::vector<double>& merits, double start, double tolerance) {
  constexpr double kDeviationsPerMad = 1.4826;
  constexpr int kMostPasses = 20;
  double middle = start;
  double deviation = 0;
  std::size_t kept = 0;
  for (int pass = 0; pass < kMostPasses; ++pass) {
    const double least = middle - std::max(tolerance, 3 * deviation);
    const std::vector<double> usual = those(merits, [&](double merit) { return merit >= least; });
    if (std::exchange(kept, usual.size()) == usual.size()) break;
    middle = stats::median(usual, stats::Middle::kUpper);
    deviation = kDeviationsPerMad *
                stats::median(mapped(usual, [&](double merit) { return std::abs(merit - middle); }));
  }
  return {middle, deviation};
}

Symptom slowness(Check& check, const Fleet::Measure& measure, std::size_t hosts, double alpha) {
  constexpr double kBadDeviations = 2.5;
  constexpr double kSevereDeviations = 3.5;
  const auto scored = those(
      check.trials, [&](const Trial* trial) { return score_of(*trial->outcome, measure.goal).has_value(); });
  const auto scores =
      mapped(scored, [&](const Trial* trial) { return *score_of(*trial->outcome, measure.goal); });
  const MeritScale scale{sign_of(measure.goal), stats::median(scores)};
  const auto merits = mapped(scores, [&](double score) { return scale.merit(score); });
  std::vector<double> bests(hosts, -HUGE_VAL);
  for (std::size_t at = 0; at < scored.size(); ++at) {
    for (const std::size_t host : scored[at]->hosts) bests[host] = std::max(bests[host], merits[at]);
  }
  std::erase(bests, -HUGE_VAL);

  const double tolerance = std::abs(std::log1p(-scale.sign * measure.goal.tolerance));
  const auto [middle, deviation] =
      usual_merits(merits, stats::median(bests, stats::Middle::kUpper), tolerance);
  const double bad = std::max(tolerance, kBadDeviations * deviation);
  const double severe = std::max(tolerance, kSevereDeviations * deviation);
  Yardstick yardstick{
      .typical = scores[static_cast<std::size_t>(std::ranges::find(merits, middle) - merits.begin())],
      .margin = std::abs(std::expm1(-scale.sign * bad))};
  yardstick.misses_floor = misses_floor(measure, yardstick.typical);

  std::vector<stats::GroupTrial> trials;
  for (std::size_t at = 0; at < scored.size(); ++at) {
    const double shortfall = middle - merits[at];
    const bool is_severe =
        shortfall > severe || (!yardstick.misses_floor && misses_floor(measure, scores[at]));
    trials.push_back({scored[at]->hosts, is_severe         ? Severity::kSevere
                                         : shortfall > bad ? Severity::kBad
                                                           : Severity::kGood});
    if (trials.back().severity != Severity::kGood) check.bad_trials.insert(scored[at]);
  }
  return {&measure, yardstick, test_groups(hosts, trials, {false, check.fewest_trials, alpha})};
}

bool has_trial(const Check& check, TrialStatus status) {
  return std::ranges::any_of(check.trials,
                             [&](const Trial* trial) { return trial->outcome->status == status; });
}

Symptom failing_trials(Check& check, std::size_t hosts, double alpha) {
  // While no trial has passed, lost nodes more likely mean that the target is set up wrongly.
  const bool counts_losses = has_trial(check, TrialStatus::kPassed);
  std::vector<stats::GroupTrial> trials;
  for (const Trial* trial : check.trials) {
    const bool failed = counts_as_failure(*trial->outcome);
    if (trial->outcome->status == TrialStatus::kError && (!failed || !counts_losses)) continue;
    trials.push_back({trial->hosts, failed ? Severity::kSevere : Severity::kGood});
    if (failed) check.bad_trials.insert(trial);
  }
  return {.standings = test_groups(hosts, trials, {true, check.fewest_trials, alpha})};
}

/// A trial says nothing when it could not run, or passed without a score that the check's other trials give.
void count_silent_trials(const Fleet& fleet, const std::vector<const Fleet::Measure*>& measures,
                         Check& check) {
  for (const Trial* trial : check.trials) {
    const auto is_missing = [&](const Fleet::Measure* measure) {
      return !score_of(*trial->outcome, measure->goal);
    };
    const TrialStatus status = trial->outcome->status;
    const bool is_silent = status == TrialStatus::kError ||
                           (status == TrialStatus::kPassed && std::ranges::any_of(measures, is_missing));
    for (const std::size_t host : trial->hosts) {
      if (status == TrialStatus::kError && launch::is_unavailable_error(trial->outcome->evidence)) {
        // The target has said which hosts it lacks. Another try would only wait for them again.
        if (!launch::calls_unavailable(trial->outcome->evidence, fleet.hosts[host].name)) continue;
        check.silent_streaks[host] = kGone;
      }
      check.silent_streaks[host] = is_silent ? check.silent_streaks[host] + 1 : 0;
      if (is_silent) check.last_silent[host] = trial;
    }
  }
}

Check sum_up_check(const RunState& state, const Fleet& fleet, std::size_t index,
                   std::vector<std::size_t> entrants) {
  const std::vector<Case>& cases = state.experiment().cases;
  const std::size_t hosts = fleet.hosts.size();
  Check check{.case_index = index,
              .group_size = static_cast<std::size_t>(cases[index].job.nodes),
              .entrants = std::move(entrants),
              .silent_streaks = std::vector<int>(hosts),
              .last_silent = std::vector<const Trial*>(hosts)};
  // Failures end first, so part of a round would mislead. A case's counts are of complete rounds.
  for (const std::size_t trial : std::span(state.trials_of(index)).first(state.counts(index).trials())) {
    const Trial& next = state.trials()[trial];
    if (check.trials.empty() || check.trials.back()->round != next.round) ++check.rounds;
    check.trials.push_back(&next);
  }
  std::vector<const Fleet::Measure*> measures;
  for (const Fleet::Measure& measure : fleet.measures) {
    if (std::ranges::any_of(check.trials, [&](const Trial* trial) {
          return score_of(*trial->outcome, measure.goal).has_value();
        }))
      measures.push_back(&measure);
  }
  const bool is_measured = !measures.empty() || (cases.size() == 1 && !fleet.measures.empty());
  check.fewest_trials = cases[index].trials.value_or(
      fleet.min_rounds.value_or(usual_fewest_trials(is_measured, check.group_size)));
  count_silent_trials(fleet, measures, check);

  // The error rate is shared out before any trial, so among the most symptoms that are to be expected.
  const std::size_t symptoms =
      cases.size() + (fleet.measures.empty() ? 0 : std::max(cases.size(), fleet.measures.size()));
  const double alpha = stats::kAlpha / static_cast<double>(symptoms);
  check.symptoms.push_back(failing_trials(check, hosts, alpha));
  for (const Fleet::Measure* measure : measures)
    check.symptoms.push_back(slowness(check, *measure, hosts, alpha));
  return check;
}

}  // namespace

Standing Check::standing_of(std::size_t host) const {
  Standing worst = Standing::kCleared;
  for (const Symptom& symptom : symptoms) worst = std::max(worst, symptom.standings.members[host].standing);
  return worst;
}

bool Check::has_given_up(std::size_t host) const {
  // One dead host silences its whole group, and each round can at least halve the hosts that share its fate.
  return silent_streaks[host] >= std::max(3, 1 + static_cast<int>(std::bit_width(group_size)));
}

bool Check::may_run(std::size_t host) const {
  return standing_of(host) != Standing::kBlamed && !has_given_up(host);
}

bool Check::never_passes() const {
  return has_trial(*this, TrialStatus::kFailed) && !has_trial(*this, TrialStatus::kPassed);
}

bool counts_as_failure(const Outcome& outcome) {
  return outcome.status == TrialStatus::kFailed ||
         (outcome.status == TrialStatus::kError && outcome.cause == Cause::kNodeFailure &&
          !launch::is_unavailable_error(outcome.evidence));
}

bool misses_floor(const Fleet::Measure& measure, double score) {
  return measure.floor && sign_of(measure.goal) * (score - *measure.floor) < 0;
}

std::vector<Check> sum_up_checks(const RunState& state, const Fleet& fleet) {
  std::vector<std::size_t> entrants;
  for (std::size_t host = 0; host < fleet.hosts.size(); ++host) {
    if (fleet.hosts[host].why_unavailable.empty()) entrants.push_back(host);
  }
  std::vector<Check> checks;
  for (std::size_t index = 0; index < state.case_count(); ++index) {
    const Check& check = checks.emplace_back(sum_up_check(state, fleet, index, entrants));
    entrants = those(entrants, [&](std::size_t host) { return check.may_run(host); });
  }
  return checks;
}

}  // namespace paceline::engine
