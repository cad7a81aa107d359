#pragma once

#include <optional>
#include <string>
#include <string_view>

// This header parses and formats durations, sizes and percentages, and reads the clocks.
namespace paceline {

/// Seconds, from "90", "1.5s", "250ms", "1h30m", "2 days" or "HH:MM:SS". "MM:SS" is refused, because
/// some read it as "HH:MM".
std::optional<double> parse_duration(std::string_view text);

/// Three significant digits, and never an exponent for everyday sizes: "0.0123", "4.57", "1234".
std::string format_number(double number);
/// "850 ns", "12.3 ms", "4.5 s", "2m 05s", "3h 20m"
std::string format_duration(double seconds);
/// "512 B", "1.5 MiB"
std::string format_bytes(double bytes);
/// "35%", with decimals only where rounding would claim none or all.
std::string format_percent(double fraction);

/// Seconds on a clock that never steps back.
double monotonic_seconds();
/// Seconds since 1970.
double unix_seconds();
/// UTC, by a `strftime` pattern.
std::string format_utc(double unix_time, const char* pattern = "%Y-%m-%dT%H:%M:%SZ");

}  // namespace paceline
