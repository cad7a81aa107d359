#pragma once

#include <optional>
#include <vector>

#include "base/value.h"
#include "launch/attach/places.h"

// This header chooses the one job to look at, from what the agents have found.
namespace paceline::launch::attach {

/// Takes each place's listing, which is null where there is none, and gives the order for each place that has
/// a part of the job. agent/streams/look_verb.h has both forms. Throws InputError when there is no job, or
/// when there are several, whose ranks must not be mixed.
std::vector<std::optional<Value>> choose_job(const Site& site, const std::vector<Value>& listings,
                                             double seconds);

}  // namespace paceline::launch::attach
