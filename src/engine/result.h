#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/bisect/bisect_result.h"
#include "engine/fleet/fleet_result.h"
#include "engine/run_state.h"
#include "engine/verdicts/verdict.h"

namespace paceline::engine {

/// A RepeatedFinding is the same culprit, at the same line, in several trials, with the first one's evidence.
struct RepeatedFinding {
  Finding finding;
  std::vector<int> trials;
};

/// A Trouble gathers the trials of one case that did not pass for the same reason.
struct Trouble {
  TrialStatus status = TrialStatus::kFailed;
  Cause cause = Cause::kUnknown;
  /// The evidence of the first of these trials.
  std::string evidence;
  std::vector<int> trials;
};

/// A CaseResult holds one case's counts, metrics, verdict and faults.
struct CaseResult {
  std::string name;
  Value params;
  /// The variables that the case sets otherwise than the baseline does.
  Variables variables;
  bool differs_only_in_variables = true;
  /// For a combination, the names of its cases.
  std::vector<std::string> parts;
  /// A combination that was tried on the way, and never beside the baseline.
  bool only_screened = false;
  /// A group of a screen, which never met the baseline.
  bool is_group = false;
  /// In a screen, the names of the groups that the case ran in.
  std::vector<std::string> groups;
  /// With the verdict `kClearedInGroup`, the smallest of those groups that failed.
  std::string cleared_by;

  /// These three count every trial that ended. The figures below come from complete rounds only.
  int passed = 0;
  int failed = 0;
  int errors = 0;
  std::optional<stats::Estimate> failure_rate;
  Judgement judgement;
  std::optional<TimeRatio> time;
  std::map<std::string, stats::Estimate> metrics;
  /// The figure by which a search ranks the point. A point that cannot win has none.
  std::optional<double> score;

  /// Both lists have the commonest first.
  std::vector<RepeatedFinding> findings;
  std::vector<Trouble> troubles;

  int trials() const { return passed + failed + errors; }
  /// Whether the case ran, but only together with others.
  bool ran_only_in_groups() const { return trials() == 0 && !groups.empty(); }
  /// The sets of cases that were only tried on the way are left to result.json.
  bool is_shown() const { return !only_screened && !is_group; }
};

/// An Effect is what a search saw of one parameter.
struct Effect {
  struct Level {
    std::string value;
    /// The best score of a point with this value that never failed.
    std::optional<double> best;
    int points = 0;
    int failed = 0;
  };

  std::string parameter;
  /// From 0 to 1: how much of the spread in the scores goes with it, alone or with others.
  std::optional<double> share;
  /// Only the values that were tried.
  std::vector<Level> levels;
};

/// A SearchResult is the result's part for a search, whose cases are its points.
struct SearchResult {
  struct Step {
    std::size_t case_index = 0;
    /// Nothing when the trial did not pass or did not print the metric.
    std::optional<double> score;
    bool is_rerun = false;
  };

  Search::Method method = Search::Method::kGrid;
  /// How many points `where` allows. Nothing when they are too many to count.
  std::optional<std::size_t> points;
  std::vector<std::size_t> ties;
  /// A step for each trial that ended, in the order in which they were planned.
  std::vector<Step> progress;
  /// The parameter that matters most comes first.
  std::vector<Effect> effects;
};

/// A Comparison is the result's part for the designs that compare each case with a baseline.
struct Comparison {
  std::size_t baseline = 0;
};

/// A Listing is the result's part for cases that only ran in their order.
struct Listing {};

/// A Result holds all that the reports say of a run.
struct Result {
  std::string name;
  std::int64_t seed = 0;
  std::optional<Goal> goal;
  LogSettings logs;
  bool finished = false;
  std::size_t trials = 0;
  std::vector<CaseResult> cases;
  /// The case to use: the best cure, or with a goal the best case that never failed.
  std::optional<std::size_t> best;
  std::variant<Comparison, SearchResult, Listing, FleetResult, BisectResult> design;

  /// What the run found, in one or two sentences.
  std::string answer;
  std::vector<std::string> notes;
  /// What to do now, and the commands for it.
  std::string next;
  std::vector<std::string> commands;
  int exit_status = 0;

  /// Only a `Comparison` has one.
  std::optional<std::size_t> baseline() const;
  /// These three are null for any other design.
  const SearchResult* search() const { return std::get_if<SearchResult>(&design); }
  const FleetResult* fleet() const { return std::get_if<FleetResult>(&design); }
  const BisectResult* bisect() const { return std::get_if<BisectResult>(&design); }
  bool compares_cases() const { return std::holds_alternative<Comparison>(design) || search() != nullptr; }
  /// The case that reports lead with: the baseline, or else the best, or else the first.
  std::size_t lead_case() const { return baseline().value_or(best.value_or(0)); }
};

/// Judges the run's cases. `folder` is not read, but only named in the advice.
Result make_result(const RunState& state, const fs::path& folder);

/// Returns the content of result.json.
Value to_value(const Result& result);

}  // namespace paceline::engine
