#include "job/text.h"

#include <algorithm>
#include <cctype>

#include "base/lists.h"
#include "base/text.h"
#include "job/fields.h"

namespace paceline {
namespace {

/// For the kinds after kLiteral, in order.
const std::vector<std::string> kTextKinds = {"shell", "expand", "secret"};

std::string without_zero_bytes(const Field& field) {
  std::string text = field.text();
  if (text.find('\0') != std::string::npos) field.fail("a process cannot be given a zero byte");
  return text;
}

bool is_script(const std::vector<Text>& command) {
  return command.size() == 3 && command[0] == "bash" && command[1] == "-c" &&
         command[2].kind == Text::Kind::kLiteral && !trim(command[2].text).empty();
}

}  // namespace

const Text* find_variable(const Variables& variables, std::string_view name) {
  const auto found = std::ranges::find(variables, name, &Variable::name);
  return found == variables.end() ? nullptr : &found->value;
}

void set_variable(Variables& variables, const std::string& name, Text value) {
  const auto found = std::ranges::find(variables, name, &Variable::name);
  if (found == variables.end()) {
    variables.push_back({name, std::move(value)});
  } else {
    found->value = std::move(value);
  }
}

bool is_variable_name(std::string_view name) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name, allowed);
}

Text read_text(const Field& field) {
  if (field.value().is_null()) field.fail("a value is missing; write \"\" for an empty one");
  if (!field.value().is_map()) return without_zero_bytes(field);
  const std::vector<Field> entries = field.entries();
  if (entries.size() == 1 && entries[0].value().is_null()) {
    field.fail("put \"{" + entries[0].key() + "}\" in quotes, or YAML reads it as a map");
  }
  field.allow_only(kTextKinds);
  if (entries.size() != 1) field.fail("expected text, or just one of " + join(kTextKinds, ", "));
  const auto kind = std::ranges::find(kTextKinds, entries[0].key()) - kTextKinds.begin() + 1;
  Text text(static_cast<Text::Kind>(kind), without_zero_bytes(entries[0]));
  if (text.kind == Text::Kind::kSecret && !is_variable_name(text.text)) {
    entries[0].fail("expected the name of the variable that holds the secret");
  }
  return text;
}

void read_variables(const Field& map, Variables& variables) {
  constexpr std::size_t kMostVariables = 4096;
  if (map.value().entries().size() > kMostVariables) {
    map.fail("more variables than the limit of " + std::to_string(kMostVariables));
  }
  for (const Field& entry : map.entries()) {
    if (!is_variable_name(entry.key())) {
      entry.fail("a variable's name has only letters, digits and underscores; write NAME: value");
    }
    set_variable(variables, entry.key(), read_text(entry));
  }
}

std::vector<Text> read_command(const Field& field) {
  if (!field.value().is_list()) {
    std::string script = without_zero_bytes(field);
    if (trim(script).empty()) field.fail("the command is empty");
    return {"bash", "-c", std::move(script)};
  }
  std::vector<Text> command;
  for (const Field& item : field.items()) {
    command.push_back(read_text(item));
    if (command.back().kind == Text::Kind::kSecret) {
      item.fail("every user of a node can read command lines; pass a secret in env");
    }
  }
  if (command.empty() || command[0].text.empty()) field.fail("the command is empty");
  return command;
}

Value to_value(const Text& text) {
  if (text.kind == Text::Kind::kLiteral) return text.text;
  return Value::map({{kTextKinds[static_cast<std::size_t>(text.kind) - 1], text.text}});
}

Value to_value(const Variables& variables) {
  Value::Map entries;
  for (const auto& [name, value] : variables) entries.push_back({name, to_value(value)});
  return Value::map(std::move(entries));
}

Value command_value(const std::vector<Text>& command) {
  return is_script(command) ? Value(command[2].text) : list_value(command);
}

std::string typed_form(const Text& text) {
  if (text.kind == Text::Kind::kLiteral) return shell_quote(text.text);
  return (text.kind == Text::Kind::kSecret ? "\"$" : "\"") + text.text + "\"";
}

std::string typed_form(const std::vector<Text>& command) {
  return join(mapped(command, [](const Text& word) { return typed_form(word); }), " ");
}

}  // namespace paceline
