#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

// Commands are described as plain data so that only parse.cpp pays for compiling the parser library.
namespace paceline {

/// An Option is a flag, an option with a value, or a positional argument of a command.
struct Option {
  /// "--out", "-o,--output", or "FILE" for a positional argument. The last name is the one to ask for.
  std::string names;
  /// Shown in the help, such as "DIR". An option without one is a flag.
  std::string value_name;
  std::string help;
  bool required = false;
  bool repeatable = false;
  /// A repeatable option that also takes the words after its first: `--tags a b`.
  bool takes_several = false;
};

/// Arguments are what the user gave a command, by the options' names.
struct Arguments {
  std::map<std::string, std::vector<std::string>> given;
  /// What follows "--".
  std::vector<std::string> command;

  bool has(const std::string& name) const { return given.contains(name); }
  std::optional<std::string> value(const std::string& name) const;
  std::vector<std::string> values(const std::string& name) const;
  /// These throw InputError for a value of another kind.
  std::optional<std::int64_t> integer(const std::string& name, std::int64_t least,
                                      std::int64_t most = std::numeric_limits<std::int64_t>::max()) const;
  std::optional<double> positive_number(const std::string& name) const;
  std::optional<double> duration(const std::string& name) const;
};

/// A Command is a subcommand: its options, its help, and the function that runs it.
struct Command {
  std::string name;
  std::string summary;
  std::vector<Option> options;
  bool takes_command = false;
  /// Printed below the options.
  std::string footer;
  /// Returns the exit status; InputError and RunError become 2 and 3.
  std::function<int(const Arguments&)> run;
  std::vector<Command> subcommands;
};

}  // namespace paceline
