#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {

/// A running test bed. A process of its own takes it down, even when the test is killed.
class Bed {
 public:
  /// "Slurm", "Kubernetes" or "Ssh". Throws when it does not come up. Slurm is this system's, or Debian 13's
  /// when $PACELINE_TEST_SLURM is "debian13". Slurm has 3 nodes, ssh 2 and Kubernetes 1, unless `nodes` asks
  /// for up to 9.
  explicit Bed(std::string kind, std::optional<int> nodes = std::nullopt);
  Bed(const Bed&) = delete;
  Bed& operator=(const Bed&) = delete;
  ~Bed();

  /// A new one; or for Kubernetes, the one that all tests share.
  static std::shared_ptr<Bed> of(const std::string& kind);

  const std::string& kind() const { return kind_; }
  /// The target's name for a node, which is also its hostname: node1 or, over ssh, host1.
  std::string node_name(int number) const;
  const fs::path& dir() const { return folder_.path(); }
  const Environment& variables() const { return variables_; }

  /// Runs shell text as a user of the cluster, and returns its output. Throws when it fails.
  std::string sh(const std::string& script) const;
  /// One of the bed script's own commands.
  void control(const std::string& command, const std::string& node = "") const;

  /// The lines of an experiment that put it here. `settings` are YAML, each followed by a comma.
  std::string target_lines(const std::string& settings) const;
  /// Jobs, objects or folders of Paceline's that are still there.
  std::string leftovers() const;

 private:
  std::string kind_;
  int nodes_;
  ScratchFolder folder_{"/tmp/bed-"};
  Descriptor port_claim_;
  Environment variables_;
  Descriptor lifeline_;
  pid_t keeper_ = 0;
};

/// `paceline run` in the background. Its ranks find a folder that they share with the test in $MARKS.
class ClusterRun {
 public:
  /// `wrapper` goes before Paceline's own command.
  ClusterRun(const Bed& bed, const std::string& experiment, const std::string& settings = "",
             Environment variables = {}, const std::vector<std::string>& wrapper = {});
  ClusterRun(const ClusterRun&) = delete;
  ClusterRun& operator=(const ClusterRun&) = delete;
  ~ClusterRun();

  /// Two nodes whose ranks each add a line to $MARKS/RANK and then wait for `release`.
  static std::string waiting_job();
  /// Until both ranks of `waiting_job` have started so often.
  bool started(int times = 1) const;
  int starts(int rank) const;
  void release() const;

  void signal(int number) const;
  /// Waits, and returns the status as a shell reports it.
  int finish();
  void resume();

  /// All that Paceline has printed.
  std::string said() const;
  const fs::path& marks() const { return marks_.path(); }
  fs::path folder() const { return home_ / "a run's $(folder) 100%j"; }
  fs::path trial(int number = 1) const { return folder() / "trials/baseline" / std::to_string(number); }
  Value result(std::size_t case_index = 0) const;
  /// "PASSED/FAILED/ERRORS"
  std::string counts(std::size_t case_index = 0) const;

 private:
  void start(std::vector<std::string> arguments);

  TempDir home_;
  ScratchFolder marks_;
  Environment variables_;
  pid_t pid_ = 0;
};

}  // namespace paceline::testing
