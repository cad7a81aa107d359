#pragma once

#include <optional>
#include <string>
#include <vector>

#include "doors/madengine/job/model_job.h"
#include "doors/madengine/results/result.h"
#include "job/node_record.h"

namespace paceline::madengine {

/// How one model fared, in madengine's terms.
struct ModelOutcome {
  std::string status = kFailure;
  std::string error;
  /// The figure, or the name of the file of several.
  std::string performance;
  std::optional<double> duration;
  /// For perf.csv.
  std::vector<Result> rows;
  Warnings notes;
  /// Each node's output, in the trial's folder.
  std::vector<fs::path> logs;
};

/// A trial that has ended.
struct EndedTrial {
  fs::path folder;
  Outcome outcome;
  /// The backend's name for its job.
  std::string handle;
  /// On the clock of this machine's files.
  fs::file_time_type started;
  /// Those of the output file, before the trial.
  std::size_t rows_before = 0;
};

/// For a model that never started. `status` is FAILURE or SKIPPED.
ModelOutcome without_running(const Request& request, const char* status, const std::string& why);

/// Also leaves the logs and the nodes' files where madengine does.
ModelOutcome read_model_outcome(const Request& request, const Plan& plan, const EndedTrial& trial);

/// Whether the card's `skip_gpu_arch` names this architecture.
bool skips_architecture(const Value& card, const std::string& architecture);

/// "NAME_DOCKERFILE", which starts the names of a build's logs.
std::string log_stem(const Build& build);

}  // namespace paceline::madengine
