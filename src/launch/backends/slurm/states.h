#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launch/backend.h"

// What Slurm's words mean for a trial.
namespace paceline::launch::slurm {

struct Listed {
  std::string id;
  std::string state;
  std::string reason;
  std::string name;

  bool operator==(const Listed&) const = default;
};

/// The name comes last, since other jobs' names may hold anything.
inline constexpr const char* kListingFormat = "--format=%i|%T|%r|%j";
std::vector<Listed> parse_listing(std::string_view text);

/// Nothing while the job may still run. An end with no error leaves the outcome to the nodes' records.
std::optional<JobEnd> end_in_state(const Listed& job);

/// Whether a waiting job's reason is more than the everyday ones.
bool is_worth_telling(std::string_view reason);

/// Whether `sbatch` may succeed later: too many jobs are queued, or the controller did not answer. In that
/// case it may have taken the job all the same.
bool is_passing_refusal(std::string_view sbatch_errors);

}  // namespace paceline::launch::slurm
