#include "experiment/settings/quantity.h"

#include <cmath>

#include "base/text.h"

namespace paceline {

std::optional<double> parse_quantity(const std::string& text) {
  constexpr std::string_view kUnits = "kmgt";
  if (const auto number = parse_number(text)) return number;
  const std::string spelt = lowercase(text);
  const std::size_t unit = spelt.find_first_of(kUnits);
  if (unit == std::string::npos) return std::nullopt;
  const auto count = parse_number(spelt.substr(0, unit));
  const std::string ending = spelt.substr(unit + 1);
  if (!count || (!ending.empty() && ending != "b" && ending != "i" && ending != "ib")) return std::nullopt;
  return std::ldexp(*count, 10 * static_cast<int>(kUnits.find(spelt[unit]) + 1));
}

}  // namespace paceline
