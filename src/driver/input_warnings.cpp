#include "driver/input_warnings.h"

#include "experiment/secret_variables.h"
#include "launch/params.h"

namespace paceline::cli {

std::vector<std::string> input_warnings(const Experiment& experiment) {
  std::vector<std::string> warnings = launch::shell_syntax_warnings(experiment);
  if (stores_url_password(experiment)) {
    warnings.emplace_back(
        "a URL's password is stored with this run, as commands, params, config and files are stored as they "
        "are. Give the URL under env, where it is kept secret.");
  }
  return warnings;
}

}  // namespace paceline::cli
