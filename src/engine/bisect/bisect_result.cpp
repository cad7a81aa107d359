#include "engine/bisect/bisect_result.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "base/errors.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/bisect/bisect_evidence.h"
#include "engine/result.h"
#include "engine/run_folder.h"
#include "engine/verdicts/advice.h"
#include "engine/verdicts/pasteable.h"
#include "stats/summary.h"

namespace paceline::engine {
namespace {

/// A BisectConclusion puts a bisection's evidence into its result, and into words.
class BisectConclusion {
 public:
  BisectConclusion(const RunState& state, const Bisect& design, const fs::path& folder, Result& result)
      : state_(state),
        design_(design),
        folder_(folder),
        result_(result),
        evidence_(weigh_bisection(state, design)),
        noun_(design.commits.empty() ? "case" : "commit") {}

  void run() {
    find_range();
    for (std::size_t index = 0; index < result_.cases.size(); ++index) {
      result_.cases[index].judgement.verdict = Verdict::kNotCompared;
      if (result_.cases[index].trials() > 0) add_tried(index);
    }
    if (own_.range) {
      tell_of_change();
    } else if (own_.verdict == Own::kUntestable) {
      tell_of_untestable_end();
    } else {
      tell_of_no_change();
    }
    add_notes();
    result_.design = std::move(own_);
  }

 private:
  using Own = BisectResult::Verdict;
  using Side = BisectResult::Side;

  std::string label(std::size_t index) const {
    constexpr std::size_t kShortHash = 12;
    return result_.cases[index].name.substr(0, design_.commits.empty() ? std::string::npos : kShortHash);
  }

  void set_range(Own verdict, Gap gap) {
    own_.verdict = verdict;
    own_.range = {gap.good + 1, gap.bad};
    if (verdict != Own::kGradual) own_.range->confidence = std::min(1.0, evidence_.chance_in(gap));
    own_.ratio = ratio_across(gap);
  }

  void find_range() {
    const Gap gap = evidence_.likeliest;
    switch (evidence_.verdict) {
      case BisectEvidence::Verdict::kLocated:
        return set_range(gap.bad == gap.good + 1 ? Own::kFound : Own::kRange, gap);
      case BisectEvidence::Verdict::kGradual:
        return set_range(Own::kGradual, evidence_.ends);
      case BisectEvidence::Verdict::kNoDifference:
        own_.verdict = Own::kNoDifference;
        return;
      case BisectEvidence::Verdict::kUntestable:
        own_.verdict = Own::kUntestable;
        return;
      case BisectEvidence::Verdict::kOpen:
        if (evidence_.is_change_proven && evidence_.posterior.differs >= 1 - stats::kAlpha)
          set_range(Own::kRange, evidence_.credible_gap());
    }
  }

  std::optional<stats::Estimate> ratio_across(Gap gap) const {
    return stats::ratio_estimate(evidence_.tallies[gap.bad].scores, evidence_.tallies[gap.good].scores);
  }

  Side side_of(std::size_t index) const {
    if (!own_.range) return Side::kUnknown;
    if (index == own_.first_bad()) return Side::kFirstBad;
    if (index < own_.range->first) return Side::kGood;
    return index > own_.range->last ? Side::kBad : Side::kCandidate;
  }

  void add_tried(std::size_t index) {
    BisectResult::Tried tried{.index = index,
                              .label = label(index),
                              .subject = design_.commits.empty() ? "" : design_.commits[index].subject,
                              .side = side_of(index),
                              .is_skipped = evidence_.tallies[index].is_skipped};
    CaseResult& each = result_.cases[index];
    std::vector<int> skips;
    for (const std::size_t at : state_.trials_of(index)) {
      const Trial& trial = state_.trials()[at];
      if (!trial.outcome) continue;
      tried.seconds += trial.outcome->metric(kWallTimeMetric).value_or(0);
      if (asks_to_be_skipped(*trial.outcome)) skips.push_back(trial.number);
    }
    own_.tried.push_back(std::move(tried));
    if (!skips.empty()) count_as_errors(skips, evidence_.tallies[index].failures, each);
  }

  /// The judge knows only that the command exited with a status other than 0.
  static void count_as_errors(const std::vector<int>& skips, stats::Count failures, CaseResult& each) {
    each.failed -= static_cast<int>(skips.size());
    each.errors += static_cast<int>(skips.size());
    each.failure_rate.reset();
    if (failures.trials > 0) each.failure_rate = {failures.rate(), stats::anytime_rate_interval(failures)};
    for (Trouble& trouble : each.troubles)
      std::erase_if(trouble.trials, [&](int number) { return std::ranges::binary_search(skips, number); });
    std::erase_if(each.troubles, [](const Trouble& trouble) { return trouble.trials.empty(); });
    each.troubles.push_back({TrialStatus::kError, Cause::kUnknown,
                             fmt::format("the job exited with {}, which asks to skip it", kCannotTestStatus),
                             skips});
  }

