#pragma once

#include "base/command.h"

namespace paceline::cli {

/// `paceline` itself, with every command below it.
Command program();

}  // namespace paceline::cli
