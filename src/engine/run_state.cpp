#include "engine/run_state.h"

#include "engine/search/scores.h"
#include "experiment/space.h"
#include "job/workload_report.h"
#include "launch/make_job.h"
#include "stats/random.h"

namespace paceline::engine {
namespace {

Case combined_case(const Experiment& experiment, const Combination& combination) {
  const JobSpec& baseline = experiment.cases[experiment.baseline].job;
  Case combined{
      .name = combination.name, .job = baseline, .target = experiment.cases[experiment.baseline].target};
  for (const std::size_t part : combination.parts) {
    const JobSpec& job = experiment.cases[part].job;
    for (const auto& [name, value] : changed_variables(job, baseline))
      set_variable(combined.job.env, name, value);
  }
  return combined;
}

}  // namespace

bool is_doubtful_error(const Outcome& outcome) {
  return outcome.status == TrialStatus::kError && outcome.cause != Cause::kNodeFailure;
}

RunState::RunState(Experiment experiment)
    : experiment_(std::move(experiment)),
      own_cases_(experiment_.axes().empty() ? experiment_.cases.size() : 0),
      space_(experiment_.search() ? std::make_shared<Space>(experiment_.cases, *experiment_.search())
                                  : nullptr),
      by_case_(own_cases_),
      counts_(own_cases_) {}

const Case& RunState::case_at(std::size_t index) const {
  return index < own_cases_ ? experiment_.cases[index] : added_cases_[index - own_cases_];
}

const Combination* RunState::combination_at(std::size_t index) const {
  return index < own_cases_ || combinations_.empty() ? nullptr : &combinations_[index - own_cases_];
}

const Point& RunState::point_at(std::size_t index) const {
  return index < own_cases_ ? (*space_->listed())[index] : points_[index];
}

std::vector<const Outcome*> RunState::outcomes(std::size_t case_index) const {
  std::vector<const Outcome*> found;
  for (const std::size_t index : by_case_[case_index]) {
    if (trials_[index].round < complete_rounds_) found.push_back(&*trials_[index].outcome);
  }
  return found;
}

void RunState::provide_secrets(const Environment& known) {
  for (const auto& [name, value] : known) experiment_.secrets[name] = value;
  fetch_secrets(experiment_);
}

void RunState::add_case(Case added) {
  added_cases_.push_back(std::move(added));
  by_case_.emplace_back();
  counts_.emplace_back();
}

void RunState::add_combination(const Combination& added) {
  combinations_.push_back(added);
  add_case(combined_case(experiment_, added));
}

void RunState::plan(const Round& round) {
  if (round.added) add_combination(*round.added);
  for (const Combination& group : round.groups) add_combination(group);
  for (const Point& point : round.points) {
    points_.push_back(point);
    add_case(space_->case_at(point, experiment_.cases));
  }
  for (std::size_t place = 0; const std::size_t index : round.cases) {
    if (space_) tried_points_.insert(point_at(index));
    by_case_[index].push_back(trials_.size());
    trials_.push_back(
        {.case_index = index, .number = static_cast<int>(by_case_[index].size()), .round = rounds()});
    if (!round.hosts.empty()) trials_.back().hosts = round.hosts[place++];
  }
  round_ends_.push_back(trials_.size());
}

void RunState::start(std::size_t trial, std::string handle) {
  ++trials_[trial].attempts;
  trials_[trial].handle = std::move(handle);
}

void RunState::end(std::size_t trial, Outcome outcome) {
  if (space_ && trials_[trial].number == 1) {
    const Goal& goal = *experiment_.goal();
    if (const auto score = score_of(outcome, goal))
      first_scores_.emplace(-sign_of(goal) * *score, trials_[trial].case_index);
  }
  trials_[trial].outcome = std::move(outcome);
  ++ended_;
  while (first_unended_ < trials_.size() && trials_[first_unended_].outcome) ++first_unended_;
  for (; !all_ended() && round_ends_[complete_rounds_] <= first_unended_; ++complete_rounds_) {
    count_round(complete_rounds_ == 0 ? 0 : round_ends_[complete_rounds_ - 1], round_ends_[complete_rounds_]);
  }
}

void RunState::count_round(std::size_t first, std::size_t last) {
  const Outcome* baseline = nullptr;
  for (std::size_t i = first; i < last; ++i) {
    if (trials_[i].case_index == experiment_.baseline) baseline = &*trials_[i].outcome;
  }
  for (std::size_t i = first; i < last; ++i) {
    const Outcome& outcome = *trials_[i].outcome;
    CaseCounts& counts = counts_[trials_[i].case_index];
    const bool passed = outcome.status == TrialStatus::kPassed;
    ++(passed ? counts.passed : outcome.status == TrialStatus::kFailed ? counts.failed : counts.errors);
    if (is_doubtful_error(outcome)) ++counts.doubtful_errors;
    if (baseline == nullptr || baseline == &outcome) continue;
    if (is_doubtful_error(outcome) && baseline->status == TrialStatus::kPassed) ++counts.doubtful_alone;
    const bool is_combination = combination_at(trials_[i].case_index) != nullptr;
    if (!counts.confirmation && (is_combination || screens_in_groups(experiment_)))
      counts.confirmation = is_combination ? confirmations_++ : screened_confirmations_++;
    if (outcome.status == TrialStatus::kError || baseline->status == TrialStatus::kError) continue;
    if (outcome.status != baseline->status) {
      ++(passed ? counts.discordant.baseline_only : counts.discordant.case_only);
    } else if (passed && experiment_.goal()) {
      const auto score = outcome.metric(experiment_.goal()->metric);
      const auto reference = baseline->metric(experiment_.goal()->metric);
      if (score && reference) counts.scores.emplace_back(*score, *reference);
    }
  }
}

bool screens_in_groups(const Experiment& experiment) {
  const auto* triage = std::get_if<Triage>(&experiment.design);
  return triage != nullptr && triage->screen;
}

Job trial_job(const Experiment& experiment, const Case& of, int number, const fs::path& directory) {
  Job job = launch::make_job(of, experiment);
  job.name = of.name + " #" + std::to_string(number);
  if (of.target) job.target = to_value(*of.target);
  job.directory = job.directory.empty() ? directory : directory / job.directory;
  // 31 bits, because that is all that some programs take as a seed.
  const std::uint64_t seed = stats::mix(stats::mix(experiment.seed.value_or(0), of.name), number) >> 33;
  Variables variables = {{"PACELINE_CASE", of.name},
                         {"PACELINE_TRIAL", std::to_string(number)},
                         {kTrialSeedVariable, std::to_string(seed)}};
  for (const auto& [name, value] : job.env) set_variable(variables, name, value);
  job.env = std::move(variables);
  return job;
}

}  // namespace paceline::engine
