#pragma once

#include <string>
#include <vector>

#include "base/field.h"

// This header describes the words of commands and the values of variables, and their stored form.
namespace paceline {

/// A Text is an argument, or a variable's value. Only a literal is final before the job reaches its node.
struct Text {
  enum class Kind {
    kLiteral,
    /// `{shell: TEXT}`: expanded as in a here-document, so $(...) runs.
    kShell,
    /// `{expand: TEXT}`: ${NAME} is replaced and $$ is a dollar sign. Needs no shell on the node.
    kExpand,
    /// `{secret: NAME}`: the value of that variable where Paceline runs, which is never written down.
    kSecret,
  };

  Text() = default;
  Text(std::string literal) : text(std::move(literal)) {}
  Text(const char* literal) : text(literal) {}
  Text(Kind how, std::string source) : kind(how), text(std::move(source)) {}

  Kind kind = Kind::kLiteral;
  std::string text;

  bool operator==(const Text&) const = default;
};

/// A Variable is an environment variable that a job sets.
struct Variable {
  std::string name;
  Text value;

  bool operator==(const Variable&) const = default;
};

/// Variables are set in order, so a value can use those before it.
using Variables = std::vector<Variable>;

const Text* find_variable(const Variables& variables, std::string_view name);
/// Replaces the variable where it stands, or adds it at the end.
void set_variable(Variables& variables, const std::string& name, Text value);
bool is_variable_name(std::string_view name);

Text read_text(const Field& field);
/// Reads a map over `variables`.
void read_variables(const Field& map, Variables& variables);
/// A list is run as it is, and a string by bash.
std::vector<Text> read_command(const Field& field);

Value to_value(const Text& text);
Value to_value(const Variables& variables);
Value command_value(const std::vector<Text>& command);

/// How one would type it into a shell; for people to read and paste.
std::string typed_form(const Text& text);
std::string typed_form(const std::vector<Text>& command);

}  // namespace paceline
