#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/process_table.h"

// This header says what each of a node's processes is to a job, by its name, threads and launcher's
// variables.
namespace paceline::inspect {

/// A Claim is the place in a job that the innermost launcher has given a process.
struct Claim {
  enum class By : std::uint8_t {
    kLauncher,
    kMpi,
    kSrun,
    /// The node's first rank has started the others, as in Lightning. `rank` then counts within the node.
    kFirstRank,
  };
  By by = By::kLauncher;
  int rank = 0;
  /// 0 when unknown.
  int world_size = 0;
  std::optional<int> local_rank;
  int local_size = 0;
};

/// A Role is what a process's name says about it.
enum class Role : std::uint8_t {
  kProgram,
  /// It is a shell, a profiler or the like, which runs one program and waits for it.
  kWrapper,
  /// It starts ranks, and is never one itself.
  kLauncher,
  /// It is a rank's helper at most, like a data loader's worker.
  kHelper,
  /// It has ended, or has no part in the job's work, like `tee`.
  kBystander,
};

/// A ProcessTree holds the processes of one moment. It reads more of a process only when asked about it.
class ProcessTree {
 public:
  ProcessTree();

  bool has(int pid) const { return nodes_.contains(pid); }
  /// 0 for a process that has none, or is not in the tree.
  int parent(int pid) const { return has(pid) ? nodes_.at(pid).usage.parent : 0; }
  /// In the order of their start.
  const std::vector<int>& children(int pid) const { return nodes_.at(pid).children; }
  const ProcessUsage& usage(int pid) const { return nodes_.at(pid).usage; }
  bool is_at_or_below(int pid, int ancestor) const;

  Role role(int pid) const;
  /// Whether it has the threads of a process group. A forked child inherits sockets, but no threads.
  bool communicates(int pid);
  /// The value of one of the launchers' variables, or an empty text.
  std::string variable(int pid, const std::string& name);
  std::optional<int> number(int pid, const std::string& name);
  /// A process inherits its parent's claim, unless its variables tell of a launcher between the two.
  std::optional<Claim> claim(int pid);
  /// Whether it is the outermost process of its claim.
  bool begins_claim(int pid);

 private:
  struct Node {
    ProcessUsage usage;
    std::vector<int> children;
    std::optional<Environment> variables;
    std::optional<bool> communicates;
    bool is_placed = false;
    std::optional<Claim> own_claim;
  };

  std::optional<Claim> new_claim(int pid);

  std::map<int, Node> nodes_;
};

}  // namespace paceline::inspect