  /// Pools the cases from `first` to `last`, and returns a text such as "3 of 10 trials".
  std::string failures_text(std::size_t first, std::size_t last) const {
    stats::Count pooled;
    for (std::size_t index = first; index <= last; ++index) {
      pooled.events += evidence_.tallies[index].failures.events;
      pooled.trials += evidence_.tallies[index].failures.trials;
    }
    return fmt::format("{} of {}", pooled.events, count_of(pooled.trials, "trial"));
  }

  std::string change_text() const {
    const auto [first, last, confidence] = *own_.range;
    const bool is_one = own_.verdict == Own::kFound;
    if (!design_.goal) {
      return fmt::format(" {} failed {}, and {} before.", failures_text(last, evidence_.ends.bad),
                         is_one ? "from it on" : "from there on",
                         failures_text(evidence_.ends.good, first - 1));
    }
    if (!own_.ratio) return "";
    return fmt::format(" At {}, {} is {} that of {}.", label(last), design_.goal->metric,
                       describe_ratio(*own_.ratio), label(first - 1));
  }

  void tell_of_change() {
    const auto [first, last, confidence] = *own_.range;
    result_.exit_status = kExitBadNews;
    if (own_.verdict == Own::kGradual) {
      result_.answer =
          fmt::format("The last {0} is worse, but no single {0} was found to cost more than {1}.{2}", noun_,
                      format_percent(design_.goal->tolerance), change_text());
      result_.next =
          "The loss seems to come in small steps. To find one of them, lower the goal's tolerance.";
      return;
    }
    // No model of the noise deserves a claim of more.
    const std::string sure = fmt::format("{:.0f}%", std::min(99.0, std::floor(*confidence * 100)));
    if (own_.verdict == Own::kFound) {
      const bool has_subject = !design_.commits.empty() && !design_.commits[last].subject.empty();
      result_.answer =
          fmt::format("The first bad {} is {}{}, with {} confidence.{}", noun_, result_.cases[last].name,
                      has_subject ? " (" + design_.commits[last].subject + ")" : "", sure, change_text());
      return advise_on_culprit(last);
    }
    result_.answer =
        first == last
            ? fmt::format(
                  "The first bad {} is probably {}, but the trials ran out before that was confirmed.{}",
                  noun_, label(last), change_text())
            : fmt::format("The first bad {} is one of the {} from {} to {}, with {} confidence.{}", noun_,
                          last - first + 1, label(first), label(last), sure, change_text());
    result_.next =
        evidence_.verdict == BisectEvidence::Verdict::kLocated
            ? fmt::format(
                  "Only the last of them could be tested. Mend what stops the other {}s, and bisect from {} "
                  "to {} again.",
                  noun_, label(first - 1), label(last))
            : fmt::format("The limit of {} is reached. Bisect from {} to {} again, or raise --max-trials.",
                          count_of(design_.max_trials, "trial"), label(first - 1), label(last));
  }

  void advise_on_culprit(std::size_t index) {
    if (design_.commits.empty()) {
      result_.next = fmt::format("The last good case is {}.", label(index - 1));
      return;
    }
    const std::string& merged = design_.commits[index].merged;
    result_.next = merged.empty() ? "See what it changed:"
                                  : fmt::format(
                                        "It is a merge. To look among the commits that it brought in, bisect "
                                        "again with --git {}..{}. See what it changed:",
                                        label(index - 1), merged);
    result_.commands = {"git diff " + pasteable_word(label(index - 1)) + " " + pasteable_word(label(index))};
  }

  void tell_of_untestable_end() {
    const auto skipped_from = [](const auto& begin, const auto& end) {
      return std::find_if(begin, end, std::not_fn(&CaseTally::is_skipped)) - begin;
    };
    const std::vector<CaseTally>& tallies = evidence_.tallies;
    const bool is_first =
        skipped_from(tallies.begin(), tallies.end()) >= skipped_from(tallies.rbegin(), tallies.rend());
    const std::size_t index = is_first ? 0 : result_.cases.size() - 1;
    const CaseResult& each = result_.cases[index];
    const std::string subject =
        fmt::format("The {} {}, {},", is_first ? "first" : "last", noun_, label(index));
    result_.exit_status = kExitCouldNotRun;
    if (each.troubles.empty()) {
      if (design_.goal) advise_on_missing_metric("No trial of " + label(index), each, result_);
      return;
    }
    const Trouble& trouble = each.troubles.front();
    result_.answer = subject + " cannot be tested, so nothing was bisected: " + trouble.evidence;
    result_.next = trouble.status == TrialStatus::kFailed
                       ? "A trial that fails gives no score. To bisect the failures, leave the goal out. The "
                         "logs are in:"
                       : "Mend the job, or choose ends that can run. The logs are in:";
    result_.commands = {"ls " +
                        pasteable_word((folder_ / trial_folder(each.name, trouble.trials.front())).string())};
  }

