#pragma once

#include <functional>

#include "selftest/machine.h"

namespace paceline::selftest {

struct Settings {
  Installation installation;
  /// Where the traces stay, as the user named it.
  fs::path folder;
  std::vector<PlannedCheck> checks;
  /// A check gets this long, or four times its platform's untraced job if that is more. That job gets twice.
  double check_seconds = 60;
  /// No check goes on beyond this, which leaves the time to stop it within ten minutes.
  double total_seconds = 570;
};

/// Runs the checks, and gives `print` a line for each and a conclusion. Returns the exit status: 1 after a
/// wrong answer, else 3 when a check could not be run or all were skipped, and 128 plus a signal that ended
/// it.
int run_selftest(const Settings& settings, const std::function<void(const std::string&)>& print);

}  // namespace paceline::selftest
