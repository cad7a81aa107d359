#pragma once

#include <string>

#include "base/value.h"

namespace paceline::trace::telemetry {

/// The lines that one round of sampling adds to the file.
class Round {
 public:
  /// Stamps the sample with the present time.
  void add_sample(Value::Map fields);
  void warn(const std::string& message);

  const std::string& lines() const { return lines_; }

 private:
  std::string lines_;
};

}  // namespace paceline::trace::telemetry
