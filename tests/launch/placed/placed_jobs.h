#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "launch/targets.h"
#include "testbeds/bed.h"

namespace paceline::testing {

/// A BedVariables makes this process a user of a test bed, for as long as it lives.
class BedVariables {
 public:
  explicit BedVariables(const Bed& bed);
  BedVariables(const BedVariables&) = delete;
  BedVariables& operator=(const BedVariables&) = delete;
  ~BedVariables();

 private:
  Environment before_ = current_environment();
};

/// "node1; node2 (drained: bad cable)", from `list_hosts`.
std::string listing_of(const Bed& bed, const std::string& settings = "");

/// PlacedJobs drives a fleet's backend as the run loop does. Each job goes by a number that the test gives.
class PlacedJobs {
 public:
  /// The fleet is what `list_hosts` finds now. Each rank prints its node's name, leaves a mark, and waits for
  /// `release`. `keys` are more lines of the experiment.
  explicit PlacedJobs(const Bed& bed, const std::string& settings = "", const std::string& keys = "");

  /// `nodes` are the numbers of the bed's nodes.
  void submit(int number, const std::vector<int>& nodes);
  /// Has a process of its own submit the jobs and die by SIGKILL once they run. Returns how many the backend
  /// adopts afterwards. The others are submitted again.
  int adopt_after_a_kill(const std::map<int, std::vector<int>>& jobs);

  /// These two keep the backend going, and throw when it takes minutes.
  void await_ranks(int count);
  launch::JobEnd end_of(int number);
  bool has_ended(int number) const { return ends_.contains(id_of(number)); }
  void release() const;

  /// The node on which each of the job's ranks ran, between spaces.
  std::string nodes_of(int number) const;
  launch::Backend& backend() { return *backend_; }
  std::string id_of(int number) const;
  const std::vector<std::string>& news() const { return news_; }

 private:
  fs::path folder_of(int number) const { return folder_.path() / std::to_string(number); }
  Job job_of(int number, const std::vector<int>& nodes) const;
  void begin();
  void keep_going_until(const std::function<bool()>& is_done);

  const Bed& bed_;
  ScratchFolder folder_;
  std::string run_id_;
  Experiment experiment_;
  std::unique_ptr<launch::Backend> backend_;
  std::map<std::string, launch::JobEnd> ends_;
  std::vector<std::string> news_;
};

}  // namespace paceline::testing
