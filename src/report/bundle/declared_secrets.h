#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/files.h"

namespace paceline::report {

/// The secrets that the stored jobs in a folder name. Nothing gives such a value away in a file, so it can be
/// found only when it is exported.
class DeclaredSecrets {
 public:
  /// `files` are relative to `root`.
  DeclaredSecrets(const fs::path& root, const std::vector<fs::path>& files);

  /// The secrets' own names, and those of the variables that are set to them.
  const std::set<std::string>& variables() const { return variables_; }
  const std::map<std::string, std::string>& exported() const { return exported_; }
  const std::set<std::string>& unexported() const { return unexported_; }

  /// The name of a secret that this file may hold unrecognisably, or nothing. That takes a secret which is
  /// neither exported nor named like one, and a file that the job wrote or that no agent has seen to its end.
  std::optional<std::string> may_hide_in(const fs::path& file) const;

 private:
  struct Trial {
    std::optional<std::string> unknown_secret;
    bool has_ended = false;
  };

  void read_job_file(const fs::path& root, const fs::path& file);

  std::set<std::string> variables_;
  std::map<std::string, std::string> exported_;
  std::set<std::string> unexported_;
  /// By the folder that holds the job.
  std::map<fs::path, Trial> trials_;
};

}  // namespace paceline::report
