#pragma once

#include <string>
#include <vector>

#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {

/// A folder of CloudAI's files, and the program run on them.
class CloudProject {
 public:
  /// `system` is the system file after its name and paths.
  explicit CloudProject(const std::string& system = "scheduler = 'standalone'", Environment variables = {});

  fs::path operator/(const fs::path& name) const { return dir_ / name; }
  void write(const fs::path& name, std::string_view content) const { dir_.write(name, content); }

  /// `paceline cloudai VERB` on a scenario called "s". Any but generate-report first clears the results.
  Ran run(const std::string& verb, const std::string& scenario,
          const std::vector<std::string>& more = {}) const;
  Ran command(std::vector<std::string> words) const;

  fs::path root() const;
  /// Below the root.
  std::string read(const fs::path& name) const { return read_file(root() / name); }

 private:
  TempDir dir_;
  Environment variables_;
};

/// A [[Tests]] entry with a test of its own. `more` are lines of TOML.
std::string inline_case(const std::string& id, const std::string& workload, const std::string& arguments,
                        const std::string& more = "");
std::string bash_case(const std::string& id, const std::string& script, const std::string& more = "");
/// A sweep of the example's script, in which step 2 runs out of memory and step 4 is the fastest.
std::string megatron_sweep(const std::string& more, const std::string& image = "");
/// A sweep "a" of X over `values`, such as "'1', '2'", which prints X as its tokens_per_second.
std::string echo_sweep(const std::string& values, const std::string& more = "",
                       const std::string& first = "");
std::string slurm_system(const std::string& more = "");

/// The row of the table of cases that starts with `name`.
std::string row_of(const Ran& ran, const std::string& name);

/// Three cases of Sleep that hang on a fourth in each of the three ways, and the checks of their times.
std::string sleep_scenario();
void expect_sleep_order(const fs::path& root);

}  // namespace paceline::testing
