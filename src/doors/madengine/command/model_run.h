#pragma once

#include <optional>

#include "doors/madengine/job/model_job.h"
#include "doors/madengine/outcome/model_report.h"

// Takes one model through the driver, and adds its rows to the result files.
namespace paceline::madengine {

/// Takes the lock of the repository's workspace. The descriptor is closed if another run holds it.
Descriptor lock_workspace();

/// Gets the model's image, runs its job and reports it. Returns nothing when a signal cut it short.
std::optional<ModelReport> run_model(const Request& request, ModelJob model);

/// Reports a model that has no trial to show. `status` is FAILURE or SKIPPED. A run that can be resumed has a
/// `ledger`, as `ResultFiles` does.
ModelReport report_without_trial(const Request& request, const char* status, const std::string& why,
                                 const std::string& architecture = "", const fs::path& ledger = {});

}  // namespace paceline::madengine
