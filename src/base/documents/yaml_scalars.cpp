#include <algorithm>
#include <charconv>
#include <limits>

#include "base/documents/yaml.h"
#include "base/text.h"

namespace paceline {
namespace {

bool is_one_of(std::string_view text, std::string_view words) {
  return std::ranges::count(split(words, ' '), text) > 0;
}

std::optional<std::int64_t> unsigned_integer(std::string_view digits) {
  int base = 10;
  if (digits.starts_with("0x") || digits.starts_with("0b")) {
    base = digits[1] == 'x' ? 16 : 2;
    digits.remove_prefix(2);
  } else if (digits.starts_with('0')) {
    base = 8;
  }
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base);
  if (error != std::errc{} || end != digits.end() || digits.starts_with('-')) return std::nullopt;
  return number;
}

/// YAML 1.1 wants a dot, and a sign on any exponent.
std::optional<double> unsigned_real(std::string_view digits) {
  if (is_one_of(digits, ".inf .Inf .INF")) return std::numeric_limits<double>::infinity();
  if (is_one_of(digits, ".nan .NaN .NAN")) return std::numeric_limits<double>::quiet_NaN();
  if (digits.find('.') == std::string_view::npos) return std::nullopt;
  const bool has_exponent = digits.find_first_of("eE") != std::string_view::npos;
  if (has_exponent && digits.find_first_of("+-") == std::string_view::npos) return std::nullopt;
  return parse_number(digits);
}

Value typed(const std::string& text) {
  if (text.empty() || is_one_of(text, "~ null Null NULL")) return nullptr;
  if (is_one_of(text, "true True TRUE yes Yes YES on On ON")) return true;
  if (is_one_of(text, "false False FALSE no No NO off Off OFF")) return false;
  const int sign = text[0] == '-' ? -1 : 1;
  std::string digits = text.substr(text[0] == '-' || text[0] == '+' ? 1 : 0);
  if (digits.find_first_of("0123456789.") != 0) return text;
  std::erase(digits, '_');
  if (const auto integer = unsigned_integer(digits)) return sign * *integer;
  if (const auto real = unsigned_real(digits)) return sign * *real;
  return text;
}

}  // namespace

Value resolve_plain_scalar(const std::string& text) {
  Value value = typed(text);
  value.set_spelling(text);
  return value;
}

}  // namespace paceline
