#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "experiment/experiment.h"
#include "experiment/expression.h"

namespace paceline {

/// A Space holds the points that a search may try. It lists them only when they are few.
class Space {
 public:
  struct Dimension {
    std::string name;
    /// When the values are all numbers, they ascend and the dimension is `ordered`.
    std::vector<Value> values;
    bool ordered = false;
  };

  /// Throws InputError for a `where` that cannot be read.
  Space(const std::vector<Case>& cases, const Search& search);

  const std::vector<Dimension>& dimensions() const { return dimensions_; }
  /// All points, when they are few enough. Without axes, one for each case, in order.
  const std::optional<std::vector<Point>>& listed() const { return listed_; }
  bool holds(const Point& point) const;

  /// A point by chance; `below(n)` gives a random number under n. Nothing when a long look finds none.
  std::optional<Point> draw(const std::function<std::size_t(std::size_t)>& below) const;

  /// Returns the case that runs a point of a sweep. `cases` are those that the space was made from.
  Case case_at(const Point& point, const std::vector<Case>& cases) const;

 private:
  struct Condition {
    Expression expression;
    /// The last dimension that it mentions.
    std::size_t depth = 0;
  };

  /// Goes through the points in depth, and leaves a branch as soon as a condition fails. Each dimension
  /// starts at the level that `first_level` gives. False when it gave up, or has found as many as were
  /// `wanted`.
  bool walk(const std::function<std::size_t(std::size_t)>& first_level, std::size_t wanted,
            std::vector<Point>& found) const;
  void take_cases(const std::vector<Case>& cases);
  void read_conditions(const std::vector<std::string>& where);
  /// Binds dimension `depth` to its value `level` in `names`, and tests the conditions that need no later
  /// one.
  bool admits(std::size_t depth, int level, Expression::Names& names) const;

  std::vector<Dimension> dimensions_;
  /// The kind of each axis. With several cases, the first dimension is the case and has no axis.
  std::vector<Axis::Kind> kinds_;
  /// The parameters that each case sets itself.
  std::vector<Value> fixed_params_;
  std::vector<Condition> conditions_;
  std::optional<std::vector<Point>> listed_;
};

/// Returns the experiment's cases; or for a sweep, some points that between them have every value that it
/// will run.
std::vector<Case> cases_to_check(const Experiment& experiment);

}  // namespace paceline
