#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/value.h"

namespace paceline {

/// One thing that a sweep varies.
struct Axis {
  enum class Kind { kParameter, kVariable, kNodes, kRanks, kRanksPerNode };

  Kind kind = Kind::kParameter;
  /// Whatever its kind, it is also a parameter of this name.
  std::string name;
  /// Distinct scalars.
  std::vector<Value> values;
};

/// A place in a search's space: for each dimension, the index of a value.
using Point = std::vector<int>;

/// A look for the point that serves the experiment's goal best.
struct Search {
  enum class Method { kGrid, kRandom, kAdaptive };

  Method method = Method::kGrid;
  /// The most trials, re-runs included. Only a grid may have none.
  std::optional<int> budget;
  /// The most times that each leader runs again. With 0, the best first score wins.
  int reruns = 5;
  /// The points are each of the experiment's cases with each choice of these values. Without axes they are
  /// the cases themselves, and their `params` say which are alike.
  std::vector<Axis> axes;
  /// Expressions over the parameters, which a point must all meet.
  std::vector<std::string> where;
};

const std::string& name_of(Search::Method method);

}  // namespace paceline
