#include "engine/fleet/host_verdicts.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "engine/hardware/fleet_notes.h"
#include "engine/hardware/rules.h"
#include "engine/run_folder.h"
#include "engine/verdicts/advice.h"
#include "stats/summary.h"

namespace paceline::engine {
namespace {

using stats::Standing;
using Trials = std::vector<const Trial*>;

/// A HostJudge turns the standings in all checks into verdicts and reasons.
class HostJudge {
 public:
  HostJudge(const RunState& state, const std::vector<Check>& checks)
      : state_(state), fleet_(*state.experiment().fleet()), checks_(checks), of_host_(fleet_.hosts.size()) {
    for (const Check& check : checks) {
      for (const Trial* trial : check.trials) {
        for (const std::size_t host : trial->hosts) of_host_[host].push_back(trial);
        if (trial->hosts.size() == 2) of_pair_[{trial->hosts[0], trial->hosts[1]}].push_back(trial);
      }
    }
  }

  FleetResult run() {
    FleetResult result{.rounds = state_.rounds()};
    auto hardware = hardware_notes_by_host(state_);
    for (std::size_t host = 0; host < fleet_.hosts.size(); ++host) {
      HostResult& judged = result.hosts.emplace_back(judge_host(host), fleet_.hosts[host].name);
      judged.needs_draining =
          std::ranges::any_of(
              checks_, [&](const Check& check) { return check.standing_of(host) == Standing::kBlamed; }) &&
          is_proven_bad(judged.verdict);
      judged.hardware = std::move(hardware[judged.name]);
      if (const auto serious = std::ranges::find_if(judged.hardware, is_serious);
          serious != judged.hardware.end())
        worsen(judged, HostVerdict::kSuspect, serious->text);
    }
    for (const auto& [pair, trials] : of_pair_) {
      PairResult& judged = result.pairs.emplace_back(judge_pair(pair, trials), pair.first, pair.second);
      const bool has_bad_end = std::max(result.hosts[pair.first].verdict,
                                        result.hosts[pair.second].verdict) >= HostVerdict::kSuspect;
      if (has_bad_end || judged.passed + judged.failed == 0) worsen(judged, HostVerdict::kUntested, "");
    }
    for (const Check& check : checks_) {
      for (const auto& [measure, yardstick, standings] : check.symptoms) {
        if (measure != nullptr)
          result.measures.push_back(
              {name_of(check), *measure, yardstick.typical, yardstick.margin, check.group_size == 2});
      }
    }
    return result;
  }

 private:
  const std::string& name_of(const Check& check) const { return state_.case_at(check.case_index).name; }
  std::string trials_of(const Check& check, int count) const {
    return count_of(count, checks_.size() > 1 ? name_of(check) + " trial" : "trial");
  }

  /// The worst verdict stands. Reasons for the same verdict add up.
  void worsen(Condition& condition, HostVerdict verdict, const std::string& reason,
              const Trial* shown = nullptr) const {
    if (verdict == condition.verdict && verdict > HostVerdict::kUntested) condition.reason += "; " + reason;
    if (verdict <= condition.verdict) return;
    condition.verdict = verdict;
    condition.reason = reason;
    if (shown != nullptr)
      condition.evidence = trial_folder(state_.case_at(shown->case_index).name, shown->number);
  }

  static std::vector<double> scores_of(const Trials& trials, const Fleet::Measure& measure) {
    return metric_values(mapped(trials, [](const Trial* trial) { return &*trial->outcome; }),
                         measure.goal.metric);
  }

  /// Counts all the trials, and takes the medians from the `telling` ones.
  Condition counted(const Trials& trials, const Trials& telling) const {
    Condition condition;
    for (const Trial* trial : trials) {
      const TrialStatus status = trial->outcome->status;
      ++(status == TrialStatus::kPassed   ? condition.passed
         : status == TrialStatus::kFailed ? condition.failed
                                          : condition.errors);
    }
    for (const Fleet::Measure& measure : fleet_.measures) {
      // Checks that share a metric need not share its scale, so the first stands for all.
      for (const Check& check : checks_) {
        const auto scores = scores_of(in_check(telling, check), measure);
        if (!scores.empty()) condition.metrics.emplace(measure.goal.metric, stats::median(scores));
      }
    }
    return condition;
  }

  static Trials in_check(const Trials& trials, const Check& check) {
    return those(trials, [&](const Trial* trial) { return trial->case_index == check.case_index; });
  }

