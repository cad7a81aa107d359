#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/value.h"

// CloudAI's users rely on $NAME, ${...} and $(...) in their values. All else in a value stays text.
namespace paceline::cloudai {

/// Makes one word for bash, in which only those three forms expand.
std::string expanding_word(std::string_view text);
bool has_expansion(std::string_view text);

/// Does the same for a command's argument, which users of CloudAI may already have put in single quotes, or
/// whose dollar signs they have escaped for its outer shell.
std::string argument_word(std::string_view text);

/// Gives a `cmd` as its author meant it. CloudAI pastes it between double quotes, so one that works there has
/// no bare double quote, and loses a level of backslashes.
std::string script_text(std::string_view command);

/// Splits at blanks outside quotes, as sbatch does with a #SBATCH line.
std::vector<std::string> split_options(std::string_view text);

/// Replaces $NAME and ${NAME} with this process's variables, and leaves unknown ones as they are.
std::string with_own_variables(std::string_view text);

/// A CommandLine is a line of bash that is built word by word.
class CommandLine {
 public:
  CommandLine() = default;
  explicit CommandLine(std::string shell_text) : text_(std::move(shell_text)) {}

  /// Adds shell text as it is. Nothing is added for an empty one.
  CommandLine& shell(std::string_view text);
  CommandLine& literal(std::string_view word);
  /// Adds a user's value. A list gives a word for each item.
  CommandLine& value(const Value& value);
  /// Adds FLAG VALUE, or nothing for null.
  CommandLine& option(std::string_view flag, const Value& given);
  /// Adds an option too, but true or "" gives the bare flag, and false gives nothing.
  CommandLine& option_or_switch(std::string_view flag, const Value& given);
  /// Adds [extra_cmd_args], as KEY=VALUE or KEY VALUE.
  CommandLine& extras(const Value& table, char separator = '=');

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

/// Turns a key such as micro_batch_size into --micro-batch-size.
std::string dashed_flag(std::string key);

}  // namespace paceline::cloudai
