#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/process.h"
#include "experiment/bisect.h"

namespace paceline::launch {

/// A Lineage is a line of commits from a good one to a bad one. Each is a parent of the next.
struct Lineage {
  std::vector<std::string> hashes;
  std::vector<Commit> commits;
  std::vector<std::string> warnings;
};

/// A GitRepository asks git about the repository around the current folder. None of its commands writes
/// there, not even to refresh the index.
class GitRepository {
 public:
  enum class Tracking : std::uint8_t { kTracked, kChanged, kIgnored, kUntracked };

  /// Throws InputError outside a repository, and RunError without git.
  GitRepository();

  const fs::path& git_folder() const { return git_folder_; }
  /// The work tree's top folder. It is empty for a bare repository.
  const fs::path& top() const { return top_; }
  /// Whether some of the history's files were never downloaded.
  bool is_partial() const;

  /// Follows first parents wherever they lead to GOOD, so a merged branch counts as its merge. Throws
  /// InputError for a bad `range`, which has the form GOOD..BAD.
  Lineage lineage(const std::string& range) const;

  /// Returns a path's place below the top of the work tree, or nothing when it lies outside.
  std::optional<fs::path> place_of(const fs::path& path) const;
  Tracking tracking_of(const fs::path& place) const;

 private:
  Captured ask(std::vector<std::string> words) const;
  /// Returns the output without its last line break. Throws InputError when git fails.
  std::string answer(const std::vector<std::string>& words) const;
  std::string hash_of(const std::string& revision) const;

  fs::path git_folder_;
  fs::path top_;
};

}  // namespace paceline::launch
