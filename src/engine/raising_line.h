#pragma once

#include <string>

#include "logs/log_report.h"

namespace paceline::engine {

/// "train.py:12", from the Python traceback that ends in the failure's line: the innermost frame outside
/// installed packages. Empty when the end of the log has no such traceback.
std::string raising_line(const logs::Failure& failure);

}  // namespace paceline::engine
