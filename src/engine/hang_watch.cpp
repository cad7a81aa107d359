#include "engine/hang_watch.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/units.h"

namespace paceline::engine {
namespace {

/// The trace has shown the stall already, so the look that comes before a stop only has to find the line.
constexpr double kLookBeforeStopSeconds = 1;
constexpr double kLookForWarningSeconds = 3;
/// A node that has not answered so long after its look should have ended is not waited for.
constexpr double kLookPatienceSeconds = 15;
/// Ranks that give up and die leave their calls too, so a job that moves must outlive that to have recovered.
constexpr double kRecoverySeconds = 1;

}  // namespace

HangWatch::HangWatch(const JobSpec& spec, std::string job_id, fs::path folder)
    : timeout_(spec.hang_timeout),
      warning_(spec.hang_warning),
      job_id_(std::move(job_id)),
      folder_(std::move(folder)),
      report_(warning_ ? find_hang_report(folder_) : std::nullopt) {}

std::optional<double> HangWatch::applied_timeout() const {
  return timeout_ ? std::optional(std::max(*timeout_, least_stall_)) : std::nullopt;
}

bool HangWatch::has_stood_for(const std::optional<double>& limit) const {
  return limit && still_for_ >= std::max(*limit, least_stall_);
}

HangNews HangWatch::poll(launch::Backend& backend, double now) {
  HangNews news;
  if (!timeout_ && !warning_) return news;
  if (now >= next_probe_) probe(backend, now, news);
  if (!look_) {
    const bool must_stop = has_stood_for(timeout_);
    const bool must_warn = has_stood_for(warning_) && (!report_ || report_->moved_again);
    if (!must_stop && !must_warn) return news;
    const double seconds = must_stop ? kLookBeforeStopSeconds : kLookForWarningSeconds;
    // The clock gives numbers that an earlier Paceline has not used for this job.
    look_ = {{std::llround(unix_seconds() * 1e6), seconds},
             must_stop,
             now + seconds + kLookPatienceSeconds,
             progress_};
    next_probe_ = now;
  }
  const LookAnswers answers = backend.look(job_id_, look_->request);
  if (!answers.is_whole && now < look_->deadline) return news;
  const PendingLook look = *std::exchange(look_, std::nullopt);
  if (progress_ != look.progress) return news;
  news.must_stop = look.is_for_stop;
  if (look.is_for_stop) return news;
  report_stall(answers, now);
  news.stall = report_->finding;
  return news;
}

void HangWatch::probe(launch::Backend& backend, double now, HangNews& news) {
  const double limit = std::min(timeout_.value_or(HUGE_VAL), warning_.value_or(HUGE_VAL));
  next_probe_ = now + std::min(limit / 10, look_ ? 0.5 : 5.0);
  const auto progress = backend.progress(job_id_);
  if (!progress) return;
  if (!progress->waiting || progress->count != progress_) progressed_at_ = now;
  progress_ = progress->count;
  // Starting and connecting can take a healthy job far longer than any of its steps.
  least_stall_ = progress->connecting ? trace::to_seconds(trace::kLeastStallOfLongTask) : 0;
  still_for_ = std::exchange(answered_at_, now) - progressed_at_;
  note_movement(now, news);
}

void HangWatch::note_movement(double now, HangNews& news) {
  if (!report_ || report_->moved_again || progress_ == report_->progress) return;
  if (!moved_at_) moved_at_ = now;
  if (now - *moved_at_ < kRecoverySeconds) return;
  report_->moved_again = unix_seconds() - (now - *std::exchange(moved_at_, std::nullopt));
  news.moved_after = std::max(*report_->moved_again - report_->since, 0.0);
  save_report();
}

void HangWatch::report_stall(const LookAnswers& looks, double now) {
  const int earlier = report_ ? report_->stalls : 0;
  const double since = unix_seconds() - (now - progressed_at_);
  report_ = diagnose_stall(folder_, looks, now - progressed_at_);
  report_->stalls = earlier + 1;
  report_->since = since;
  report_->progress = progress_.value_or(0);
  save_report();
}

void HangWatch::save_report() const {
  try {
    write_hang_report(*report_, folder_);
  } catch (const RunError&) {
    // The user is told all the same, and a full disk is for the job's agents to report.
    return;
  }
}

}  // namespace paceline::engine
