#include "engine/verdicts/advice.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/planners/planner.h"
#include "engine/run_folder.h"
#include "engine/verdicts/notes.h"
#include "engine/verdicts/pasteable.h"
#include "engine/verdicts/screening.h"
#include "launch/make_job.h"

namespace paceline::engine {
namespace {

/// An Adviser writes the answer and the next step for a finished run that is no search.
class Adviser {
 public:
  Adviser(const RunState& state, const fs::path& folder, Result& result)
      : state_(state),
        experiment_(state.experiment()),
        folder_(folder),
        result_(result),
        baseline_(result.cases[experiment_.baseline]) {}

  void run() {
    if (!result_.compares_cases()) {
      on_listed_cases();
    } else if (baseline_.passed + baseline_.failed == 0) {
      result_.answer = fmt::format("No trial of {} could run.", baseline_.name);
      result_.next = "Mend the error above, and run again.";
    } else if (result_.goal) {
      on_goal();
    } else if (baseline_.failed == 0) {
      on_clean_baseline();
    } else {
      on_failing_baseline();
    }
    result_.answer += describe_grouped_cases(result_);
    if (const auto unrun = never_ran(); !unrun.empty())
      result_.answer += " " + names(unrun) + (result_.compares_cases() ? " never ran." : " never started.");
  }

 private:
  static std::string failures(const CaseResult& each) {
    return fmt::format("{} of {}", each.failed, count_of(each.passed + each.failed, "trial")) +
           (each.errors > 0 ? " (besides " + count_of(each.errors, "error") + ")" : "");
  }

  std::vector<CaseResult> with_verdict(Verdict verdict) const {
    return those(result_.cases, [&](const auto& each) {
      return each.judgement.verdict == verdict && each.is_shown() && !each.ran_only_in_groups();
    });
  }

  std::vector<CaseResult> never_ran() const {
    return those(result_.cases, [](const auto& each) { return each.trials() == 0 && each.groups.empty(); });
  }

  static std::string names(const std::vector<CaseResult>& cases) {
    return some_names(mapped(cases, &CaseResult::name));
  }

  std::string run_again(const std::string& options) const {
    return "paceline run " + pasteable_word((folder_ / kExperimentFile).string()) + " " + options;
  }

  void recommend(const CaseResult& each, const std::string& lead) {
    std::vector<std::string> unstored;
    for (auto [name, value] : each.variables) {
      if (value.kind != Text::Kind::kSecret) value.text = launch::with_params(value.text, each.params);
      if (can_be_exported(name, value)) {
        result_.commands.push_back(export_command(name, value));
      } else {
        unstored.push_back(name);
      }
    }
    const bool has_commands = !result_.commands.empty();
    const bool is_more_than_variables = !each.differs_only_in_variables || each.variables.empty();
    result_.next = lead;
    if (is_more_than_variables)
      result_.next +=
          fmt::format(", use the settings of {} in {}", each.name, (folder_ / kExperimentFile).string());
    if (unstored.empty()) {
      result_.next += !is_more_than_variables ? ", set:" : has_commands ? ", which include:" : ".";
      return;
    }
    result_.next += fmt::format(
        ", {} {} as the case {} does in your own file or command line. Paceline stores no value that holds a "
        "secret.{}",
        is_more_than_variables ? "and set" : "set", join(unstored, ", "), each.name,
        has_commands ? " Also set:" : "");
  }

  /// With `trials: auto`, other cases run only once the baseline has failed. That suits cures, and no sweep.
  void advise_on_rare_fault() {
    constexpr int kTrialsForRareFault = 30;
    bool has_only_cures = true;
    for (std::size_t index = 0; index < result_.cases.size(); ++index) {
      has_only_cures &= index == experiment_.baseline || (result_.cases[index].differs_only_in_variables &&
                                                          !state_.case_at(index).job.mitigations.empty());
    }
    const int more = std::min(kMaxTrials, std::max(kTrialsForRareFault, 3 * *experiment_.trials()));
    result_.next = has_only_cures ? "If you are after a rare fault, let Paceline choose the number of trials:"
                                  : "If you are after a rare fault, run more trials of each case:";
    result_.commands = {run_again(has_only_cures ? "--trials auto" : fmt::format("--trials {}", more))};
  }

