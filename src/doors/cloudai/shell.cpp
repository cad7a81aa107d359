#include "doors/cloudai/shell.h"

#include <algorithm>
#include <cctype>

#include "base/process.h"
#include "base/text.h"

namespace paceline::cloudai {
namespace {

bool is_name_character(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

/// Gives the length of the expansion with which `text` starts, or 0.
std::size_t expansion_length(std::string_view text) {
  if (text.size() < 2 || text[0] != '$') return 0;
  const char open = text[1];
  if (open != '(' && open != '{') {
    if (open >= '0' && open <= '9') return 0;
    const auto length = std::ranges::find_if_not(text.substr(1), is_name_character) - text.begin();
    return length > 1 ? static_cast<std::size_t>(length) : 0;
  }
  // The search is bounded, so that a value of unclosed brackets takes linear time.
  constexpr std::size_t kLongest = 4096;
  int depth = 0;
  char quote = 0;
  for (std::size_t at = 1; at < std::min(text.size(), kLongest); ++at) {
    const char c = text[at];
    if (c == '\\' && quote != '\'') {
      ++at;
    } else if (quote != 0 || c == '"' || c == '\'') {
      quote = quote == 0 ? c : quote == c ? '\0' : quote;
    } else if (c == open) {
      ++depth;
    } else if (c == (open == '(' ? ')' : '}') && --depth == 0) {
      return at + 1;
    }
  }
  return 0;
}

std::string without_escapes(std::string_view text, std::string_view escaped) {
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\' && at + 1 < text.size() && escaped.find(text[at + 1]) != std::string_view::npos)
      ++at;
    result += text[at];
  }
  return result;
}

}  // namespace

bool has_expansion(std::string_view text) {
  for (auto at = text.find('$'); at != std::string_view::npos; at = text.find('$', at + 1)) {
    if (expansion_length(text.substr(at)) > 0) return true;
  }
  return false;
}

std::string expanding_word(std::string_view text) {
  // No quotes are needed for "=", since this is never a command's first word, or for "#" inside a word.
  std::string likeness(text);
  std::ranges::replace_if(likeness, [](char c) { return c == '=' || c == '#'; }, '-');
  if (!text.starts_with('#') && shell_quote(likeness) == likeness) return std::string(text);
  std::string word = "\"";
  while (!text.empty()) {
    if (text.starts_with("\\$")) {
      word += "\\$";
      text.remove_prefix(2);
      continue;
    }
    const std::size_t expansion = expansion_length(text);
    if (expansion == 0 && std::string_view("\"\\`$").find(text[0]) != std::string_view::npos) word += '\\';
    const std::size_t taken = std::max<std::size_t>(expansion, 1);
    word += text.substr(0, taken);
    text.remove_prefix(taken);
  }
  return word + "\"";
}

std::string argument_word(std::string_view text) {
  const bool is_quoted = text.size() > 1 && text[0] == '\'' && text.find('\'', 1) == text.size() - 1;
  return expanding_word(is_quoted ? without_escapes(text.substr(1, text.size() - 2), "\"")
                                  : without_escapes(text, "$"));
}

std::string script_text(std::string_view command) {
  for (std::size_t at = 0; at < command.size(); at += command[at] == '\\' ? 2 : 1) {
    if (command[at] == '"') return std::string(trim(command));
  }
  return std::string(trim(without_escapes(command, "$\"`\\")));
}

std::vector<std::string> split_options(std::string_view text) {
  std::vector<std::string> words;
  char quote = 0;
  bool in_word = false;
  for (const char c : text) {
    if (quote == 0 && std::isspace(static_cast<unsigned char>(c)) != 0) {
      in_word = false;
      continue;
    }
    if (quote == 0 && !in_word && c == '#') break;
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (c == quote || (quote == 0 && (c == '"' || c == '\''))) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  return words;
}

std::string with_own_variables(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, std::max<std::size_t>(expansion_length(text), 1));
    const std::string name(piece.starts_with("${") ? piece.substr(2, piece.size() - 3) : piece.substr(1));
    result += environment_variable(name.c_str()).value_or(std::string(piece));
    text.remove_prefix(piece.size());
  }
  return result;
}

CommandLine& CommandLine::shell(std::string_view text) {
  if (!text_.empty() && !text.empty()) text_ += ' ';
  text_ += text;
  return *this;
}

CommandLine& CommandLine::literal(std::string_view word) { return shell(shell_quote(word)); }

CommandLine& CommandLine::value(const Value& value) {
  if (!value.is_list()) return shell(argument_word(python_text(value)));
  for (const Value& item : value.items()) this->value(item);
  return *this;
}

CommandLine& CommandLine::option(std::string_view flag, const Value& given) {
  return given.is_null() ? *this : shell(expanding_word(flag)).value(given);
}

CommandLine& CommandLine::option_or_switch(std::string_view flag, const Value& given) {
  const std::string text = given.is_list() || given.is_map() ? "-" : lowercase(given.text());
  if (given.is_null() || text == "false") return *this;
  return text.empty() || text == "true" ? shell(expanding_word(flag)) : option(flag, given);
}

CommandLine& CommandLine::extras(const Value& table, char separator) {
  for (const auto& [key, given] : table.entries()) {
    // A key is the one place where users can give several words.
    const std::vector<std::string> words =
        key.find("$(") != std::string::npos ? std::vector{key} : split_options(key);
    for (const std::string& word : words) shell(argument_word(word));
    if (!given.text().empty()) text_ += separator + argument_word(given.text());
  }
  return *this;
}

std::string dashed_flag(std::string key) {
  std::ranges::replace(key, '_', '-');
  return key.starts_with('-') ? key : "--" + key;
}

}  // namespace paceline::cloudai
