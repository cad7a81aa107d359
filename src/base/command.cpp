#include "base/command.h"

#include <cmath>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"

namespace paceline {
namespace {

[[noreturn]] void refuse(const std::string& name, const std::string& wanted, const std::string& found) {
  throw InputError(name + ": expected " + wanted + ", found \"" + printable(found) + "\"");
}

}  // namespace

std::optional<std::string> Arguments::value(const std::string& name) const {
  const auto all = values(name);
  if (all.empty()) return std::nullopt;
  return all.back();
}

std::vector<std::string> Arguments::values(const std::string& name) const {
  const auto found = given.find(name);
  return found == given.end() ? std::vector<std::string>{} : found->second;
}

std::optional<std::int64_t> Arguments::integer(const std::string& name, std::int64_t least,
                                               std::int64_t most) const {
  const auto text = value(name);
  if (!text) return std::nullopt;
  const auto number = parse_integer(*text);
  if (!number || *number < least) refuse(name, "a whole number of at least " + std::to_string(least), *text);
  if (*number > most) refuse(name, "at most " + std::to_string(most), *text);
  return number;
}

std::optional<double> Arguments::positive_number(const std::string& name) const {
  const auto text = value(name);
  if (!text) return std::nullopt;
  const auto number = parse_number(*text);
  if (!number || !std::isfinite(*number) || *number <= 0) refuse(name, "a number above 0", *text);
  return number;
}

std::optional<double> Arguments::duration(const std::string& name) const {
  const auto text = value(name);
  if (!text) return std::nullopt;
  const auto seconds = parse_duration(*text);
  if (!seconds || *seconds <= 0) refuse(name, "a time above zero, such as 90s, 30m or 1h30m", *text);
  return seconds;
}

}  // namespace paceline
