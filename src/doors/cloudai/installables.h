#pragma once

#include <string>
#include <vector>

#include "doors/cloudai/plan.h"
#include "doors/cloudai/workload.h"

// These functions name what `cloudai install` puts under install_path, and how containers find it.
namespace paceline::cloudai {

/// Names an image's file in the cache: h/org/img:1 gives h_org__img__1.sqsh.
std::string cached_image_name(std::string url);
/// Gives an image's address or file for Pyxis, or nothing when no container is used.
std::string pyxis_image(const System& system, const std::string& url);

fs::path repository_folder(const System& system, const Value& repository);
Installable repository_to_install(const System& system, const Value& repository);

/// Gives SOURCE[:TARGET[:ro]] for each folder that a run's container sees.
std::vector<std::string> container_mounts(const TestRun& run, const Program& program);

/// Lists all that the plan's runs and hooks need, once each, in the order in which to install them.
std::vector<Installable> installables(const ScenarioPlan& plan);

}  // namespace paceline::cloudai
