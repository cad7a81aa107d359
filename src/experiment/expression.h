#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace paceline {

/// An Expression is a condition in Python's notation: arithmetic, chained comparisons, `and or not`, `a if c
/// else b`, `table['key']`, and the calls float, int, len, math.log, math.isnan and math.isinf. Nothing is
/// executed.
class Expression {
 public:
  using Scalar = std::variant<double, std::string>;
  /// An item of a table is found under "table.key".
  using Names = std::map<std::string, Scalar>;
  using Node = std::function<Scalar(const Names&)>;

  static constexpr std::size_t kLongest = 256;

  /// Throws InputError for bad syntax, or a name that is neither among `names` nor among `tables`.
  Expression(const std::string& text, const std::vector<std::string>& names,
             const std::vector<std::string>& tables);

  /// The parts of `a and b and c`, so that each can be tested as soon as its names are known.
  static std::vector<Expression> conjuncts(const std::string& text, const std::vector<std::string>& names);

  bool mentions(const std::string& name) const;
  /// False also where Python would raise an exception.
  bool holds(const Names& names) const;
  /// Gives nothing where Python would raise an exception or return text.
  std::optional<double> number(const Names& names) const;

 private:
  Node root_;
  std::vector<std::string> mentioned_;
};

/// Reads a number, or a size such as 8M or 2GiB in powers of 1,024.
std::optional<double> parse_quantity(const std::string& text);

}  // namespace paceline
