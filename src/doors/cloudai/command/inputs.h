#pragma once

#include "doors/cloudai/command/log.h"
#include "doors/cloudai/plan.h"

namespace paceline::cli {

/// CloudaiInputs holds the system, the scenario and its tests, and the plan that follows from them and from
/// the state of the cluster. The plan has no results folder yet.
class CloudaiInputs {
 public:
  enum class Purpose { kRun, kDryRun, kInstall, kOffline };

  CloudaiInputs(const Arguments& arguments, Purpose purpose, const CloudaiLog& log);
  CloudaiInputs(const CloudaiInputs&) = delete;
  CloudaiInputs& operator=(const CloudaiInputs&) = delete;

  cloudai::System system;
  cloudai::Scenario scenario;
  cloudai::ScenarioPlan plan;
};

/// Throws InputError when it is given and is no folder.
std::optional<fs::path> folder_option(const Arguments& arguments, const std::string& name);
fs::path hook_folder(const Arguments& arguments);

/// Throws RunError at the first thing that cannot be installed, and leaves no part of it behind.
void install_missing(const cloudai::ScenarioPlan& plan, const CloudaiLog& log);
void uninstall(const cloudai::ScenarioPlan& plan, const CloudaiLog& log);

}  // namespace paceline::cli
