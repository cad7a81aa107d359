#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "logs/job.h"
#include "logs/line_reader.h"
#include "logs/training_run.h"

namespace paceline::logs {

/// The step lines of one training format, from all of a job's files. It counts a step once however many
/// ranks print it, starts a new run where the steps go back, and reports the longest run as the steady one.
class StepSeries {
 public:
  StepSeries(Job& job, std::string format) : job_(job), format_(std::move(format)) {}

  bool empty() const { return lines_ == 0; }
  void add(const Step& step, const Line& line);
  /// The program says that it is starting, so the next step begins a run even if it counts on.
  void note_start() { starting_ = true; }
  void end_file();
  void finish(LogReport& report);

 private:
  bool is_repeat(const Step& step, const Line& line);
  void count_distinct(std::int64_t number);
  void check_loss(const Step& step, const Line& line);
  void end_run();

  Job& job_;
  std::string format_;

  std::int64_t lines_ = 0;
  Tallies all_;
  std::optional<double> last_loss_;
  unsigned last_printed_ = 0;
  std::vector<bool> seen_;
  std::int64_t highest_ = -1;
  std::int64_t distinct_ = 0;
  std::int64_t repeats_ = 0;

  std::unique_ptr<TrainingRun> run_;
  /// The start of the line of the run's last step, which tells who printed it.
  std::array<char, 128> leader_{};
  bool echoed_ = false;
  bool starting_ = false;
  bool loss_went_wrong_ = false;
  /// The first of the latest steps that all counted a NaN.
  std::optional<Evidence> nan_streak_;

  std::unique_ptr<TrainingRun> longest_;
  std::int64_t runs_ = 0;
  std::vector<Value> parts_;
};

}  // namespace paceline::logs
