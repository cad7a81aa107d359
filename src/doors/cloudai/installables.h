#pragma once

#include <string>
#include <vector>

#include "doors/cloudai/plan.h"
#include "doors/cloudai/workload.h"

namespace paceline::cloudai {

/// h/org/img:1 gives h_org__img__1.sqsh.
std::string cached_image_name(std::string url);
/// What Pyxis is given for an image: its address, or a file. Empty when no container is used.
std::string pyxis_image(const System& system, const std::string& url);

fs::path repository_folder(const System& system, const Value& repository);
Installable repository_to_install(const System& system, const Value& repository);

/// SOURCE[:TARGET[:ro]] for each folder that a run's container sees.
std::vector<std::string> container_mounts(const TestRun& run, const Program& program);

/// All that the plan's runs and hooks need, once each, in the order in which to install them.
std::vector<Installable> installables(const Plan& plan);

}  // namespace paceline::cloudai
