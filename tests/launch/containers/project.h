#pragma once

#include <string>
#include <vector>

#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {

/// Text that a careless quoting would change.
inline constexpr const char* kAwkward = "a b 'c' \"d\" $(exit 1) ${HOME} `e` \\ /f,g:h\nline two";

/// A small race, as lines of an experiment. `more` adds to its settings.
std::string small_race(const std::string& transport, const std::string& more = "");

/// A user's folder, whose name is awkward too, and the latest run in it.
class Project {
 public:
  Project();

  const fs::path& folder() const { return folder_; }
  fs::path write(const fs::path& name, const std::string& content) const;
  /// A shell script that the runs find first on their PATH.
  void add_program(const std::string& name, const std::string& script);

  Ran paceline(const std::vector<std::string>& arguments) const;
  Ran run(const std::string& experiment);
  Ran run_file(const std::string& file, const std::vector<std::string>& options = {});
  /// Does not wait for the run.
  pid_t start(const std::string& experiment);

  fs::path run_folder() const;
  /// These three are about the first case and its first trial. A missing file reads as empty.
  Value result() const;
  fs::path trial() const;
  std::string file(const std::string& name) const;
  /// "KIND of RANK" for each finding.
  std::vector<std::string> findings() const;
  /// Those below the folder that hold `text`.
  std::vector<std::string> files_with(const std::string& text) const;

  Environment variables;

 private:
  TempDir scratch_;
  fs::path folder_;
  int runs_ = 0;
};

}  // namespace paceline::testing
