#pragma once

#include "base/command.h"

namespace paceline::cli {

Command madengine_database_command();

}  // namespace paceline::cli