  void tell_of_no_change() {
    const auto [first, last] = evidence_.ends;
    const stats::Count at_first = evidence_.tallies[first].failures;
    const stats::Count at_last = evidence_.tallies[last].failures;
    const bool is_settled = own_.verdict == Own::kNoDifference;
    result_.answer =
        is_settled
            ? fmt::format("No {} is named, because the last was not found to be worse than the first.", noun_)
            : fmt::format("{} could not tell whether the last {} is worse than the first.",
                          count_of(static_cast<std::int64_t>(result_.trials), "trial"), noun_);
    if (const auto ratio = ratio_across(evidence_.ends)) {
      result_.answer +=
          fmt::format(" Its {} is {} that of the first.", design_.goal->metric, describe_ratio(*ratio));
    } else {
      result_.answer += fmt::format(" It failed {}, and the first {}.", failures_text(last, last),
                                    failures_text(first, first));
    }
    const bool has_failures = at_first.events + at_last.events > 0;
    result_.exit_status = is_settled && !has_failures ? kExitGood : kExitCouldNotRun;
    if (!is_settled) {
      result_.next = "Raise --max-trials, or make the job show the difference more clearly.";
    } else if (!design_.goal && at_first.events > 0) {
      result_.next = fmt::format(
          "The first {} is not a good one. Start from an earlier one, or check the order and the job.",
          noun_);
    } else {
      result_.next = design_.goal ? fmt::format("A loss within the tolerance of {} counts as none.",
                                                format_percent(design_.goal->tolerance))
                                  : "A fault that strikes less than one trial in ten may have been missed.";
      if (!design_.commits.empty())
        result_.next += " Check that the job uses the commit's own code, and not an installed copy.";
    }
  }

  /// Returns how much worse the gap's later case is, as a logarithm. Duels are blind to drift.
  std::optional<double> step_across(Gap gap) const {
    const auto duels = evidence_.duels.find(gap);
    if (duels == evidence_.duels.end() || duels->second.steps.empty()) return std::nullopt;
    return stats::median(duels->second.steps);
  }

  void add_notes() {
    std::vector<std::string> skipped;
    int failures = 0;
    for (const BisectResult::Tried& tried : own_.tried) {
      if (tried.is_skipped) skipped.push_back(tried.label);
      failures += result_.cases[tried.index].failed;
    }
    if (!skipped.empty()) {
      result_.notes.push_back(fmt::format("{} could not be tested, and {} skipped: {}.",
                                          count_of(std::ssize(skipped), noun_),
                                          skipped.size() == 1 ? "was" : "were", some_names(skipped)));
    }
    if (design_.goal && failures > 0)
      result_.notes.push_back(count_of(failures, "trial") + " failed, and gave no score.");
    if (design_.goal && own_.range && evidence_.verdict == BisectEvidence::Verdict::kOpen) {
      result_.notes.emplace_back(
          "No single step was confirmed, and the range holds only if there is one. A loss that comes by "
          "degrees looks the same.");
    }
    if (!design_.goal || evidence_.verdict != BisectEvidence::Verdict::kLocated) return;
    const auto whole = step_across(evidence_.ends);
    const auto step = step_across(evidence_.likeliest);
    if (whole && step && *whole > 1.6 * *step) {
      result_.notes.push_back(fmt::format(
          "This step costs {}, and the ends differ by {}. There may be another change, before or after it.",
          format_percent(std::expm1(*step)), format_percent(std::expm1(*whole))));
    }
  }

  const RunState& state_;
  const Bisect& design_;
  const fs::path& folder_;
  Result& result_;
  const BisectEvidence evidence_;
  const std::string noun_;
  BisectResult own_;
};

}  // namespace

std::string_view name_of(BisectResult::Verdict verdict) {
  constexpr std::array kNames = {"found", "range", "gradual", "no-difference", "untestable", "inconclusive"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

std::string_view standing_of(const BisectResult::Tried& tried) {
  constexpr std::array kNames = {"", "good", "candidate", "first bad", "bad"};
  return tried.is_skipped ? "skipped" : kNames.at(static_cast<std::size_t>(tried.side));
}

void conclude_bisect(const RunState& state, const Bisect& design, const fs::path& folder, Result& result) {
  BisectConclusion(state, design, folder, result).run();
}

void add_bisect_fields(const Result& result, Value& root) {
  const BisectResult& own = *result.bisect();
  const auto name = [&](std::size_t index) { return Value(result.cases[index].name); };
  Value skipped = Value::list();
  for (const BisectResult::Tried& tried : own.tried) {
    if (tried.is_skipped) skipped.push(name(tried.index));
  }
  const auto& range = own.range;
  root.set("first_bad", own.first_bad() ? name(*own.first_bad()) : Value());
  root.set("bisect", Value::map({{"verdict", name_of(own.verdict)},
                                 {"last_good", range ? name(range->first - 1) : Value()},
                                 {"range", range ? Value::map({{"first", name(range->first)},
                                                               {"last", name(range->last)},
                                                               {"cases", range->last - range->first + 1}})
                                                 : Value()},
                                 {"confidence", range ? Value(range->confidence) : Value()},
                                 {"skipped", std::move(skipped)}}));
}

}  // namespace paceline::engine
