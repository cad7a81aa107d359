#include "agent/looks/lookout.h"

#include <algorithm>
#include <cmath>

#include "agent/masking.h"
#include "base/json.h"
#include "base/units.h"

namespace paceline::agent {
namespace {

constexpr double kLookBeforeLimitSeconds = 6;
/// The look is planned to end so long before the limit, so that the stop need not wait for it.
constexpr double kLookMarginSeconds = 0.2;
/// Other nodes kill their ranks a second after the limit, and this node's must be frozen by then.
constexpr double kPatienceAmongPeersSeconds = 0.5;
constexpr double kPatienceAloneSeconds = 3;
constexpr double kAnswerPollSeconds = 0.02;

bool has_traced_step(const Job& job) {
  return std::ranges::any_of(job.before, &Step::traced) || std::ranges::any_of(job.after, &Step::traced);
}

/// Several of a job's nodes may be one machine, so the job's id alone would also mark the others' ranks.
Environment marks_of_node(const Job& job, const Placement& placement) {
  if (job.nodes == 1) return {{kJobIdVariable, job.id}};
  if (placement.node >= std::ssize(placement.hosts)) return {};
  return {{kJobIdVariable, job.id},
          {"SLURMD_NODENAME", placement.hosts[static_cast<std::size_t>(placement.node)]}};
}

}  // namespace

Lookout::Lookout(const Job& job, const Placement& placement)
    : job_(job),
      folder_(placement.folder),
      node_(placement.node),
      masks_(secret_masks(job)),
      has_server_(has_traced_step(job)),
      roots_{.marks = marks_of_node(job, placement)} {}

void Lookout::add_process(int pid, const Step& step) {
  const bool runs_ranks = has_server_ ? step.traced : step.name == kMainStep || step.name == kLauncherStep;
  if (runs_ranks) roots_.children.push_back(pid);
}

void Lookout::begin() {
  is_watching_ = true;
  if (!job_.takes_profile) return;
  profile_.emplace(inspect::Purpose::kProfile,
                   [roots = roots_, folder = folder_ / kTraceFolder](const auto& should_end) {
                     return profile_trial(roots, folder, should_end);
                   });
}

void Lookout::start_look(std::optional<BackgroundLook>& look, LookPlan plan) const {
  plan.asks_ras = node_ == 0;
  look.emplace(inspect::Purpose::kMoment, [roots = roots_, plan](const auto& should_end) {
    return look_at_trial(roots, plan, should_end);
  });
}

void Lookout::ask(const LookRequest& request) {
  owed_ = request.number;
  start_look(asked_, {request.seconds});
}

double Lookout::tend(double now) {
  if (owed_ && asked_->is_done()) {
    try {
      leave_answer(folder_, node_, *std::exchange(owed_, std::nullopt), stored(asked_->result()));
    } catch (const std::exception&) {
      // The engine goes on without the answer.
      owed_.reset();
    }
  }
  double next = owed_ ? now + kAnswerPollSeconds : HUGE_VAL;
  if (!is_watching_ || before_limit_ || !job_.timeout || !job_.looks_at_time_limit) return next;
  // The ranks of a job with a short limit need some of it to start.
  const double start =
      *job_.timeout - std::min(kLookBeforeLimitSeconds, *job_.timeout / 2) - kLookMarginSeconds;
  const double seconds = *job_.timeout - kLookMarginSeconds - now;
  if (now < start) return std::min(next, start);
  if (seconds > 0) start_look(before_limit_, {seconds, monotonic_seconds() + seconds});
  return next;
}

void Lookout::end(std::optional<StopReason> reason, const Wait& wait) {
  is_watching_ = false;
  owed_.reset();
  const auto all = {&asked_, &before_limit_, &profile_};
  for (std::optional<BackgroundLook>* look : all) {
    if (*look) (*look)->ask_to_end();
  }
  const auto is_over = [](const std::optional<BackgroundLook>* look) { return !*look || (*look)->is_done(); };
  wait([&] { return std::ranges::all_of(all, is_over); },
       reason && job_.nodes > 1 ? kPatienceAmongPeersSeconds : kPatienceAloneSeconds);
  // Any other look is of a moment that the job has outlived.
  if (reason == StopReason::kHang && asked_) keep(*asked_, inspect::Purpose::kMoment);
  if (reason == StopReason::kTimeLimit && before_limit_) keep(*before_limit_, inspect::Purpose::kMoment);
  if (profile_ && profile_->is_done()) keep(*profile_, inspect::Purpose::kProfile);
  for (std::optional<BackgroundLook>* look : all) look->reset();
  withdraw_answer(folder_, node_);
}

Value Lookout::stored(const inspect::NodeLook& look) const {
  if (look.processes.empty() && look.error.empty() && look.notes.empty()) return {};
  return to_value(look).walk([&](const std::string& /*key*/, Value& value) {
    if (value.is_string()) value = masked(value.text(), masks_);
    return Walk::kInto;
  });
}

void Lookout::keep(const BackgroundLook& look, inspect::Purpose purpose) const {
  try {
    const Value value = stored(look.result());
    if (value.is_null()) return;
    make_directories(folder_ / kTraceFolder);
    write_file_atomically(folder_ / kTraceFolder / inspect::look_file_name(purpose, node_), to_json(value));
  } catch (const std::exception&) {
    // The job must be stopped, and the node's record written, all the same.
    return;
  }
}

}  // namespace paceline::agent
