#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/history.h"
#include "engine/verdicts/verdict.h"

namespace paceline::engine {

/// The same culprit in several trials, with the first one's evidence.
struct RepeatedFinding {
  Finding finding;
  std::vector<int> trials;
};

/// The trials of one case that did not pass for one reason.
struct Trouble {
  TrialStatus status = TrialStatus::kFailed;
  Cause cause = Cause::kUnknown;
  /// The first one's.
  std::string evidence;
  std::vector<int> trials;
};

struct CaseResult {
  std::string name;
  Value params;
  /// What it sets otherwise than the baseline.
  Variables variables;
  bool differs_only_in_variables = true;
  /// For a combination, the names of its cases.
  std::vector<std::string> parts;
  /// A combination that was tried on the way, and never beside the baseline.
  bool only_screened = false;

  /// Of all trials that ended. The rest is from complete rounds.
  int passed = 0;
  int failed = 0;
  int errors = 0;
  std::optional<stats::Estimate> failure_rate;
  Judgement judgement;
  std::optional<TimeRatio> time;
  std::map<std::string, stats::Estimate> metrics;

  /// Both with the commonest first.
  std::vector<RepeatedFinding> findings;
  std::vector<Trouble> troubles;
};

struct Result {
  std::string name;
  std::int64_t seed = 0;
  std::optional<Goal> goal;
  LogSettings logs;
  bool finished = false;
  std::size_t trials = 0;
  std::vector<CaseResult> cases;
  std::size_t baseline = 0;
  /// The case to use: the best cure, or with a goal the best case that never failed.
  std::optional<std::size_t> best;

  /// One or two sentences.
  std::string answer;
  std::vector<std::string> notes;
  /// What to do now, and the commands for it.
  std::string next;
  std::vector<std::string> commands;
  int exit_status = 0;
};

/// `folder` is only named in the advice.
Result make_result(const History& history, const fs::path& folder);

/// result.json
Value to_value(const Result& result);

}  // namespace paceline::engine
