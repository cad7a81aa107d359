#pragma once

#include <string>
#include <vector>

namespace paceline::testing {

/// The text of a PyTorch profiler trace. Times are microseconds, and `arguments` are members of a JSON
/// object.
struct KinetoTrace {
  /// Members of the document, each followed by a comma.
  std::string members;
  std::vector<std::string> events;

  /// `groups` is the content of `pg_config`; old traces have none.
  static KinetoTrace of_rank(int rank, int world_size, const std::string& groups = "");

  KinetoTrace& add(const std::string& category, const std::string& name, double time, double duration,
                   int thread = 1, const std::string& arguments = "");
  /// A kernel that describes itself, as in recent versions.
  KinetoTrace& collective(const std::string& name, double begin, double end, int elements,
                          const std::string& more = "");
  /// An annotation, a launch and a kernel that says nothing, as in 2023.
  KinetoTrace& old_collective(const std::string& name, double begin, double end, int elements,
                              int stream = 7);

  std::string text() const;
};

}  // namespace paceline::testing
