#include "logs/step_series.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "logs/scan/prefixes.h"

namespace paceline::logs {
namespace {

unsigned printed_set(const Step& step) {
  unsigned set = step.bad_loss ? 1U << kLoss : 0;
#pragma GCC unroll 16
  for (std::size_t i = 0; i < kQuantities; ++i) set |= step.has(i) ? 1U << i : 0;
  return set;
}

bool same_value(const Step& a, const Step& b, std::size_t quantity) {
  return a.has(quantity) ? a.values[quantity] == b.values[quantity] : !b.has(quantity);
}

}  // namespace

void StepSeries::add(const Step& step, const Line& line) {
  const unsigned printed = printed_set(step);
  if (line.cut && (printed == 0 || (last_printed_ & ~printed) != 0) && !step.bad_loss) {
    job_.skip(line);
    return;
  }
  last_printed_ = printed;
  ++lines_;
  if (step.has(kLoss) || step.bad_loss) last_loss_ = step.values[kLoss];
  count_distinct(step.number);

  if (run_ && (starting_ || step.number <= run_->last_step())) {
    if (is_repeat(step, line)) {
      ++repeats_;
      echoed_ = true;
      run_->add_repeat(step);
      if (step.bad_loss) check_loss(step, line);
      return;
    }
    end_run();
  }
  if (!run_) run_ = std::make_unique<TrainingRun>(job_, runs_ + 1, all_);
  run_->add(step);
  if (line.text.size() >= leader_.size()) {
    std::memcpy(leader_.data(), line.text.data(), leader_.size());
  } else {
    leader_ = {};
    line.text.copy(leader_.data(), leader_.size());
  }
  starting_ = false;
  if (step.bad_loss || step.nan_steps > 0 || nan_streak_) check_loss(step, line);
  job_.causes().note_progress();
}

bool StepSeries::is_repeat(const Step& step, const Line& line) {
  // Ranks that share an unlabelled stream drift apart by a few lines.
  constexpr std::size_t kMostDrift = 8;
  if (starting_) return false;
  if (step.number == run_->last_step()) return true;
  if (split_prefixes(line.text).origin != split_prefixes({leader_.data(), leader_.size()}).origin)
    return true;
  const auto [known, age] = run_->find_recent(step.number);
  return echoed_ && known != nullptr && age <= kMostDrift && same_value(step, *known, kLoss);
}

void StepSeries::count_distinct(std::int64_t number) {
  // Past this a step counts only when it is the highest yet, which bounds the memory.
  constexpr std::size_t kMostTracked = std::size_t{1} << 27;
  const auto index = static_cast<std::size_t>(number);
  bool fresh = number > highest_;
  highest_ = std::max(highest_, number);
  if (index < kMostTracked) {
    if (index >= seen_.size()) seen_.resize(std::min(kMostTracked, 2 * index + 1));
    fresh = !seen_[index];
    seen_[index] = true;
  }
  distinct_ += fresh ? 1 : 0;
}

void StepSeries::check_loss(const Step& step, const Line& line) {
  if (step.bad_loss) {
    if (!job_.causes().settled()) job_.causes().add(job_.evidence(Cause::kNan, SignatureRole::kCause, line));
    if (!std::exchange(loss_went_wrong_, true)) {
      job_.remark("nan", fmt::format("The loss is NaN or infinite at step {}.", step.number));
    }
  } else if (step.nan_steps == 0 || step.has(kLoss)) {
    nan_streak_.reset();
  } else if (!nan_streak_) {
    nan_streak_ = job_.evidence(Cause::kNan, SignatureRole::kCause, line);
  }
}

void StepSeries::end_run() {
  if (!run_) return;
  // Half-precision training counts a few NaN steps and recovers. This run did not.
  if (nan_streak_) job_.causes().add(*std::exchange(nan_streak_, std::nullopt));
  std::unique_ptr<TrainingRun> run = std::move(run_);
  run->end();
  echoed_ = false;

  // Each rank's own file holds the same run, perhaps a few steps short.
  const bool same_run =
      longest_ && run->file() != longest_->file() && run->first_step() == longest_->first_step();
  if (same_run) {
    repeats_ += std::min(run->steps(), longest_->steps());
    if (std::pair(run->steps(), run->last_loss().has_value()) <=
        std::pair(longest_->steps(), longest_->last_loss().has_value())) {
      return;
    }
    run->renumber(longest_->number());
  } else {
    ++runs_;
  }
  if (const auto place = static_cast<std::size_t>(run->number()); place <= kMaxParts) {
    parts_.resize(std::max(parts_.size(), place));
    parts_[place - 1] = run->outline();
  }
  if (!longest_ || run->steps() >= longest_->steps()) longest_ = std::move(run);
}

void StepSeries::end_file() {
  end_run();
  last_printed_ = 0;
}

void StepSeries::finish(LogReport& report) {
  if (empty()) return;
  report.formats.push_back(format_);
  add_total(report.all, "steps", lines_);
  add_total(report.all, "steps_distinct", distinct_);
  add_total(report.all, "runs", runs_);
  if (last_loss_)
    add_total(report.all, "last_loss", std::isfinite(*last_loss_) ? Value(*last_loss_) : Value());
  for (std::size_t i = 0; i < kQuantities; ++i) add_metric(report.all, kQuantityNames[i], all_[i]);
  report.parts.insert(report.parts.end(), parts_.begin(), parts_.end());

  if (repeats_ > 0) {
    job_.remark("repeats", fmt::format("Left out {} that repeated a step.", count_of(repeats_, "line")));
  }
  if (runs_ > 1) {
    job_.remark("restart",
                fmt::format("The logs hold {} runs. The steady figures are those of the longest alone: "
                            "run {}, steps {} to {}.",
                            runs_, longest_->number(), longest_->first_step(), longest_->last_step()));
  }
  longest_->report(report);
}

}  // namespace paceline::logs