  /// Whether another host, or a link, has been blamed for what the trial showed.
  bool is_anothers(const Trial& trial, std::size_t host) const {
    const Check& check = checks_[trial.case_index];
    const auto is_bad_link = [&](const Symptom& symptom) {
      const auto link = symptom.standings.pairs.find({trial.hosts.front(), trial.hosts.back()});
      return link != symptom.standings.pairs.end() && link->second.standing == Standing::kBlamed;
    };
    const auto is_culprit = [&](std::size_t other) {
      return other != host && check.standing_of(other) == Standing::kBlamed;
    };
    return std::ranges::any_of(trial.hosts, is_culprit) || std::ranges::any_of(check.symptoms, is_bad_link);
  }

  static std::string speed_text(const Symptom& symptom, double score) {
    const std::string figure = symptom.measure->goal.metric + " " + format_number(score);
    if (misses_floor(*symptom.measure, score))
      return figure + ", which misses the floor of " + format_number(*symptom.measure->floor);
    const double typical = symptom.yardstick.typical;
    if (typical == 0) return figure + ", against its peers' 0";
    return fmt::format("{}, {} {} its peers' {}", figure, format_percent(std::abs(score / typical - 1)),
                       score < typical ? "below" : "above", format_number(typical));
  }

  /// Applies a standing of `kSuspect` or `kBlamed`, which rests on `trials`.
  void blame(Condition& condition, const Check& check, const Symptom& symptom,
             const stats::GroupRecord& record, const Trials& trials) const {
    const bool is_proven = record.standing == Standing::kBlamed;
    const std::string share = fmt::format("{} of {}", record.bad.events, trials_of(check, record.bad.trials));
    if (symptom.measure != nullptr) {
      const std::vector<double> scores = scores_of(trials, *symptom.measure);
      if (scores.empty()) return;
      if (is_proven) {
        worsen(condition, HostVerdict::kSlow, speed_text(symptom, stats::median(scores)), trials.back());
      } else {
        worsen(condition, HostVerdict::kSuspect, symptom.measure->goal.metric + " fell short in " + share,
               trials.back());
      }
      return;
    }
    const auto failed =
        std::ranges::find_if(trials, [](const Trial* trial) { return counts_as_failure(*trial->outcome); });
    if (failed == trials.end()) return;
    worsen(condition, is_proven ? HostVerdict::kFailing : HostVerdict::kSuspect,
           fmt::format("{} failed ({})", share, trouble_text(*(*failed)->outcome)), *failed);
  }

  /// When the usual trial misses the floor, no test against peers can find the hosts that do. A host is then
  /// judged by its best trial.
  void hold_to_floor(Condition& condition, const Check& check, const Symptom& symptom,
                     const Trials& trials) const {
    const std::vector<double> scores = scores_of(trials, *symptom.measure);
    if (std::ssize(scores) >= check.fewest_trials &&
        std::ranges::all_of(scores, [&](double score) { return misses_floor(*symptom.measure, score); }))
      worsen(condition, HostVerdict::kSlow, speed_text(symptom, stats::median(scores)), trials.back());
  }

  void judge_in_check(std::size_t host, const Check& check, const Trials& trials,
                      Condition& condition) const {
    if (check.never_passes()) {
      worsen(condition, HostVerdict::kUntested,
             checks_.size() > 1 ? name_of(check) + " passed on no node" : "the job passed on no node");
      return;
    }
    for (const Symptom& symptom : check.symptoms) {
      const stats::GroupRecord& record = symptom.standings.members[host];
      if (record.standing >= Standing::kSuspect) blame(condition, check, symptom, record, trials);
      if (record.standing != Standing::kBlamed && symptom.yardstick.misses_floor)
        hold_to_floor(condition, check, symptom, trials);
    }
    // With no peers, a failure cannot be put down to the job's own flakiness.
    const stats::GroupRecord& failures = check.symptoms.front().standings.members[host];
    if (!check.has_peers() && failures.standing < Standing::kSuspect && failures.bad.events > 0)
      blame(condition, check, check.symptoms.front(), failures, trials);
    if (check.standing_of(host) != Standing::kUnproven && !check.has_given_up(host)) return;
    if (const Trial* silent = check.silent_streaks[host] > 0 ? check.last_silent[host] : nullptr) {
      const bool passed = silent->outcome->status == TrialStatus::kPassed;
      worsen(condition, HostVerdict::kUntested,
             passed ? "its trials passed without the metric" : trouble_text(*silent->outcome), silent);
    } else if (check.entrants.size() < check.group_size) {
      worsen(condition, HostVerdict::kUntested,
             fmt::format("{} needs {} free nodes", checks_.size() > 1 ? name_of(check) : "the job",
                         check.group_size));
    } else {
      worsen(condition, HostVerdict::kUntested,
             fmt::format("it has a result from {}, and needs {}",
                         trials_of(check, fewest_counted(check, host)), check.fewest_trials));
    }
  }

