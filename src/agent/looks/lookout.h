#pragma once

#include <functional>
#include <optional>

#include "agent/looks/background_look.h"
#include "agent/looks/trial_ranks.h"
#include "agent/run_job.h"
#include "base/secrets.h"
#include "job/look_request.h"

namespace paceline::agent {

/// A Lookout decides when a node's ranks are looked at, and which looks are kept in the trial's trace folder.
/// No failure of a look leaves it as an exception.
class Lookout {
 public:
  /// Waits until the condition holds or so many seconds have passed, and meanwhile tends the job.
  using Wait = std::function<void(const std::function<bool()>& condition, double seconds)>;

  Lookout(const Job& job, const Placement& placement);

  /// Tells of a child that the agent has started, or of its end.
  void add_process(int pid, const Step& step);
  void remove_process(int pid) { std::erase(roots_.children, pid); }
  /// Tells that the ranks are about to run, here or from another node.
  void begin();

  /// Begins the look that the engine has asked for. `tend` leaves the answer.
  void ask(const LookRequest& request);
  /// Does what is due `now`, in seconds since the job's start, and returns when it should next be called.
  double tend(double now);
  /// Ends all looks before any rank is signalled, and keeps the one that shows why the job is stopped.
  void end(std::optional<StopReason> reason, const Wait& wait);

 private:
  void start_look(std::optional<BackgroundLook>& look, LookPlan plan) const;
  /// Null for a look that found no rank.
  Value stored(const inspect::NodeLook& look) const;
  void keep(const BackgroundLook& look, inspect::Purpose purpose) const;

  const Job& job_;
  fs::path folder_;
  int node_;
  Masks masks_;
  /// The ranks are the main step's, unless that is only the client of a traced server.
  bool has_server_;
  TrialRoots roots_;
  bool is_watching_ = false;
  std::optional<BackgroundLook> asked_;
  /// The number of the request that `asked_` has yet to answer.
  std::optional<std::int64_t> owed_;
  std::optional<BackgroundLook> before_limit_;
  std::optional<BackgroundLook> profile_;
};

}  // namespace paceline::agent
