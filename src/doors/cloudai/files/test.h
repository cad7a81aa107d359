#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/field.h"
#include "base/process.h"

namespace paceline::cloudai {

struct Workload;

/// A test file, or a scenario's case merged over one.
struct Test {
  /// With its defaults, and with $NAME for each secret. It is itself a valid test file.
  Value definition;
  /// Null for one of CloudAI's that Paceline does not run.
  const Workload* workload = nullptr;
  Environment secrets;
  std::string place;
};

Test read_test(const Field& root);
/// Checks one [[git_repos]] entry.
Value read_repository(const Field& item);

/// For a definition that CloudAI stored, which has its tokens.
Value without_secrets(Value definition);

/// Why Paceline cannot run it, if so.
std::optional<std::string> unsupported_part(const Test& test);
/// Settings that Paceline accepts and does not act on.
std::vector<std::string> unused_settings(const Test& test);

const std::vector<std::string>& agent_names();

}  // namespace paceline::cloudai
