#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "report/bundle/redactor.h"

namespace paceline::report {

/// A BundleSummary says what a bundle holds, and what was removed or left out.
struct BundleSummary {
  fs::path path;
  int files = 0;
  RedactionCounts removed;
  /// Files that cannot be searched for secrets, each with the reason.
  std::vector<std::string> left_out;
  /// The run's secrets whose values were not at hand.
  std::vector<std::string> unexported;
};

/// A BundleRequest says which run to pack, where, and what to remove.
struct BundleRequest {
  fs::path folder;
  /// Starts the archive's name.
  std::string ticket;
  /// A file, or a folder to put it in; by default the working folder.
  std::optional<fs::path> output;
  RedactionRules rules;
  /// Asked before the archive gets its name. False discards it.
  std::function<bool(const BundleSummary&)> approve;
};

/// Packs a run as a .tar.gz with one top folder and a manifest. The run itself is not changed. Nothing when
/// it was not approved.
std::optional<BundleSummary> write_bundle(const BundleRequest& request);

std::string describe(const BundleSummary& summary);

}  // namespace paceline::report
