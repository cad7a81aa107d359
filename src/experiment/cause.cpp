#include "experiment/cause.h"

#include <array>

namespace paceline {
namespace {

constexpr std::array kCauseNames = {
    "none",          "out-of-memory", "collective-timeout", "network",    "gpu-fault", "nan",
    "wrong-results", "time-limit",    "node-failure",       "user-error", "unknown"};

}  // namespace

std::string_view name_of(Cause cause) { return kCauseNames.at(static_cast<std::size_t>(cause)); }

Cause read_cause(const Field& field) {
  return static_cast<Cause>(field.choice({kCauseNames.begin(), kCauseNames.end()}));
}

}  // namespace paceline
