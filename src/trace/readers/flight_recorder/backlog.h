#pragma once

#include <optional>

#include "trace/readers/flight_recorder/document.h"
#include "trace/table.h"

namespace paceline::trace {

/// Nothing unless the dump shows that NCCL's work was unfinished. `written` is when the file was.
std::optional<Backlog> backlog_in(const Item& dump, Nanoseconds written);

}  // namespace paceline::trace
