#include "engine/raising_line.h"

#include <algorithm>
#include <ranges>

#include "base/files.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline::engine {

std::string raising_line(const logs::Failure& failure) {
  constexpr std::size_t kTail = std::size_t{256} * 1024;
  constexpr std::string_view kFile = "File \"";
  constexpr std::string_view kLine = "\", line ";
  const std::string tail = read_file_end(failure.file, kTail);
  std::vector<std::string_view> lines = split(tail, '\n');
  const auto last =
      std::ranges::find(lines, failure.evidence, [](std::string_view line) { return printable(trim(line)); });
  if (last == lines.end()) return "";
  lines.erase(last, lines.end());
  for (const std::string_view line : std::views::reverse(lines)) {
    const std::size_t top = line.find("Traceback (most recent call last)");
    const std::size_t file = line.find(kFile);
    // Ranks that share a stream mix their tracebacks, and only their prefixes tell those apart.
    if (!failure.evidence.starts_with(trim(line.substr(0, std::min(top, file))))) continue;
    if (top != std::string_view::npos) break;
    const std::size_t number = file == std::string_view::npos ? file : line.find(kLine, file + kFile.size());
    if (number == std::string_view::npos) continue;
    const std::string_view path = line.substr(0, number).substr(file + kFile.size());
    const auto has = [&](std::string_view part) { return path.find(part) != std::string_view::npos; };
    if (has("-packages/") || has("/lib/python") || path.starts_with("<frozen")) continue;
    const std::string_view rest = line.substr(number + kLine.size());
    return printable(path) + ":" + std::string(rest.substr(0, rest.find_first_not_of("0123456789")));
  }
  return "";
}

}  // namespace paceline::engine
