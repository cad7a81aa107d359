#include "base/units.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <ctime>

#include "base/text.h"

namespace paceline {
namespace {

std::optional<double> unit_seconds(std::string_view unit) {
  static constexpr std::pair<std::string_view, double> kUnits[] = {{"ms", 0.001},
                                                                   {"s sec secs second seconds", 1},
                                                                   {"m min mins minute minutes", 60},
                                                                   {"h hr hrs hour hours", 3600},
                                                                   {"d day days", 86400}};
  for (const auto& [names, seconds] : kUnits) {
    if (is_among(unit, names)) return seconds;
  }
  return std::nullopt;
}

std::optional<double> parse_clock_form(std::string_view text) {
  const auto parts = split(text, ':');
  if (parts.size() != 3) return std::nullopt;
  double seconds = 0;
  for (const std::string_view part : parts) {
    const auto number = parse_integer(part);
    if (!number || part.starts_with('-')) return std::nullopt;
    seconds = seconds * 60 + static_cast<double>(*number);
  }
  return seconds;
}

std::string_view take_while(std::string_view& text, std::string_view characters) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(characters));
  text = trim(text.substr(taken.size()));
  return taken;
}

template <typename... Numbers>
std::string printed(const char* pattern, Numbers... numbers) {
  std::array<char, 64> buffer{};
  std::snprintf(buffer.data(), buffer.size(), pattern, numbers...);
  return buffer.data();
}

template <typename Clock>
double seconds_now() {
  return std::chrono::duration<double>(Clock::now().time_since_epoch()).count();
}

}  // namespace

std::optional<double> parse_duration(std::string_view text) {
  const std::string folded = lowercase(trim(text));
  std::string_view rest = folded;
  if (rest.empty()) return std::nullopt;
  if (rest.find(':') != std::string_view::npos) return parse_clock_form(rest);
  if (const auto bare = parse_number(rest)) return std::isfinite(*bare) && *bare >= 0 ? bare : std::nullopt;
  double seconds = 0;
  while (!rest.empty()) {
    const auto number = parse_number(take_while(rest, "0123456789."));
    const auto unit = unit_seconds(take_while(rest, "abcdefghijklmnopqrstuvwxyz"));
    if (!number || !unit) return std::nullopt;
    seconds += *number * *unit;
  }
  return seconds;
}

std::string format_number(double number) {
  const double size = std::abs(number);
  return printed(size >= 999.5 && size < 1e15 ? "%.0f" : "%.3g", number);
}

std::string format_duration(double seconds) {
  const double size = std::abs(seconds);
  if (size == 0) return "0 s";
  if (size < 1e-6) return format_number(seconds * 1e9) + " ns";
  if (size < 1e-3) return format_number(seconds * 1e6) + " us";
  if (size < 1) return format_number(seconds * 1e3) + " ms";
  if (seconds < 120 || !std::isfinite(seconds)) return format_number(seconds) + " s";
  const long long whole = std::llround(seconds);
  if (whole < 3600) return printed("%lldm %02llds", whole / 60, whole % 60);
  return printed("%lldh %02lldm", whole / 3600, whole % 3600 / 60);
}

std::string format_bytes(double bytes) {
  constexpr std::array kUnits = {" B", " KiB", " MiB", " GiB", " TiB", " PiB"};
  std::size_t unit = 0;
  for (; std::abs(bytes) >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return format_number(bytes) + kUnits[unit];
}

std::string format_percent(double fraction) {
  const double percent = fraction * 100;
  if (percent > 0 && percent < 1) return printed("%.2g%%", percent);
  if (percent > 99 && percent < 100) return printed("%.1f%%", std::min(percent, 99.9));
  return printed("%.0f%%", percent);
}

double monotonic_seconds() { return seconds_now<std::chrono::steady_clock>(); }
double unix_seconds() { return seconds_now<std::chrono::system_clock>(); }

std::string format_utc(double unix_time, const char* pattern) {
  const auto time = static_cast<std::time_t>(unix_time);
  std::tm parts{};
  gmtime_r(&time, &parts);
  std::array<char, 64> buffer{};
  return {buffer.data(), std::strftime(buffer.data(), buffer.size(), pattern, &parts)};
}

}  // namespace paceline
