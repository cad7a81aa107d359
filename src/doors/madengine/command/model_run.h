#pragma once

#include <optional>

#include "doors/madengine/outcome/outcome.h"

namespace paceline::cli {

struct MadRunExtras {
  /// For a manifest that names none.
  std::string registry;
  bool keep_alive = false;
  bool is_live = false;
};

/// This machine, and what it can find out.
madengine::Site probe_site();

/// Gets what the plan's job needs, runs it, and reads the outcome. Nothing when a signal cut it short.
std::optional<madengine::ModelOutcome> run_model(const madengine::Request& request, madengine::Plan plan,
                                                 const MadRunExtras& extras);

}  // namespace paceline::cli
