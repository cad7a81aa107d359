#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "doors/madengine/values.h"

namespace paceline::madengine {

struct Figure {
  /// As it was printed.
  std::string text;
  double value = 0;
  std::string metric;
};

/// What one node's output says.
struct NodeLog {
  std::optional<Figure> performance;
  /// From Hugging Face's trainer, for a script that prints no `performance:`.
  std::optional<Figure> trainers_speed;
  std::optional<int> node_id;
  std::optional<int> local_gpus;
  /// The first line that the scan for errors hit.
  std::string error_line;
};

/// How often each call was logged, by library and then by its text.
using LibraryCalls = std::map<std::pair<std::string, std::string>, std::int64_t>;

class LogScanner {
 public:
  /// `tools` are the names of those in use.
  LogScanner(const Value& card, const Value& context, const std::vector<std::string>& tools);

  /// False for a library's call, which is counted and left out of the log.
  bool read(std::string_view line, NodeLog& log);

  bool counts_calls() const { return counts_calls_; }
  const LibraryCalls& calls() const { return calls_; }

 private:
  bool count_call(std::string_view line);
  bool shows_an_error(std::string_view line) const;

  std::vector<std::string> errors_;
  std::vector<std::string> exempt_;
  std::vector<std::string> tools_;
  bool counts_calls_ = false;
  LibraryCalls calls_;
};

/// Whose figure each node prints.
enum class Reporting { kUnknown, kPerNode, kGlobal };

/// One figure from those of all nodes. `notes` gets how it came about.
std::optional<Figure> combined_figure(const std::vector<NodeLog>& nodes, Reporting reporting,
                                      Warnings& notes);

}  // namespace paceline::madengine
