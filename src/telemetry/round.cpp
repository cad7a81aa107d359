#include "telemetry/round.h"

#include <chrono>

#include "base/json.h"

namespace paceline::trace::telemetry {

void Round::add_sample(Value::Map fields) {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  fields.insert(fields.begin(), {"time_ns", now.count()});
  lines_ += to_json(Value::map(std::move(fields))) + "\n";
}

void Round::warn(const std::string& message) { lines_ += to_json(Value::map({{"warning", message}})) + "\n"; }

}  // namespace paceline::trace::telemetry
