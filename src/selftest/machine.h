#pragma once

#include <map>

#include "base/value.h"
#include "selftest/checks.h"
#include "selftest/programs.h"

// This header finds out what the machine can run, and writes the experiments that run it.
namespace paceline::selftest {

/// Installation names the program under test, and the jobs that test it.
struct Installation {
  fs::path paceline;
  fs::path native_job;
  fs::path pytorch_job;
};

/// Takes from this process the variables of any launcher around it, which would lead the jobs to other ranks
/// and hosts, and keeps their runs out of the user's history.
void isolate_environment();

/// Machine is what this machine can run, and how. It asks the jobs themselves, once and only when needed,
/// since a driver can hang and PyTorch takes seconds to load.
class Machine {
 public:
  /// The answers are kept in `folder`.
  Machine(const Installation& installation, Programs& programs, fs::path folder)
      : installation_(installation), programs_(programs), folder_(std::move(folder)) {}

  /// Why the platform's checks are skipped, if they are. Throws RunError when the machine cannot be asked.
  std::optional<std::string> lack(Platform platform);
  /// "nccl 2.28.9, 3 ranks on 1 GPU"
  std::string describe(Platform platform);
  /// What the native job found.
  const Value& native_probe();

  /// An experiment that runs the job with these steps, untraced.
  Value job_experiment(Platform platform, const std::vector<std::string>& steps);
  /// An experiment that runs `race` in each mode, with a fault on the culprit if `planted`.
  Value race_experiment(Platform platform, bool planted);

 private:
  const Value& probe(const std::string& name, const std::vector<std::string>& command);
  const Value& pytorch_probe();
  int gpus(Platform platform);
  Value experiment(Platform platform, int ranks);

  const Installation& installation_;
  Programs& programs_;
  fs::path folder_;
  std::map<std::string, Value> probes_;
};

}  // namespace paceline::selftest
