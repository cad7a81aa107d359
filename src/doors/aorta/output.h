#pragma once

#include <string>
#include <vector>

#include "doors/aorta/recipe.h"
#include "doors/aorta/trials.h"
#include "driver/driver.h"
#include "engine/result.h"

// These functions write aorta's output folder. It is also a Paceline run's folder, so every other command
// works on it.
namespace paceline::aorta {

inline constexpr const char* kResolvedRecipeFile = "recipe.resolved.yaml";
inline constexpr const char* kInvocationFile = "invocation.json";
inline constexpr const char* kNoTicket = "_no_ticket_";

/// An Invocation holds what the command line gave besides the recipe's content.
struct Invocation {
  /// The recipe's path and hash, as aorta's files have them. Both are null when flags stand in for a recipe.
  Value source = Value::map({{"path", nullptr}, {"sha256", nullptr}});
  std::vector<fs::path> sidecars;
  std::vector<std::string> command;
};

/// Gives a probe OUT/TICKET. Otherwise makes OUT/TICKET/WORKLOAD/TIME, under a name that no other run has.
fs::path matrix_folder(const fs::path& out, const Recipe& recipe);

/// Writes the files that describe the run, which are known before it starts.
void write_inputs(const Recipe& recipe, const Invocation& invocation, const fs::path& folder);

/// Whether the run in `folder` inherited the same NCCL, CUDA and ROCm variables as this process has.
bool has_same_tuning_variables(const fs::path& folder);

/// Writes the matrix, and each trial's and each environment's files.
void write_matrix(const Recipe& recipe, const Invocation& invocation, const driver::Run& run,
                  const engine::Result& result);

/// Writes the same files from the recipe and the invocation that `write_inputs` stored.
void rewrite_matrix(const driver::Run& run, const engine::Result& result);

/// One cell of matrix.json. `baseline` is the baseline's, or null for the baseline itself.
Value cell_value(const Cell& cell, const Recipe& recipe, const std::vector<TrialView>& trials,
                 const engine::CaseResult& result, const Value* baseline);

/// matrix.md and perf.md, from the whole of matrix.json.
std::string matrix_markdown(const Value& matrix, bool is_probe);
std::string perf_markdown(const Value& matrix);

}  // namespace paceline::aorta
