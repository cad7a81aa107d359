#include "cli/log_options.h"

#include "base/documents/yaml.h"

namespace paceline::cli {

Option warmup_option() {
  return {.names = "--warmup",
          .value_name = "N|auto",
          .help = "Drop the first N logged steps of each run (default: found from the data)"};
}

Option log_config_option() {
  return {.names = "--config",
          .value_name = "FILE",
          .help = "Your own patterns and signatures: an experiment.yaml, or its logs: key alone"};
}

/// The file is an experiment.yaml, or just what its `logs:` key would hold.
LogSettings log_settings_from(const Arguments& arguments) {
  LogSettings settings;
  if (const std::optional<std::string> path = arguments.value("--config")) {
    const Value document = read_document(*path);
    const Field root(document, *path);
    if (const std::optional<Field> logs = root.find("logs")) {
      settings = read_log_settings(*logs);
    } else if (!root.find("command") && !root.find("workload") && !root.find("cases")) {
      settings = read_log_settings(root);
    }
  }
  if (arguments.value("--warmup") == "auto") {
    settings.warmup.reset();
  } else if (arguments.has("--warmup")) {
    settings.warmup = arguments.integer("--warmup", 0);
  }
  return settings;
}

}  // namespace paceline::cli
