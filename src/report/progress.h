#pragma once

#include <string>

#include "engine/observer.h"

namespace paceline::report {

/// Progress shows a run on standard error. A terminal gets one live line, with the trials that went wrong
/// above it; anything else gets a plain line for each trial.
class Progress : public engine::Observer {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() override;

  void running(const engine::RunState& state, const std::vector<std::size_t>& trials) override;
  void ended(const engine::RunState& state, std::size_t trial) override;
  void say(const std::string& message) override;

 private:
  std::string position(const engine::RunState& state);
  void clear();

  bool is_terminal_;
  bool line_shown_ = false;
  double started_;
  double drawn_ = 0;
  std::size_t most_trials_ = 0;
  int failed_ = 0;
  int errors_ = 0;
};

}  // namespace paceline::report
