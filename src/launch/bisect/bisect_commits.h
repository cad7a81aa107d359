#pragma once

#include <string>
#include <vector>

#include "experiment/experiment.h"
#include "launch/bisect/bisect_repository.h"

// These functions turn one job into a case for each commit. The checkout is a step of the job, which each
// node runs for itself, so it works on every target and a resumed run needs nothing but the stored
// experiment.
namespace paceline::launch {

/// CheckoutOptions holds the flags of `paceline bisect --git`.
struct CheckoutOptions {
  /// Without a checkout, the job learns its commit from `{commit}` or $PACELINE_COMMIT alone.
  bool checks_out = true;
  /// Shell text that runs once in each checkout.
  std::string build;
  /// Files of the work tree that replace each commit's own.
  std::vector<std::string> kept;
  /// A URL, or a path on the nodes. When empty, the nodes read the user's repository where it is.
  std::string repository;
  /// The folder below which the nodes keep checkouts. When empty, it is the user's cache.
  std::string scratch;
};

/// Replaces a bisection's one case by a case for each commit of `range`, which is named by its full hash.
/// Returns warnings. Throws InputError for a job that cannot run in a checkout on the experiment's target.
std::vector<std::string> spread_over_commits(const GitRepository& repository, const std::string& range,
                                             const CheckoutOptions& options, Experiment& experiment);

/// Makes the folder that containers mount, which must exist before they start.
void make_room_for_checkouts(const Experiment& experiment);
/// Deletes the checkouts that this machine can see. Does nothing for an experiment without any.
void remove_checkouts(const Experiment& experiment);

}  // namespace paceline::launch