  static int fewest_counted(const Check& check, std::size_t host) {
    return std::ranges::min(mapped(
        check.symptoms, [&](const Symptom& symptom) { return symptom.standings.members[host].bad.trials; }));
  }

  /// One wrong result that is traced to a host is too grave to be outweighed by its trials that passed.
  void heed_findings(const std::string& name, const Trials& trials, Condition& condition) const {
    if (condition.verdict >= HostVerdict::kSuspect) return;
    for (const Trial* trial : trials) {
      for (const Finding& finding : trial->outcome->findings) {
        if (std::ranges::count(finding.hosts, name) == 0 || !points_to_hardware(finding, *trial->outcome) ||
            checks_[trial->case_index].never_passes())
          continue;
        worsen(condition, HostVerdict::kSuspect, "a trial named it (" + trouble_text(*trial->outcome) + ")",
               trial);
        return;
      }
    }
  }

  /// Whether any measure could tell a slow host from the others.
  bool can_judge_speed() const {
    return fleet_.measures.empty() || std::ranges::any_of(checks_, [](const Check& check) {
             return std::ranges::any_of(check.symptoms, [&](const Symptom& symptom) {
               return symptom.measure != nullptr && (check.has_peers() || symptom.measure->floor);
             });
           });
  }

  Condition judge_host(std::size_t host) const {
    if (!fleet_.hosts[host].why_unavailable.empty())
      return {HostVerdict::kUntested, fleet_.hosts[host].why_unavailable};
    const Trials own = those(of_host_[host], [&](const Trial* trial) {
      return !is_anothers(*trial, host) || checks_[trial->case_index].standing_of(host) == Standing::kBlamed;
    });
    Condition condition = counted(of_host_[host], own);
    for (const Check& check : checks_) {
      if (std::ranges::binary_search(check.entrants, host)) {
        judge_in_check(host, check, in_check(own, check), condition);
      } else {
        worsen(condition, HostVerdict::kUntested, "its trials stopped running before " + name_of(check));
      }
    }
    heed_findings(fleet_.hosts[host].name, own, condition);
    if (!can_judge_speed()) {
      worsen(condition, HostVerdict::kUntested,
             lacks_all_measures(fleet_, checks_)
                 ? "no trial gave the metric"
                 : "it passed, but has no peer and no floor to be compared with");
    }
    return condition;
  }

  Condition judge_pair(const stats::MemberPair& pair, const Trials& trials) const {
    Condition condition = counted(trials, trials);
    for (const Check& check : checks_) {
      for (const Symptom& symptom : check.symptoms) {
        const auto link = symptom.standings.pairs.find(pair);
        if (link == symptom.standings.pairs.end() || check.never_passes()) continue;
        if (link->second.standing == Standing::kUnproven) {
          worsen(condition, HostVerdict::kUntested,
                 "it went badly, but its ends have too few trials with others");
        } else {
          blame(condition, check, symptom, link->second, in_check(trials, check));
        }
      }
    }
    return condition;
  }

  const RunState& state_;
  const Fleet& fleet_;
  const std::vector<Check>& checks_;
  std::vector<Trials> of_host_;
  std::map<stats::MemberPair, Trials> of_pair_;
};

}  // namespace

FleetResult judge_hosts(const RunState& state, const std::vector<Check>& checks) {
  return HostJudge(state, checks).run();
}

bool lacks_all_measures(const Fleet& fleet, const std::vector<Check>& checks) {
  return !fleet.measures.empty() &&
         std::ranges::all_of(checks, [](const Check& check) { return check.symptoms.size() == 1; });
}

std::string trouble_text(const Outcome& outcome) {
  constexpr std::size_t kLongest = 160;
  const bool has_cause = outcome.status == TrialStatus::kFailed && outcome.cause != Cause::kUnknown;
  const std::string line(split(outcome.evidence, '\n').front());
  return shortened((has_cause ? std::string(name_of(outcome.cause)) + ": " : "") + line, kLongest);
}

}  // namespace paceline::engine
