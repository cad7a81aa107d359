#pragma once

#include "base/command.h"

namespace paceline::cli {

Command madengine_report_command();

}  // namespace paceline::cli
