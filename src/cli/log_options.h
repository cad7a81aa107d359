#pragma once

#include "base/command.h"
#include "experiment/settings/log_settings.h"

// The options of the commands that read bare logs.
namespace paceline::cli {

Option warmup_option();
Option log_config_option();
LogSettings log_settings_from(const Arguments& arguments);

}  // namespace paceline::cli
