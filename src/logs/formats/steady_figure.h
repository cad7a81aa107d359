#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "experiment/settings/metric.h"
#include "stats/summary.h"

namespace paceline::logs {

/// The median, without warm-up, of a number that a program prints at each step. It takes bounded memory.
class SteadyFigure {
 public:
  /// Without `warmup`, the number of values to drop from the start of each file is found from the data.
  SteadyFigure(Direction better, std::optional<std::int64_t> warmup) : better_(better), warmup_(warmup) {}

  void add(double value);
  void end_file();
  /// Nothing unless some file held a series.
  std::optional<double> median() const;

 private:
  static constexpr std::size_t kMostHeld = 2048;

  std::size_t warmup_among_held() const;
  void count_held();

  Direction better_;
  std::optional<std::int64_t> warmup_;
  /// The present file's latest values, and how many came before them.
  std::vector<double> held_;
  std::int64_t earlier_ = 0;
  stats::Tally steady_{kMostHeld};
};

}  // namespace paceline::logs