  /// False when more trials would settle nothing.
  bool ask_for_more_trials() {
    int needed = 0;
    for (const CaseResult& each : with_verdict(Verdict::kInconclusive))
      needed = std::max(needed, each.judgement.trials_needed.value_or(0));
    if (needed == 0) return false;
    if (const auto* fixed = std::get_if<Fixed>(&experiment_.design); fixed != nullptr && fixed->stop_after) {
      result_.next = "The baseline stops too early to settle it. Let Paceline choose the number of trials:";
      result_.commands = {run_again("--trials auto")};
      return true;
    }
    result_.next = fmt::format("About {} a case would settle it:", count_of(needed, "trial"));
    const auto allowed = static_cast<int>(most_trials(experiment_) / experiment_.cases.size());
    const int room = std::min(kMaxTrials, 2 * std::max(needed, allowed));
    result_.commands = {run_again(experiment_.trials() ? fmt::format("--trials {}", needed)
                                                       : fmt::format("--max-trials {}", room))};
    return true;
  }

  void on_listed_cases() {
    const auto failed = those(result_.cases, [](const auto& each) { return each.failed > 0; });
    const auto erred =
        those(result_.cases, [](const auto& each) { return each.failed == 0 && each.errors > 0; });
    std::vector<std::string> sentences;
    if (!failed.empty()) sentences.push_back(names(failed) + " failed.");
    if (!erred.empty()) sentences.push_back(names(erred) + " could not run to the end.");
    if (sentences.empty()) sentences.push_back(all_passed());
    result_.answer = join(sentences, " ");
  }

  std::string all_passed() const {
    return result_.trials == 1 ? "The trial passed." : fmt::format("All {} trials passed.", result_.trials);
  }

  void on_goal() {
    const std::string& metric = result_.goal->metric;
    if (!baseline_.metrics.contains(metric)) {
      advise_on_missing_metric("No passing trial of " + baseline_.name, baseline_, result_);
    } else if (result_.cases.size() == 1) {
      result_.answer =
          fmt::format("The median {} is {}.", metric, format_number(baseline_.metrics.at(metric).value));
    } else if (result_.best && result_.best != experiment_.baseline) {
      const CaseResult& best = result_.cases[*result_.best];
      const bool is_mean =
          has_slow_trials(state_, *result_.best) || has_slow_trials(state_, experiment_.baseline);
      result_.answer = fmt::format("{} is faster {}: its {} is {} the baseline's.", best.name,
                                   is_mean ? "on average, slow trials included" : "in a typical trial",
                                   metric, describe_ratio(*best.judgement.goal_ratio));
      recommend(best, "To gain this");
    } else if (result_.best) {
      result_.answer = fmt::format("No case that always passed is faster than {}.", baseline_.name);
      result_.next = "Keep the baseline's settings.";
    } else {
      result_.answer = fmt::format("The trials do not show which case has the best {}.", metric);
      if (!ask_for_more_trials()) result_.next = "Mend the failures above first.";
    }
  }

  void on_clean_baseline() {
    const auto failing = those(result_.cases, [](const auto& each) { return each.failed > 0; });
    int errors = 0;
    for (const CaseResult& each : result_.cases) errors += each.errors;
    const std::string bound = format_percent(baseline_.failure_rate->interval->high);
    if (!failing.empty()) {
      result_.answer = fmt::format("{} never failed, but {} did.", baseline_.name, names(failing));
      result_.next = "Keep the baseline's settings.";
      return;
    }
    const std::vector<CaseResult> unrun = never_ran();
    result_.answer = errors > 0      ? fmt::format("No trial failed, but {} could not run.", errors)
                     : unrun.empty() ? all_passed()
                                     : fmt::format("Only {} ran, and it passed {}.", baseline_.name,
                                                   count_of(baseline_.passed, "trial"));
    if (result_.cases.size() == 1 && experiment_.trials()) return;
    result_.answer += fmt::format(" The failure rate of {} is below {}.", baseline_.name, bound);
    if (experiment_.trials()) {
      advise_on_rare_fault();
    } else if (std::ranges::count(unrun, false, &CaseResult::differs_only_in_variables) > 0) {
      result_.next =
          "With trials: auto and no goal, the other cases run only once the baseline has failed. To run them "
          "all, give a goal or a number of trials:";
      result_.commands = {run_again("--trials 5")};
    } else {
      result_.next =
          "Make the fault likelier with longer runs or more ranks, or lower give_up_below and raise "
          "max_trials.";
    }
  }

  /// For the baseline's commonest failure. Of its trials, one with a finding tells the most.
  Remedy baseline_remedy() const {
    const Trouble& trouble = *std::ranges::find(baseline_.troubles, TrialStatus::kFailed, &Trouble::status);
    const auto outcome_of = [&](int number) -> const Outcome& {
      return *state_.trials()[state_.trials_of(experiment_.baseline)[number - 1]].outcome;
    };
    const int telling = std::ranges::max(trouble.trials, {},
                                         [&](int number) { return !outcome_of(number).findings.empty(); });
    return remedy_for(outcome_of(telling), state_.case_at(experiment_.baseline).job.trace.has_value());
  }

