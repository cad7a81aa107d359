#include "logs/scan/pattern.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/errors.h"
#include "base/unicode.h"
#include "logs/scan/literal_scanner.h"
#include "logs/scan/required_literals.h"

namespace paceline::logs {

Pattern::Pattern(std::string source) : source_(std::move(source)), cues_(required_literals(source_)) {
  const auto too_short = [](const std::string& cue) { return cue.size() < LiteralScanner::kShortestLiteral; };
  if (std::ranges::any_of(cues_, too_short)) cues_.clear();
}

Pattern::~Pattern() = default;

const re2::RE2& Pattern::regex() const {
  std::call_once(compiled_, [this] { regex_ = std::make_unique<RE2>(source_, RE2::Quiet); });
  if (!regex_->ok()) {
    throw InputError("\"" + printable(source_) +
                     "\" is not a regular expression that RE2 accepts: " + regex_->error());
  }
  return *regex_;
}

bool Pattern::is_in(std::string_view text) const {
  return regex().Match({text.data(), text.size()}, 0, text.size(), RE2::UNANCHORED, nullptr, 0);
}

std::optional<Pattern::Match> Pattern::find(std::string_view text, std::size_t from) const {
  // Saying no is much cheaper without groups, and is the usual answer.
  if (from > text.size() || (from == 0 && !is_in(text))) return std::nullopt;
  const int count = regex().NumberOfCapturingGroups() + 1;
  std::vector<re2::StringPiece> pieces(count);
  if (!regex().Match({text.data(), text.size()}, from, text.size(), RE2::UNANCHORED, pieces.data(), count)) {
    return std::nullopt;
  }
  Match match{.begin = static_cast<std::size_t>(pieces[0].data() - text.data())};
  match.end = match.begin + pieces[0].size();
  const auto& names = regex().CapturingGroupNames();
  for (int i = 1; i < count; ++i) {
    if (pieces[i].data() == nullptr) continue;
    const auto name = names.find(i);
    match.groups.try_emplace(name == names.end() ? "" : name->second, pieces[i].data(), pieces[i].size());
  }
  return match;
}

std::string_view matchable(std::string_view text, std::string& storage) {
  unsigned bits = 0;
  for (const char c : text) bits |= static_cast<unsigned char>(c);
  if (bits < 0x80) return text;
  storage = valid_utf8(text);
  return storage;
}

}  // namespace paceline::logs
