#pragma once

#include <optional>
#include <string>
#include <vector>

#include "experiment/settings/log_settings.h"
#include "logs/formats/steady_figure.h"
#include "logs/job.h"

namespace paceline::logs {

/// The values of a metric that the user's program named.
class NamedValues {
 public:
  NamedValues(std::string name, Reduction reduction, const LogSettings& settings);

  const std::string& name() const { return name_; }
  bool empty() const { return tally_.empty(); }

  /// A value that is not finite gets a remark, and as the last one it leaves the metric without a number.
  void add(double value, const Line& line, Job& job);
  void end_file();
  /// The user's own figure replaces one of the same name from a known format.
  void report(LogReport& report) const;

 private:
  /// There may be hundreds of these, so each keeps fewer values apart than a step metric does.
  static constexpr std::size_t kMaxDistinct = 2048;

  std::string name_;
  Reduction reduction_;
  stats::Tally tally_{kMaxDistinct};
  double sum_ = 0;
  double first_ = 0;
  std::optional<double> last_in_file_;
  /// Each rank's file has a last value, and their median stands for the job.
  std::vector<double> last_values_;
  /// A last value says nothing of the steps before it, so their figure is reported beside it.
  std::optional<SteadyFigure> steady_;
};

}  // namespace paceline::logs