  void advise_remedy(const Remedy& remedy) {
    result_.next = remedy.text;
    const bool may_be_a_race = remedy.kind == Remedy::Kind::kUnknown && baseline_.passed > 0;
    if (may_be_a_race)
      result_.next += " If the job's own code is not to blame, look for a setting that cures it:";
    if (may_be_a_race || remedy.kind == Remedy::Kind::kSetting) result_.commands = {run_again("--try all")};
    if (remedy.kind == Remedy::Kind::kTrace) result_.commands = {run_again("--trace")};
  }

  void on_failing_baseline() {
    const std::string lead = fmt::format("{} failed {}", baseline_.name, failures(baseline_));
    const auto masked = with_verdict(Verdict::kMasked);
    if (result_.best) {
      const CaseResult& best = result_.cases[*result_.best];
      result_.answer = fmt::format("{} {}: it failed {}, and {}.", best.name,
                                   best.failed == 0 ? "cures the fault" : "helps, but is no complete cure",
                                   failures(best), lead);
      recommend(best, best.failed == 0 ? "To avoid the fault" : "To make the fault rarer");
    } else if (!masked.empty()) {
      result_.answer = fmt::format("{}. {} fails less but takes {} as long, so it may only hide a race.",
                                   lead, masked.front().name, describe_ratio(masked.front().time->ratio));
      recommend(masked.front(), "As a stopgap, and a clue for the vendor");
    } else if (result_.cases.size() == 1) {
      result_.answer = baseline_.passed + baseline_.failed == 1 ? "The trial failed." : lead + ".";
      advise_remedy(baseline_remedy());
    } else if (ask_for_more_trials()) {
      result_.answer = fmt::format("{}. {} never failed, but so few trials prove nothing.", lead,
                                   names(with_verdict(Verdict::kInconclusive)));
    } else if (std::ranges::any_of(result_.cases, &CaseResult::ran_only_in_groups)) {
      result_.answer = lead + ", and its trials ran out before the screen found a cure.";
      result_.next = "Allow more trials:";
      result_.commands = {
          run_again(fmt::format("--max-trials {}", std::min(kMaxTrials, 2 * baseline_.trials())))};
    } else if (const auto untested = with_verdict(Verdict::kInconclusive); !untested.empty()) {
      result_.answer = fmt::format("{}. No cure is shown: {} had errors, in which the fault may hide.", lead,
                                   names(untested));
      result_.next = "Mend the errors above, and run again.";
    } else {
      result_.answer = lead + ", and no case cures the fault.";
      if (const Remedy remedy = baseline_remedy();
          remedy.kind == Remedy::Kind::kMend || remedy.kind == Remedy::Kind::kTrace) {
        advise_remedy(remedy);
        return;
      }
      result_.next = "Try other mitigations, or pack the evidence for your vendor:";
      result_.commands = {"paceline bundle " + pasteable_word(folder_.string())};
    }
  }

  const RunState& state_;
  const Experiment& experiment_;
  const fs::path& folder_;
  Result& result_;
  const CaseResult& baseline_;
};

}  // namespace

std::string describe_ratio(const stats::Estimate& ratio) {
  const auto shown = [](double value) {
    return std::abs(value) < 10 ? fmt::format("{:.2f}", value) : format_number(value);
  };
  const std::string text = shown(ratio.value) + "x";
  return ratio.interval
             ? fmt::format("{} ({} to {})", text, shown(ratio.interval->low), shown(ratio.interval->high))
             : text;
}

void advise_on_missing_metric(const std::string& subject, const CaseResult& sample, Result& result) {
  const std::string& metric = result.goal->metric;
  const std::vector<std::string> known = names_in(sample.metrics);
  result.answer = fmt::format("{} gave the metric {}{}.", subject, metric, did_you_mean(metric, known));
  result.next = known.empty() ? "Mend the failures above first."
                              : fmt::format("Print \"performance: NUMBER {}\", or choose among: {}.", metric,
                                            join(known, ", "));
}

void advise_to_finish(const fs::path& folder, Result& result) {
  result.answer = "The run is not finished, so its verdicts are provisional.";
  result.next = "Finish it:";
  result.commands = {"paceline resume " + pasteable_word(folder.string())};
}

void advise(const RunState& state, const fs::path& folder, Result& result) {
  Adviser(state, folder, result).run();
}

}  // namespace paceline::engine
