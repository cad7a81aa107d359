#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "logs/line_reader.h"
#include "logs/scan/pattern.h"

namespace paceline::logs {

/// SignaturePatterns holds a failure signature with its regular expressions.
struct SignaturePatterns {
  explicit SignaturePatterns(Signature from);

  Signature signature;
  Pattern pattern;
  std::optional<Pattern> unless;
};

/// data/signatures.yaml, read at the first call.
const std::deque<SignaturePatterns>& built_in_signatures();

/// Hands the job's `FirstCause` each line that matches one of the user's signatures or a built-in one.
std::unique_ptr<LineReader> signature_reader(ScanContext& scan);

}  // namespace paceline::logs
