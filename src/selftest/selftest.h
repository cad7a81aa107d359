#pragma once

#include <functional>

#include "selftest/answers.h"
#include "selftest/machine.h"

// This header runs the self-test: one check, or all of them.
namespace paceline::selftest {

/// Untraced says how a platform's healthy job went without the tracer.
struct Untraced {
  std::vector<Value> accounts;
  double seconds = 0;
};

/// Workplace is what a check works with. All that it writes goes into `folder`.
struct Workplace {
  const Installation& installation;
  Programs& programs;
  Machine& machine;
  Platform platform;
  fs::path folder;
};

/// Throws RunError when the job fails.
Untraced run_untraced(const Workplace& workplace);

/// Drives Paceline through its command line, as a user does. It may leave programs running. Throws RunError
/// when the check could not be carried out, and passes on what `Programs` throws.
Answer carry_out(const Check& check, const Workplace& workplace, const Untraced& untraced);

/// Settings says which checks to run, where, and for how long.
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
