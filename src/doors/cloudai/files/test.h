#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/field.h"
#include "base/process.h"

namespace paceline::cloudai {

struct Workload;

/// A Test is a test file, or a scenario's case merged over one.
struct Test {
  /// The definition has its defaults, and $NAME for each secret. It is itself a valid test file.
  Value definition;
  /// This is null for a workload of CloudAI's that Paceline does not run.
  const Workload* workload = nullptr;
  Environment secrets;
  std::string place;
};

Test read_test(const Field& root);
/// Checks one [[git_repos]] entry.
Value read_repository(const Field& item);

/// Hides the tokens in a definition that CloudAI itself stored.
Value without_secrets(Value definition);

/// Says why Paceline cannot run the test, if so.
std::optional<std::string> unsupported_part(const Test& test);
/// Warns of each setting that Paceline accepts and does not act on.
std::vector<std::string> unused_settings(const Test& test);

}  // namespace paceline::cloudai
