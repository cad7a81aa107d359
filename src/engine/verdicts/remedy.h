#pragma once

#include <string>

#include "engine/result.h"

namespace paceline::engine {

/// What to do about a failure, given its cause.
struct Remedy {
  enum class Kind {
    /// The fault lies where a mitigation may cure it: in the transport or the GPU's runtime.
    kSetting,
    /// Nothing says where the fault lies, so a mitigation is only worth trying if it comes and goes.
    kUnknown,
    /// A trace would tell where the fault lies.
    kTrace,
    /// The code, the job's size or a node must change, which no mitigation does.
    kMend,
  };

  Kind kind = Kind::kUnknown;
  std::string text;
};

/// For a trial that failed.
Remedy remedy_for(const Outcome& outcome, bool is_traced);

/// Whether the job's own code explains the finding, so that the culprit's host is innocent.
bool is_fault_of_code(const Finding& finding, const Outcome& outcome);
/// Whether the finding would be hard to explain by what one rank's code or input does.
bool points_to_hardware(const Finding& finding, const Outcome& outcome);

}  // namespace paceline::engine
