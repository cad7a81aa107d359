#pragma once

#include <memory>

#include "logs/job.h"
#include "logs/line_reader.h"

namespace paceline::logs {

/// Keeps the first lines that match each of the options' watches.
std::unique_ptr<LineReader> watch_reader(Job& job);

}  // namespace paceline::logs
