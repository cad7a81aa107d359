#include "engine/fleet/fleet_advice.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/fleet/host_verdicts.h"
#include "engine/search/scores.h"
#include "engine/verdicts/advice.h"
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
    const bool lacks_a_floors_metric = say_what_was_not_measured();
    result_.answer = join(sentences_, " ");
    for (const Check& check : checks_) add_notes(check);
    if (design_.measures.empty() && !names_with(HostVerdict::kHealthy).empty())
      result_.notes.emplace_back(
          "Speed was not compared, as there is no goal; give one, such as --goal step_time_ms.");
    const bool has_result = std::ranges::any_of(
        fleet_.hosts, [](const HostResult& host) { return host.verdict != HostVerdict::kUntested; });
    result_.exit_status = has_bad_news_                          ? kExitBadNews
                          : has_result && !lacks_a_floors_metric ? kExitGood
                                                                 : kExitCouldNotRun;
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

  /// Says what is wrong with every node alike, for which draining is no cure.
  void say_what_all_share() {
    for (const Check& check : checks_) {
      if (check.never_passes()) {
        const auto failed = std::ranges::find(check.trials, TrialStatus::kFailed,
                                              [](const Trial* trial) { return trial->outcome->status; });
        say_bad_news(fmt::format("{} passed on no node, so it can single out none ({}).", subject(check),
                                 trouble_text(*(*failed)->outcome)));
        result_.next =
            "`paceline run` shows why a job fails. If it fails only because every group held a bad node, use "
            "smaller groups.";
      }
      const stats::Count failures = check.symptoms.front().standings.unexplained;
      if (check.has_peers() && !check.never_passes() && 3 * failures.events >= failures.trials &&
          failures.events > 2) {
        say_bad_news(fmt::format("{} fails in {} of its trials, and no node is proven to cause that.",
                                 subject(check), format_percent(failures.rate())));
        result_.next =
            "Look for the cause in the job: `paceline run --try all` tests the known mitigations. If many "
            "nodes may be bad, use smaller groups.";
      }
      for (const auto& [measure, yardstick, standings] : check.symptoms) {
        if (!yardstick.misses_floor) continue;
        say_bad_news(fmt::format(
            "The fleet as a whole misses the floor: {} is typically {}, and the floor is {}.",
            measure->goal.metric, format_number(yardstick.typical), format_number(*measure->floor)));
        result_.next =
            "Look for what the nodes share, such as the fabric, the driver or the job's settings, before you "
            "drain any.";
      }
    }
  }

  void say_which_to_drain() {
    constexpr std::size_t kMostReasons = 3;
    const auto bad = those(fleet_.hosts, [](const HostResult& host) { return host.needs_draining; });
    if (bad.empty()) return;
    const launch::Exclusion exclusion =
        launch::exclusion_of(state_.experiment().target, mapped(bad, &HostResult::name));
    fleet_.exclude = exclusion.list;
    result_.next = "The exclude list is " + exclusion.list + ". " + exclusion.advice;
    result_.commands = exclusion.commands;
    std::vector<std::string> parts;
    if (bad.size() <= kMostReasons) {
      parts = mapped(bad, [](const HostResult& host) {
        return fmt::format("{} is {}: {}", host.name, kHostVerdicts[host.verdict], host.reason);
      });
    } else {
      for (const HostVerdict verdict : {HostVerdict::kFailing, HostVerdict::kSlow}) {
        const auto names = mapped(those(bad, [&](const HostResult& host) { return host.verdict == verdict; }),
                                  &HostResult::name);
        if (!names.empty())
          parts.push_back(fmt::format("{} {} {}", some_names(names), names.size() == 1 ? "is" : "are",
                                      kHostVerdicts[verdict]));
      }
    }
    say_bad_news(fmt::format("Drain {} of {}. {}.", bad.size(), count_of(std::ssize(fleet_.hosts), "node"),
                             join(parts, ". ")));
  }

  void say_what_is_wrong() {
    say_what_all_share();
    say_which_to_drain();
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
          "Read the reasons in the table. Where they are counts of trials, smaller groups, more nodes or "
          "more rounds (--min-rounds and --max-rounds) will settle them.";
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

  /// Says so when the built-in checks missed the GPUs, or no trial gave a measure. True when that has a
  /// floor.
  bool say_what_was_not_measured() {
    for (const Check& check : checks_) {
      const CaseResult& each = result_.cases[check.case_index];
      if (state_.case_at(check.case_index).job.workload != "node-check" || !each.metrics.contains("gpus"))
        continue;
      if (const auto gpus = std::llround(each.metrics.at("gpus").value); gpus > 0) {
        result_.notes.push_back(fmt::format("The checks used {} on a typical node.", count_of(gpus, "GPU")));
      } else {
        sentences_.emplace_back("The checks saw no GPU, and tested CPUs.");
      }
    }
    if (lacks_all_measures(design_, checks_)) return false;
    bool has_floor = false;
    for (const Fleet::Measure& measure : design_.measures) {
      const auto is_same = [&](const MeasureResult& each) {
        return each.measure.goal.metric == measure.goal.metric;
      };
      if (std::ranges::any_of(fleet_.measures, is_same)) continue;
      sentences_.push_back("No trial gave " + measure.goal.metric + ".");
      has_floor |= measure.floor.has_value();
    }
    return has_floor;
  }

  /// A link that fell back on TCP says nothing of the GPUs' own network.
  void note_links_over_tcp(const Check& check) {
    const auto is_fallback = [&](const Trial* trial) {
      return !trial->outcome->gpu_vendor.empty() &&
             std::ranges::any_of(trial->outcome->notes, [](const std::string& note) {
               return note.starts_with("measured over TCP");
             });
    };
    if (const auto count = std::ranges::count_if(check.trials, is_fallback); count > 0) {
      result_.notes.push_back(
          fmt::format("{} measured over TCP, and not with NCCL between GPUs, in {} of {}.", subject(check),
                      count, count_of(std::ssize(check.trials), "trial")));
    }
  }

  /// The typical host may be the slow one, which only the user can tell from a second kind of hardware.
  void note_better_hosts(const Check& check, const Fleet::Measure& measure, const Yardstick& yardstick) {
    const std::string& metric = measure.goal.metric;
    const auto is_better = [&](const HostResult& host) {
      return host.metrics.contains(metric) &&
             sign_of(measure.goal) * (host.metrics.at(metric) - yardstick.typical) >
                 2 * yardstick.margin * std::abs(yardstick.typical);
    };
    // A host's figure is that of the first check that gives the metric.
    const auto first = std::ranges::find(fleet_.measures, metric,
                                         [](const MeasureResult& each) { return each.measure.goal.metric; });
    const auto better = mapped(those(fleet_.hosts, is_better), &HostResult::name);
    if (better.empty() || first->check != state_.case_at(check.case_index).name) return;
    result_.notes.push_back(
        fmt::format("{} did far better in {} than the typical {}. If the nodes are of one kind, the others "
                    "are slow; a floor would name them.",
                    some_names(better), metric, format_number(yardstick.typical)));
  }

  /// What the trials' own evidence says is a lead where the groups could not tell suspects apart.
  void note_hosts_in_findings(const Check& check) {
    const std::vector<std::string> suspects = names_with(HostVerdict::kSuspect);
    std::map<std::string, int> mentions;
    for (const Trial* trial : check.trials) {
      if (trial->outcome->status != TrialStatus::kFailed || trial->outcome->findings.empty()) continue;
      for (const std::string& host : trial->outcome->findings.front().hosts) ++mentions[host];
    }
    std::erase_if(mentions,
                  [&](const auto& entry) { return std::ranges::count(suspects, entry.first) == 0; });
    if (suspects.size() < 2 || mentions.empty()) return;
    const auto counted = mapped(
        mentions, [](const auto& entry) { return entry.first + " in " + count_of(entry.second, "trial"); });
    result_.notes.push_back("Of the suspects, the failures' own evidence pointed to " + some_names(counted) +
                            ".");
  }

  void note_untried_pairs(const Check& check) {
    const auto is_healthy = [&](std::size_t host) {
      return fleet_.hosts[host].verdict == HostVerdict::kHealthy;
    };
    const auto healthy = std::ranges::count_if(check.entrants, is_healthy);
    const auto tried = std::ranges::count_if(fleet_.pairs, [&](const PairResult& pair) {
      return is_healthy(pair.first) && is_healthy(pair.second) && pair.passed + pair.failed > 0;
    });
    if (tried >= healthy * (healthy - 1) / 2) return;
    result_.notes.push_back(fmt::format(
        "{} of the {} pairs of healthy nodes ran together, so a bad link may have been missed.{}", tried,
        healthy * (healthy - 1) / 2, design_.all_pairs ? "" : " --all-pairs tries every one."));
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
    if (check.symptoms.size() == 1 || checks_.size() == 1) {
      notes.push_back(
          fmt::format("{} ran at least {} on each healthy node, which would show one that fails {} of its "
                      "jobs. --min-rounds looks for rarer faults.",
                      subject(check), count_of(check.fewest_trials, "time"),
                      format_percent(1 - std::pow(stats::kAlpha, 1.0 / check.fewest_trials))));
    }
    for (const auto& [measure, yardstick, standings] : check.symptoms) {
      if (measure == nullptr) continue;
      note_better_hosts(check, *measure, yardstick);
      if (!check.has_peers() && !measure->floor) {
        notes.push_back(measure->goal.metric + " was not judged, as it had neither peers nor a floor.");
      } else if (yardstick.margin > 1.2 * measure->goal.tolerance) {
        notes.push_back(fmt::format(
            "{} varies so much between trials that a node must fall short by over {} to be named.",
            measure->goal.metric, format_percent(yardstick.margin)));
      }
    }
    const auto lacks_floor = [](const Symptom& symptom) {
      return symptom.measure != nullptr && !symptom.measure->floor;
    };
    if (check.group_size > 2 && std::ranges::any_of(check.symptoms, lacks_floor)) {
      notes.push_back(
          fmt::format("If nearly every group of {} holds a slow node, none stands out. Smaller groups or a "
                      "floor would show that.",
                      check.group_size));
    }
    note_hosts_in_findings(check);
    note_links_over_tcp(check);
    if (&*std::ranges::find(checks_, check.group_size, &Check::group_size) == &check && check.group_size == 2)
      note_untried_pairs(check);
  }

  const RunState& state_;
  const Fleet& design_;
  const std::vector<Check>& checks_;
  Result& result_;
  FleetResult& fleet_;
  std::vector<std::string> sentences_;
  bool has_bad_news_ = false;
};

}  // namespace

void advise_on_fleet(const RunState& state, const std::vector<Check>& checks, Result& result) {
  FleetAdviser(state, checks, result).run();
}

}  // namespace paceline::engine
