#include "engine/fleet/fleet_result.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/fleet/host_verdicts.h"
#include "engine/result.h"
#include "engine/verdicts/advice.h"
#include "job/fields.h"
#include "launch/fleet_hosts.h"

namespace paceline::engine {
namespace {

/// A FleetAdviser puts a fleet's verdicts into words.
class FleetAdviser {
 public:
  FleetAdviser(const RunState& state, const std::vector<Check>& checks, Result& result)
      : state_(state),
        design_(*state.experiment().fleet()),
        checks_(checks),
        result_(result),
        fleet_(std::get<FleetResult>(result.design)) {}

  void run() {
    say_what_is_wrong();
    say_what_is_left();
    result_.answer = join(sentences_, " ");
    for (const Check& check : checks_) add_notes(check);
    if (design_.measures.empty() && !names_with(HostVerdict::kHealthy).empty())
      result_.notes.emplace_back(
          "Speed was not compared, as there is no goal; give one, such as --goal step_time_ms.");
    const bool has_result = std::ranges::any_of(
        fleet_.hosts, [](const HostResult& host) { return host.verdict != HostVerdict::kUntested; });
    result_.exit_status = has_bad_news_ ? kExitBadNews : has_result ? kExitGood : kExitCouldNotRun;
  }

 private:
  std::vector<std::string> names_with(HostVerdict verdict) const {
    return mapped(those(fleet_.hosts, [&](const HostResult& host) { return host.verdict == verdict; }),
                  &HostResult::name);
  }
  std::string subject(const Check& check) const {
    return checks_.size() > 1 ? "The check " + state_.case_at(check.case_index).name : "The job";
  }
  void say_bad_news(std::string sentence) {
    sentences_.push_back(std::move(sentence));
    has_bad_news_ = true;
  }

  /// Says what is wrong with every node alike, for which draining is no cure. True when there is such a
  /// thing.
  bool say_what_all_share() {
    for (const Check& check : checks_) {
      if (check.never_passes()) {
        const auto failed = std::ranges::find(check.trials, TrialStatus::kFailed,
                                              [](const Trial* trial) { return trial->outcome->status; });
        say_bad_news(fmt::format("{} passed on no node, so it can single out none ({}).", subject(check),
                                 trouble_text(*(*failed)->outcome)));
        result_.next = "Mend that first: `paceline run` shows why a job fails.";
      }
      const stats::Count failures = check.symptoms.front().standings.unexplained;
      if (check.has_peers() && !check.never_passes() && 3 * failures.events >= failures.trials &&
          failures.events > 2) {
        say_bad_news(fmt::format("{} fails in {} of its trials whichever nodes it runs on.", subject(check),
                                 format_percent(failures.rate())));
        result_.next = "Look for the cause in the job: `paceline run --try all` tests the known mitigations.";
      }
      for (const auto& [measure, yardstick, standings] : check.symptoms) {
        if (!yardstick.misses_floor) continue;
        say_bad_news(fmt::format(
            "The fleet as a whole misses the floor: {} is typically {}, and the floor is {}.",
            measure->goal.metric, format_number(yardstick.typical), format_number(*measure->floor)));
        result_.next =
            "Look for what the nodes share, such as the fabric, the driver or the job's settings, before you "
            "drain any.";
        return true;
      }
    }
    return false;
  }

  void say_which_to_drain() {
    constexpr std::size_t kMostReasons = 3;
    const auto bad = those(fleet_.hosts, [](const HostResult& host) { return is_proven_bad(host.verdict); });
    if (bad.empty()) return;
    const launch::Exclusion exclusion =
        launch::exclusion_of(state_.experiment().target, mapped(bad, &HostResult::name));
    fleet_.exclude = exclusion.list;
    result_.next = exclusion.advice;
    result_.commands = exclusion.commands;
    std::vector<std::string> parts;
    if (bad.size() <= kMostReasons) {
      parts = mapped(bad, [](const HostResult& host) {
        return fmt::format("{} is {}: {}", host.name, kHostVerdicts[host.verdict], host.reason);
      });
    } else {
      for (const HostVerdict verdict : {HostVerdict::kFailing, HostVerdict::kSlow}) {
        if (const auto names = names_with(verdict); !names.empty())
          parts.push_back(fmt::format("{} {} {}", some_names(names), names.size() == 1 ? "is" : "are",
                                      kHostVerdicts[verdict]));
      }
    }
    say_bad_news(fmt::format("Drain {} of {}. {}.", bad.size(), count_of(std::ssize(fleet_.hosts), "node"),
                             join(parts, ". ")));
  }

