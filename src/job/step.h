#pragma once

#include <optional>
#include <string>
#include <vector>

#include "job/text.h"

// This header describes the steps of a job, and their stored form.
namespace paceline {

/// A Scope says how many processes a step has.
enum class Scope { kEachRank, kEachNode, kOnce };

/// Readiness says when a background step is ready for the steps after it: the port takes connections, or the
/// command succeeds.
struct Readiness {
  std::optional<int> port;
  std::vector<Text> command;
  double timeout = 300;

  bool operator==(const Readiness&) const = default;
};

/// A Step is one command of a job, with the way in which it runs.
struct Step {
  /// Part of its output files' names.
  std::string name;
  Scope scope = Scope::kEachNode;
  std::vector<Text> command;
  Variables env;
  /// It runs beside the later steps, and is stopped when they have ended.
  bool background = false;
  std::optional<Readiness> ready;
  /// Its failure does not touch the trial.
  bool optional = false;
  /// `trace` records it as well as the main step, as it must a server that does the job's work.
  bool traced = false;

  bool operator==(const Step&) const = default;
};

/// An item is a step or just its command. One with no name is called PREFIX1, PREFIX2 and so on.
std::vector<Step> read_steps(const Field& list, const std::string& prefix);
Step read_step(const Field& field, const std::string& default_name);

Value to_value(const Step& step);

}  // namespace paceline
