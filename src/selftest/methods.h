#pragma once

#include "selftest/answers.h"
#include "selftest/machine.h"

namespace paceline::selftest {

/// How a platform's healthy job went without the tracer.
struct Untraced {
  std::vector<Value> accounts;
  double seconds = 0;
};

/// What a check works with. All that it writes goes into `folder`.
struct Workplace {
  const Installation& installation;
  Programs& programs;
  Machine& machine;
  Platform platform;
  fs::path folder;
};

/// Throws RunError when the job fails.
Untraced run_untraced(const Workplace& workplace);

/// Whether the check runs the platform's job, and so means nothing unless that works untraced.
bool needs_untraced(const Check& check);

/// Drives Paceline through its command line, as a user does. It may leave programs running. Throws RunError
/// when the check could not be carried out, and passes on what `Programs` throws.
Answer carry_out(const Check& check, const Workplace& workplace, const Untraced& untraced);

}  // namespace paceline::selftest
