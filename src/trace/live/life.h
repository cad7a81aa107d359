#pragma once

#include "recorder/layout.h"
#include "trace/live/clocks.h"
#include "trace/table.h"

namespace paceline::trace::native {

/// As far as can be told from here and now. A stopped process is alive.
bool is_alive(const recorder::Header& header);

/// `newest_heartbeat` is that of the whole job, on the realtime clock.
Ending ending_of(const recorder::Header& header, const Clock& clock, std::int64_t newest_heartbeat);

BesideWork beside_work(const recorder::Header& header);

}  // namespace paceline::trace::native