  void say_what_is_wrong() {
    if (!say_what_all_share()) say_which_to_drain();
    std::vector<std::string> doubted = names_with(HostVerdict::kSuspect);
    std::vector<const PairResult*> links;
    for (const PairResult* link : fleet_.bad_links()) {
      if (is_proven_bad(link->verdict)) {
        links.push_back(link);
      } else {
        doubted.push_back("the link between " + fleet_.ends_of(*link));
      }
    }
    if (links.size() == 1) {
      say_bad_news(fmt::format("The link between {} is {}, though both are good with others: {}.",
                               fleet_.ends_of(*links[0]), kHostVerdicts[links[0]->verdict],
                               links[0]->reason));
    } else if (!links.empty()) {
      say_bad_news(fmt::format(
          "{} links are bad, though their ends are good with others: {}.", links.size(),
          some_names(mapped(links, [&](const PairResult* link) { return fleet_.ends_of(*link); }), "; ")));
    }
    if (!links.empty() && result_.next.empty())
      result_.next = "No node needs draining. Have the cables and switches between those nodes checked.";
    if (doubted.empty()) return;
    say_bad_news("Suspect, but not proven bad: " + some_names(doubted) + ".");
    if (result_.next.empty())
      result_.next =
          "Read the reasons in the table. Where they are counts of trials, more rounds (--min-rounds) or "
          "more nodes will settle them.";
  }

  void say_what_is_left() {
    const auto healthy = std::ssize(names_with(HostVerdict::kHealthy));
    const std::vector<std::string> untested = names_with(HostVerdict::kUntested);
    if (!has_bad_news_ && healthy > 0) {
      sentences_.push_back(
          untested.empty()
              ? fmt::format("No node needs draining: {} healthy.",
                            healthy == 1 ? "the one node is" : fmt::format("all {} are", healthy))
              : fmt::format("{} of {} {} healthy.", healthy, count_of(std::ssize(fleet_.hosts), "node"),
                            healthy == 1 ? "is" : "are"));
    }
    if (untested.empty()) return;
    const bool has_passes =
        std::ranges::any_of(result_.cases, [](const CaseResult& each) { return each.passed > 0; });
    if (!has_bad_news_ && has_passes && result_.goal && lacks_all_measures(design_, checks_)) {
      advise_on_missing_metric("No trial", result_.cases.front(), result_);
      sentences_.push_back(result_.answer);
    } else if (untested.size() < fleet_.hosts.size()) {
      sentences_.push_back(
          fmt::format("{} {} untested.", some_names(untested), untested.size() == 1 ? "is" : "are"));
    } else if (!has_bad_news_) {
      sentences_.push_back(
          fmt::format("No node could be judged ({}: {}).", fleet_.hosts[0].name, fleet_.hosts[0].reason));
    }
  }

