#pragma once

#include "base/command.h"

namespace paceline::cli {

/// Returns `paceline` itself, with every command below it.
Command program();

/// Runs the subcommand of `program` that `words` name, or prints the help.
int parse_and_run(const Command& program, std::vector<std::string> words);

}  // namespace paceline::cli
