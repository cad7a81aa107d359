#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/cloudai/command/cloudai.h"
#include "doors/cloudai/results/folders.h"

namespace paceline::cloudai {
namespace {

constexpr std::array<std::string_view, 5> kLevelNames = {"DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"};

}  // namespace

Log::Log(const Arguments& arguments) {
  const std::string wanted = lowercase(arguments.value("--log-level").value_or("INFO"));
  const auto* const found = std::ranges::find(kLevelNames, wanted, lowercase);
  if (found == kLevelNames.end()) throw InputError("--log-level is DEBUG, INFO, WARNING, ERROR or CRITICAL");
  least_ = std::min(static_cast<Level>(found - kLevelNames.begin()), Level::kError);
  try {
    file_ = open_to_write(arguments.value("--log-file").value_or("debug.log"));
  } catch (const RunError&) {
    // The working folder may well be a read-only one of configurations.
    if (arguments.has("--log-file")) throw;
  }
}

void Log::write(Level level, const std::string& text) const {
  std::string lines;
  for (const std::string_view line : split(text, '\n')) {
    if (!line.empty())
      lines += fmt::format("[{}] {}\n", kLevelNames[static_cast<std::size_t>(level)], printable(line));
  }
  if (level >= least_) {
    std::FILE* stream = level == Level::kError ? stderr : stdout;
    std::fputs(lines.c_str(), stream);
    std::fflush(stream);
  }
  // A full disk must not end a run for the sake of this file.
  const std::string stamped = local_time("%Y-%m-%d %H:%M:%S ") + lines;
  if (file_.is_open()) std::ignore = ::write(file_.get(), stamped.data(), stamped.size());
}

void Log::warn(const std::vector<std::string>& texts) const {
  std::set<std::string> said;
  for (const std::string& text : texts) {
    if (said.insert(text).second) write(Level::kWarning, text);
  }
}

}  // namespace paceline::cloudai
