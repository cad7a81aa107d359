#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/process.h"
#include "base/secrets.h"

namespace paceline::report {

/// The secrets that the stored jobs in a folder name. Nothing gives such a value away in a file, so it can be
/// found only when it is exported, or when the journal of a run by release 0.1.0 holds it.
class DeclaredSecrets {
 public:
  /// `files` are relative to `root`.
  DeclaredSecrets(const fs::path& root, const std::vector<fs::path>& files);

  /// The secrets' own names, and those of the variables that are set to them.
  const std::set<std::string>& variables() const { return variables_; }
  /// For those whose values are known.
  Masks masks() const { return {masks_.begin(), masks_.end()}; }
  const std::set<std::string>& unexported() const { return unexported_; }

  /// The name of a secret that this file may hold unrecognisably, or nothing. That takes a secret which is
  /// neither exported nor named like one, and a file that the job wrote or that no agent has seen to its end.
  std::optional<std::string> may_hide_in(const fs::path& file) const;

 private:
  struct Trial {
    std::optional<std::string> unknown_secret;
    bool has_ended = false;
  };

  std::optional<std::string> value_of(const std::string& name, const fs::path& job_file) const;
  void read_job_file(const fs::path& root, const fs::path& file);

  std::set<std::string> variables_;
  std::set<Mask> masks_;
  /// The values that journals hold, by the run's folder.
  std::map<fs::path, Environment> stored_;
  std::set<std::string> unexported_;
  /// By the folder that holds the job.
  std::map<fs::path, Trial> trials_;
};

}  // namespace paceline::report
