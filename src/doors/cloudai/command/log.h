#pragma once

#include <string>
#include <vector>

#include "base/command.h"
#include "base/files.h"

namespace paceline::cli {

/// CloudaiLog prints "[LEVEL] text" on standard output and errors on standard error, and writes both to
/// --log-file.
class CloudaiLog {
 public:
  enum class Level { kDebug, kInfo, kWarning, kError };

  explicit CloudaiLog(const Arguments& arguments);

  void write(Level level, const std::string& text) const;
  void info(const std::string& text) const { write(Level::kInfo, text); }
  void warn(const std::vector<std::string>& texts) const;

 private:
  Level least_ = Level::kInfo;
  Descriptor file_;
};

}  // namespace paceline::cli