  /// Says what the check could not have found.
  void add_notes(const Check& check) {
    if (check.trials.empty() || check.never_passes()) return;
    std::vector<std::string>& notes = result_.notes;
    const stats::Count failures = check.symptoms.front().standings.unexplained;
    if (failures.events > 0) {
      notes.push_back(
          fmt::format("{} failed in {} of {} for which no node or link is proven to be at fault. More rounds "
                      "(--min-rounds) may find one.",
                      subject(check), failures.events, count_of(failures.trials, "trial")));
    }
    if (check.symptoms.size() == 1 && design_.measures.empty()) {
      notes.push_back(
          fmt::format("Healthy means at least {}, which would show a node that fails {} of its jobs. "
                      "--min-rounds looks for rarer faults.",
                      count_of(check.fewest_trials, "trial"),
                      format_percent(1 - std::pow(stats::kAlpha, 1.0 / check.fewest_trials))));
    }
    for (const auto& [measure, yardstick, standings] : check.symptoms) {
      if (measure == nullptr) continue;
      if (!check.has_peers() && !measure->floor) {
        notes.push_back(measure->goal.metric + " was not judged, as it had neither peers nor a floor.");
      } else if (yardstick.margin > 1.2 * measure->goal.tolerance) {
        notes.push_back(fmt::format(
            "{} varies so much between trials that a node must fall short by over {} to be named.",
            measure->goal.metric, format_percent(yardstick.margin)));
      }
    }
    const std::size_t all = check.entrants.size() * (check.entrants.size() - 1) / 2;
    const bool is_first_of_pairs = std::ranges::find(checks_, 2, &Check::group_size) - checks_.begin() ==
                                   static_cast<std::ptrdiff_t>(check.case_index);
    if (is_first_of_pairs && !design_.all_pairs && fleet_.pairs.size() < all) {
      notes.push_back(fmt::format(
          "{} of {} pairs were tried, so a bad link may have been missed. --all-pairs tries every one.",
          fleet_.pairs.size(), all));
    }
  }

  const RunState& state_;
  const Fleet& design_;
  const std::vector<Check>& checks_;
  Result& result_;
  FleetResult& fleet_;
  std::vector<std::string> sentences_;
  bool has_bad_news_ = false;
};

Value with_condition(Value item, const Condition& condition) {
  return item.set("verdict", kHostVerdicts[condition.verdict])
      .set("reason", null_if_empty(condition.reason))
      .set("evidence", null_if_empty(condition.evidence.string()))
      .set("passed", condition.passed)
      .set("failed", condition.failed)
      .set("errors", condition.errors)
      .set("metrics", map_value(condition.metrics));
}

Value host_result_value(const HostResult& host) {
  const auto note_value = [](const HardwareNote& note) {
    return Value::map({{"kind", note.kind}, {"text", note.text}, {"action", null_if_empty(note.action)}});
  };
  return with_condition(Value::map({{"name", host.name}}), host)
      .set("hardware", mapped(host.hardware, note_value));
}

Value measure_result_value(const MeasureResult& each) {
  return Value::map({{"check", each.check},
                     {"metric", each.measure.goal.metric},
                     {"better", name_of(each.measure.goal.direction)},
                     {"typical", each.typical},
                     {"margin", each.margin},
                     {"floor", each.measure.floor}});
}

}  // namespace

std::vector<const PairResult*> FleetResult::bad_links() const {
  std::vector<const PairResult*> links;
  for (const PairResult& pair : pairs) {
    if (pair.verdict >= HostVerdict::kSuspect) links.push_back(&pair);
  }
  return links;
}

void conclude_fleet(const RunState& state, const Fleet& design, const fs::path& /*folder*/, Result& result) {
  const std::vector<Check> checks = sum_up_checks(state, design);
  result.design = judge_hosts(state, checks);
  for (CaseResult& each : result.cases) each.judgement.verdict = Verdict::kNotCompared;
  FleetAdviser(state, checks, result).run();
}

void add_fleet_fields(const Result& result, Value& root) {
  const FleetResult& fleet = *result.fleet();
  const auto pair_value = [&](const PairResult& pair) {
    return with_condition(
        Value::map({{"hosts", Value::List{fleet.hosts[pair.first].name, fleet.hosts[pair.second].name}}}),
        pair);
  };
  root.set("rounds", fleet.rounds);
  root.set("exclude", null_if_empty(fleet.exclude));
  root.set("measures", mapped(fleet.measures, measure_result_value));
  root.set("hosts", mapped(fleet.hosts, host_result_value));
  root.set("links", mapped(fleet.bad_links(), [&](const PairResult* link) { return pair_value(*link); }));
  root.set("pairs", mapped(fleet.pairs, pair_value));
}

}  // namespace paceline::engine
