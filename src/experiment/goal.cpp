#include "experiment/goal.h"

#include <cmath>

#include "base/text.h"
#include "experiment/experiment_file.h"

namespace paceline {

double read_fraction(const Field& field) {
  const std::string text = field.text();
  const auto percent =
      text.ends_with('%') ? parse_number(trim(text.substr(0, text.size() - 1))) : std::nullopt;
  const double fraction = percent ? *percent / 100 : field.number();
  if (std::isnan(fraction) || fraction <= 0 || fraction >= 1)
    field.fail("expected a fraction between 0 and 1, such as 0.05 or 5%");
  return fraction;
}

Goal read_goal(const Field& field) {
  if (field.value().is_string()) {
    const std::string metric = read_name(field);
    if (direction_of(metric) == Direction::kUnknown)
      field.fail("its name does not say whether more is better; write {maximize: " + metric +
                 "} or {minimize: " + metric + "}");
    return {metric, direction_of(metric)};
  }
  field.allow_only({"maximize", "minimize", "tolerance"});
  const auto most = field.find("maximize");
  const auto least = field.find("minimize");
  if (most.has_value() == least.has_value()) field.fail("give either maximize: METRIC or minimize: METRIC");
  Goal goal{read_name(most ? *most : *least), most ? Direction::kHigherIsBetter : Direction::kLowerIsBetter};
  if (const auto tolerance = field.find("tolerance")) goal.tolerance = read_fraction(*tolerance);
  return goal;
}

Value to_value(const Goal& goal) {
  const char* verb = goal.direction == Direction::kHigherIsBetter ? "maximize" : "minimize";
  return Value::map({{verb, goal.metric}, {"tolerance", goal.tolerance}});
}

}  // namespace paceline
