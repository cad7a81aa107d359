#include "engine/verdicts/advice.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "engine/run_folder.h"

namespace paceline::engine {
namespace {

class Adviser {
 public:
  Adviser(const Experiment& experiment, const fs::path& folder, Result& result)
      : experiment_(experiment), folder_(folder), result_(result), baseline_(result.cases[result.baseline]) {}

  void run() {
    if (!result_.compares_cases) {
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
  }

 private:
  static std::string failures(const CaseResult& each) {
    return fmt::format("{} of {}", each.failed, count_of(each.passed + each.failed, "trial")) +
           (each.errors > 0 ? " (besides " + count_of(each.errors, "error") + ")" : "");
  }

  std::vector<const CaseResult*> with_verdict(Verdict verdict) const {
    std::vector<const CaseResult*> found;
    for (const CaseResult& each : result_.cases) {
      if (each.judgement.verdict == verdict && !each.only_screened) found.push_back(&each);
    }
    return found;
  }

  static std::string names(const std::vector<const CaseResult*>& cases) {
    std::vector<std::string> all;
    all.reserve(cases.size());
    for (const CaseResult* each : cases) all.push_back(each->name);
    return some_names(all);
  }

  std::string run_again(const std::string& options) const {
    return "paceline run " + shell_quote((folder_ / kExperimentFile).string()) + " " + options;
  }

  void recommend(const CaseResult& each, const std::string& lead) {
    for (const auto& [name, value] : each.variables)
      result_.commands.push_back("export " + name + "=" + typed_form(value));
    if (!each.differs_only_in_variables || each.variables.empty()) {
      result_.next = fmt::format("{}, use the settings of {} in {}{}", lead, each.name,
                                 (folder_ / kExperimentFile).string(),
                                 each.variables.empty() ? "." : ", which include:");
    } else {
      result_.next = lead + ", set:";
    }
  }

  /// False when more trials would settle nothing.
  bool ask_for_more_trials() {
    int needed = 0;
    for (const CaseResult* each : with_verdict(Verdict::kInconclusive))
      needed = std::max(needed, each->judgement.trials_needed.value_or(0));
    if (needed == 0) return false;
    if (experiment_.stop_after) {
      result_.next = "The baseline stops too early to settle it. Let Paceline choose the number of trials:";
      result_.commands = {run_again("--trials auto")};
      return true;
    }
    result_.next = fmt::format("About {} a case would settle it:", count_of(needed, "trial"));
    const int room = std::min(kMaxTrials, std::max(2 * needed, 2 * experiment_.max_trials));
    result_.commands = {run_again(experiment_.trials ? fmt::format("--trials {}", needed)
                                                     : fmt::format("--max-trials {}", room))};
    return true;
  }

  void on_listed_cases() {
    std::vector<const CaseResult*> failed;
    std::vector<const CaseResult*> erred;
    std::vector<const CaseResult*> unrun;
    for (const CaseResult& each : result_.cases) {
      if (each.failed > 0) failed.push_back(&each);
      if (each.failed == 0 && each.errors > 0) erred.push_back(&each);
      if (each.passed + each.failed + each.errors == 0) unrun.push_back(&each);
    }
    std::vector<std::string> sentences;
    if (!failed.empty()) sentences.push_back(names(failed) + " failed.");
    if (!erred.empty()) sentences.push_back(names(erred) + " could not run to the end.");
    if (sentences.empty()) sentences.push_back(all_passed());
    if (!unrun.empty()) sentences.push_back(names(unrun) + " never started.");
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
    } else if (result_.best && result_.best != result_.baseline) {
      const CaseResult& best = result_.cases[*result_.best];
      result_.answer = fmt::format("{} is faster: its {} is {} the baseline's.", best.name, metric,
                                   describe_ratio(*best.judgement.goal_ratio));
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
    std::vector<const CaseResult*> failing;
    int errors = 0;
    for (const CaseResult& each : result_.cases) {
      if (each.failed > 0) failing.push_back(&each);
      errors += each.errors;
    }
    const std::string bound = format_percent(baseline_.failure_rate->interval->high);
    if (!failing.empty()) {
      result_.answer = fmt::format("{} never failed, but {} did.", baseline_.name, names(failing));
      result_.next = "Keep the baseline's settings.";
      return;
    }
    result_.answer =
        errors > 0 ? fmt::format("No trial failed, but {} could not run.", errors) : all_passed();
    if (result_.cases.size() == 1 && experiment_.trials) return;
    result_.answer += fmt::format(" The failure rate of {} is below {}.", baseline_.name, bound);
    if (experiment_.trials) {
      result_.next = "If you are after a rare fault, let Paceline choose the number of trials:";
      result_.commands = {run_again("--trials auto")};
    } else {
      result_.next =
          "Make the fault likelier with longer runs or more ranks, or lower give_up_below and raise "
          "max_trials.";
    }
  }

  void after_baseline_alone() {
    const Cause cause = baseline_.troubles.front().cause;
    const bool may_hang = cause == Cause::kTimeLimit || cause == Cause::kCollectiveTimeout;
    if (may_hang && !experiment_.cases[result_.baseline].job.trace) {
      result_.next =
          "If it hangs, a trace will name the rank (and --hang-timeout TIME would stop it sooner):";
      result_.commands = {run_again("--trace")};
    } else if (cause != Cause::kUserError &&
               (baseline_.passed > 0 || (may_hang && !baseline_.findings.empty()))) {
      result_.next = "Look for a setting that cures it (--try also takes your own, as VARIABLE=VALUE):";
      result_.commands = {run_again("--try all")};
    }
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
                                   lead, masked.front()->name, describe_ratio(masked.front()->time->ratio));
      recommend(*masked.front(), "As a stopgap, and a clue for the vendor");
    } else if (result_.cases.size() == 1) {
      result_.answer = baseline_.passed + baseline_.failed == 1 ? "The trial failed." : lead + ".";
      after_baseline_alone();
    } else if (ask_for_more_trials()) {
      result_.answer = fmt::format("{}. {} never failed, but so few trials prove nothing.", lead,
                                   names(with_verdict(Verdict::kInconclusive)));
    } else if (const auto untested = with_verdict(Verdict::kInconclusive); !untested.empty()) {
      result_.answer = fmt::format("{}. No cure is shown: {} had errors, in which the fault may hide.", lead,
                                   names(untested));
      result_.next = "Mend the errors above, and run again.";
    } else {
      result_.answer = lead + ", and no case cures the fault.";
      result_.next = "Try other mitigations, or pack the evidence for your vendor:";
      result_.commands = {"paceline bundle " + shell_quote(folder_.string())};
    }
  }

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

std::string some_names(std::vector<std::string> names, std::string_view separator) {
  constexpr std::size_t kMostNamed = 4;
  const std::size_t count = names.size();
  names.resize(std::min(count, kMostNamed));
  return join(names, separator) + (count > kMostNamed ? fmt::format(" and {} more", count - kMostNamed) : "");
}

void advise_on_missing_metric(const std::string& subject, const CaseResult& sample, Result& result) {
  const std::string& metric = result.goal->metric;
  std::vector<std::string> known;
  known.reserve(sample.metrics.size());
  for (const auto& entry : sample.metrics) known.push_back(entry.first);
  result.answer = fmt::format("{} gave the metric {}{}.", subject, metric, did_you_mean(metric, known));
  result.next = known.empty() ? "Mend the failures above first."
                              : fmt::format("Print \"performance: NUMBER {}\", or choose among: {}.", metric,
                                            join(known, ", "));
}

void advise_to_finish(const fs::path& folder, Result& result) {
  result.answer = "The run is not finished, so its verdicts are provisional.";
  result.next = "Finish it:";
  result.commands = {"paceline resume " + shell_quote(folder.string())};
}

void advise(const Experiment& experiment, const fs::path& folder, Result& result) {
  Adviser(experiment, folder, result).run();
}

}  // namespace paceline::engine
