#pragma once

#include <sys/types.h>

#include <deque>
#include <map>
#include <string>

#include "base/process.h"
#include "engine/journal.h"
#include "engine/observer.h"
#include "engine/result.h"

// This header calls the user's hooks. docs/experiments.md says what each is given.
namespace paceline::driver {

/// A HookCaller passes all that it is told on to a display, and calls the run's hooks beside the run. The
/// calls for one kind of event are made one at a time, in order. A hook that fails gives only a warning.
class HookCaller : public engine::Observer {
 public:
  /// Both must outlive it.
  HookCaller(const engine::Journal& journal, engine::Observer& display)
      : journal_(journal), hooks_(journal.state().experiment().hooks), display_(display) {}

  void running(const engine::RunState& state, const std::vector<std::size_t>& trials) override;
  void hung(const engine::RunState& state, std::size_t trial, const Finding& finding) override;
  void ended(const engine::RunState& state, std::size_t trial) override;
  void say(const std::string& message) override { display_.say(message); }

  /// Each of these waits for the calls that are left, and then calls the `end` hook and waits for that.
  void finish(const engine::Result& result, int exit_status);
  void finish_in_error(const std::string& error, int exit_status);

 private:
  struct Call {
    Value input;
    /// 0 until it has started.
    pid_t pid = 0;
    double deadline = 0;
  };

  Value about_trial(std::size_t trial) const;
  void add(HookEvent event, const Value& facts);
  void start(HookEvent event, Call& call) const;
  bool is_over(HookEvent event, Call& call);
  bool tend();
  void end_with(const Value& facts);

  const engine::Journal& journal_;
  const Hooks& hooks_;
  engine::Observer& display_;
  std::map<HookEvent, std::deque<Call>> calls_;
};

}  // namespace paceline::driver
