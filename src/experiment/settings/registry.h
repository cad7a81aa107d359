#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "job/text.h"

namespace paceline {

inline constexpr const char* kRaceWorkload = "race";

/// A Mitigation is a named set of variables that may cure a failure.
struct Mitigation {
  std::string name;
  Variables variables;

  bool operator==(const Mitigation&) const = default;
};

/// The Registry holds the names that experiments and recipes refer to: the built-in ones, and those of the
/// user's files.
struct Registry {
  struct Entry {
    /// "aorta", "paceline" or "sidecar:FILE".
    std::string source;
    Variables variables;
  };
  struct Place : Entry {
    /// The environment's settings, such as `docker` and `venv`.
    std::map<std::string, std::string> fields;
  };
  struct Workload {
    std::vector<Text> command;
    /// With this, the command runs once for each rank, and needs at least this many; otherwise it is a single
    /// process.
    std::optional<int> min_ranks;
  };

  std::map<std::string, Entry> mitigations;
  std::map<std::string, Place> environments;
  std::map<std::string, Workload> workloads;

  /// Throws InputError, starting with `place`, for an unknown name.
  Mitigation mitigation(const std::string& name, const std::string& place) const;
};

/// Loads the built-in entries, then those of the files in $PACELINE_REGISTRY (separated by colons), then
/// `files`.
Registry load_registry(const std::vector<fs::path>& files);

/// Gives "amd" or "nvidia" when only that vendor's software reads the variable.
std::optional<std::string> vendor_of_variable(const std::string& name);
/// Whether setting the variable so is the same as leaving it unset.
bool restates_default(const Variable& variable);

}  // namespace paceline
