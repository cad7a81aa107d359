#include "report/html/excerpt.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "logs/scan/text_blocks.h"
#include "report/bundle/redactor.h"

namespace paceline::report::html {
namespace {

constexpr std::size_t kMostLines = 14;
constexpr std::int64_t kLinesAfter = 4;
constexpr std::size_t kLongestLine = 400;
/// Secrets are looked for in more than is shown, so that the cut leaves no part of one.
constexpr std::size_t kExaminedBytes = 16'384;

/// The last lines up to line `last`, and the number of the last of them. Of a progress bar's many states,
/// which are one line, the last stays.
std::pair<std::deque<std::string>, std::int64_t> read_lines(logs::ByteSource& source, std::int64_t last,
                                                            std::size_t count) {
  std::deque<std::string> lines(1);
  std::int64_t number = 1;
  bool returned = false;
  logs::TextBlocks blocks(source);
  while (const auto block = blocks.next()) {
    std::string_view rest = block->text.substr(0, block->text.size() - block->overlap);
    while (!rest.empty()) {
      const std::size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
      std::string& line = lines.back();
      if (end > 0 && std::exchange(returned, false)) line.clear();
      line += rest.substr(0, std::min(end, kExaminedBytes - line.size()));
      if (end == rest.size()) break;
      returned = rest[end] == '\r';
      rest.remove_prefix(end + 1);
      if (returned) continue;
      if (number == last) return {lines, number};
      ++number;
      lines.emplace_back();
      if (lines.size() > count) lines.pop_front();
    }
  }
  for (; !lines.empty() && trim(lines.back()).empty(); --number) lines.pop_back();
  return {lines, number};
}

Value excerpt(const std::string& title, const std::deque<std::string>& lines, Value marked) {
  if (lines.empty()) return {};
  const std::string text = without_secrets(join({lines.begin(), lines.end()}, "\n"));
  const std::vector<std::string_view> masked = split(text, '\n');
  Value shown = Value::list();
  for (std::size_t at = masked.size() - std::min(masked.size(), kMostLines); at < masked.size(); ++at)
    shown.push(shortened(printable(masked[at]), kLongestLine));
  return Value::map({{"title", title}, {"lines", shown}, {"markedFromEnd", std::move(marked)}});
}

/// Enough to see the start of a private key whose end is shown.
constexpr std::size_t kExaminedLines = 100;

}  // namespace

Value lines_around(const fs::path& file, std::int64_t line, std::string_view evidence) {
  std::error_code error;
  // A pipe cannot be read twice.
  if (line < 1 || file == "-" || !fs::is_regular_file(file, error)) return {};
  try {
    logs::ByteSource source(file);
    const auto [lines, last] = read_lines(source, line + kLinesAfter, kExaminedLines);
    if (last < line) return {};
    // Evidence may be cut at both ends.
    const std::string_view middle = evidence.substr(evidence.size() / 3, evidence.size() / 3);
    if (printable(*(lines.rbegin() + (last - line))).find(middle) == std::string::npos) return {};
    return excerpt(fmt::format("Around line {} of {}", line, file.filename().string()), lines, last - line);
  } catch (const InputError&) {
    return {};
  }
}

Value last_lines(const fs::path& file) {
  std::error_code error;
  if (!fs::is_regular_file(file, error)) return {};
  const std::string end = read_file_end(file, kExaminedBytes);
  const std::size_t first_whole =
      end.find_first_not_of("\r\n", end.size() < kExaminedBytes ? 0 : end.find_first_of("\r\n"));
  if (first_whole == std::string::npos) return {};
  try {
    logs::ByteSource source(file, std::string_view(end).substr(first_whole));
    return excerpt("The end of " + file.filename().string(), read_lines(source, 0, kExaminedLines).first, {});
  } catch (const InputError&) {
    return {};
  }
}

std::string without_secrets(std::string text) {
  Redactor redactor({});
  RedactionCounts counts;
  redactor.learn(text);
  redactor.mask(text, counts);
  return text;
}

std::string link_path(const fs::path& page, const fs::path& target) {
  std::error_code error;
  return fs::relative(fs::absolute(target), fs::absolute(page).parent_path(), error);
}

}  // namespace paceline::report::html
