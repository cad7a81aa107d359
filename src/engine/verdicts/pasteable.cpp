#include "engine/verdicts/pasteable.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/unicode.h"
#include "job/secrets.h"

namespace paceline::engine {
namespace {

/// POSIX sh has no $'...', so printf has to spell the control characters.
std::string printed(std::string_view text) {
  const bool is_unicode = valid_utf8(text) == text;
  std::string format;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    // An interactive bash may expand "!" here, and printf takes a first "-" for an option.
    const bool is_unsafe = c == '\'' || c == '!' || (c == '-' && format.empty());
    if (c == '\n') {
      format += "\\n";
    } else if (byte < 0x20 || byte == 0x7F || (byte > 0x7F && !is_unicode) || is_unsafe) {
      format += fmt::format("\\{:03o}", byte);
    } else {
      format.append(c == '%' || c == '\\' ? 2 : 1, c);
    }
  }
  return "\"$(printf '" + format + "')\"";
}

/// A command substitution drops final newlines, so a dot follows them and is then taken off.
std::string exported_without_dot(const std::string& name, const std::string& word) {
  return fmt::format(R"(export {0}={1}; {0}="${{{0}%.}}")", name, word);
}

/// Whether a here-document and double quotes do the same with the text.
bool suits_double_quotes(std::string_view text) {
  return printable(text) == text && text.find_first_of("\"\\!") == std::string_view::npos;
}

std::string export_by_shell(const std::string& name, const std::string& text) {
  if (suits_double_quotes(text)) return fmt::format("export {}=\"{}\"", name, text);
  std::string end = "END";
  while (text.find(end) != std::string::npos) end += "_";
  return exported_without_dot(
      name, "\"$(bash -c " + printed(fmt::format("cat <<{0}\n{1}.\n{0}", end, text)) + ")\"");
}

/// Writes a text of the kind `expand` so that a here-document gives the same value.
std::string as_shell_text(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto close = text.starts_with("${") ? text.find('}') : std::string_view::npos;
    if (close != std::string_view::npos) {
      if (is_variable_name(text.substr(2, close - 2))) result += text.substr(0, close + 1);
      text.remove_prefix(close + 1);
      continue;
    }
    if (text[0] == '$' || text[0] == '`' || text[0] == '\\') result += '\\';
    result += text[0];
    text.remove_prefix(text.starts_with("$$") ? 2 : 1);
  }
  return result;
}

}  // namespace

std::string pasteable_word(std::string_view word) {
  return printable(word) == word ? shell_quote(word) : printed(word);
}

bool can_be_exported(const std::string& name, const Text& value) {
  if (value.kind != Text::Kind::kSecret) return secrets_named_in(value).empty();
  const bool is_numbered =
      value.text.starts_with(name + "_") && parse_integer(value.text.substr(name.size() + 1));
  return value.text != name && !is_numbered;
}

std::string export_command(const std::string& name, const Text& value) {
  switch (value.kind) {
    case Text::Kind::kShell:
      return export_by_shell(name, value.text);
    case Text::Kind::kExpand:
      return export_by_shell(name, as_shell_text(value.text));
    case Text::Kind::kSecret:
      return "export " + name + "=" + typed_form(value);
    case Text::Kind::kLiteral:
      break;
  }
  if (value.text.ends_with('\n')) return exported_without_dot(name, printed(value.text + "."));
  return "export " + name + "=" + pasteable_word(value.text);
}

}  // namespace paceline::engine
