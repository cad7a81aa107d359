#include "logs/formats/steady_figure.h"

#include <algorithm>

#include "stats/steady_state.h"

namespace paceline::logs {

void SteadyFigure::add(double value) {
  held_.push_back(value);
  if (held_.size() == kMostHeld) count_held();
}

void SteadyFigure::end_file() {
  // Two values may be a first estimate and the result, and neither is more typical than the other.
  constexpr std::int64_t kShortestSeries = 3;
  if (earlier_ + std::ssize(held_) >= kShortestSeries) count_held();
  held_.clear();
  earlier_ = 0;
}

std::optional<double> SteadyFigure::median() const {
  return steady_.empty() ? std::nullopt : std::optional(steady_.summary().median);
}

std::size_t SteadyFigure::warmup_among_held() const {
  if (warmup_) return std::clamp<std::int64_t>(*warmup_ - earlier_, 0, std::ssize(held_));
  if (earlier_ > 0 || better_ == Direction::kUnknown || std::ranges::min(held_) <= 0) return 0;
  std::vector<double> times = held_;
  for (double& time : times) time = better_ == Direction::kHigherIsBetter ? 1 / time : time;
  const std::size_t length = stats::warmup_length(times);
  // What lasts for most of a run is its pace, even if it ends faster.
  return 2 * length > held_.size() ? 0 : length;
}

void SteadyFigure::count_held() {
  const std::size_t dropped = warmup_among_held();
  if (dropped < held_.size()) steady_.add(std::span(held_).subspan(dropped));
  earlier_ += std::ssize(held_);
  held_.clear();
}

}  // namespace paceline::logs
