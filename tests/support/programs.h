#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/process.h"
#include "base/value.h"

namespace paceline::testing {

fs::path paceline_program();
/// A PATH with the programs that `make test` installed, and none of the developer's own.
std::string plain_path();
/// The Python on that PATH.
std::string plain_python();

struct Ran {
  /// As a shell reports it.
  int status;
  std::string out;
  std::string err;
};

/// Throws when the program takes nearly all of the ten minutes that a test has.
Ran run(std::vector<std::string> arguments, Environment environment = {}, const fs::path& directory = {});
Ran run_paceline(std::vector<std::string> arguments, Environment environment = {},
                 const fs::path& directory = {});

/// Lets Open MPI run as root, on more ranks than cores, and on loopback alone.
Environment open_mpi_environment();

Value read_json(const fs::path& path);

/// Polls until `condition` holds; false after `seconds`.
bool eventually(const std::function<bool()>& condition, double seconds = 30);

}  // namespace paceline::testing
