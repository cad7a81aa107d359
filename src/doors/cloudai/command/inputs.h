#pragma once

#include "doors/cloudai/command/log.h"
#include "doors/cloudai/plan.h"

namespace paceline::cli {

/// The three files, with what the cluster says, as a plan that has no folder yet.
class CloudaiInputs {
 public:
  enum class Purpose { kRun, kDryRun, kInstall, kOffline };

  CloudaiInputs(const Arguments& arguments, Purpose purpose, const CloudaiLog& log);
  CloudaiInputs(const CloudaiInputs&) = delete;
  CloudaiInputs& operator=(const CloudaiInputs&) = delete;

  cloudai::System system;
  cloudai::Scenario scenario;
  cloudai::Plan plan;
};

/// Throws InputError when it is given and is no folder.
std::optional<fs::path> folder_option(const Arguments& arguments, const std::string& name);
fs::path hook_folder(const Arguments& arguments);

}  // namespace paceline::cli
