#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "inspect/look.h"

namespace paceline::agent {

/// A BackgroundLook takes a look in a thread of its own. The agent thus goes on copying output and keeping
/// its limits, and a look that is stuck in the kernel holds up nothing. It must be a thread and not a child,
/// since Yama lets only a process's ancestors read it.
class BackgroundLook {
 public:
  /// It is given a test of whether it should end. It may outlive its caller, so it must own all that it uses.
  using Work = std::function<inspect::NodeLook(const std::function<bool()>& should_end)>;

  /// A failure, to start or of the work, gives a look with an `error`.
  BackgroundLook(inspect::Purpose purpose, Work work);
  BackgroundLook(const BackgroundLook&) = delete;
  BackgroundLook& operator=(const BackgroundLook&) = delete;
  /// Asks the work to end, and does not wait for it.
  ~BackgroundLook() { ask_to_end(); }

  void ask_to_end() { shared_->should_end = true; }
  bool is_done() const { return shared_->is_done; }
  /// What was seen, or a look with an `error` while the work is not done.
  inspect::NodeLook result() const;

 private:
  struct Shared {
    std::atomic<bool> should_end = false;
    std::atomic<bool> is_done = false;
    inspect::NodeLook look;
  };

  inspect::Purpose purpose_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace paceline::agent
