#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "cli/program.h"

namespace paceline::cli {
namespace {

std::string last_name(const Option& option) { return std::string(split(option.names, ',').back()); }

void describe(CLI::App& app, const Command& command) {
  app.allow_extras();
  app.footer(command.footer);
  app.require_subcommand(0, 1);
  // A group may be called as a program of its own, through a link.
  if (!command.run) app.set_version_flag("--version", "paceline " PACELINE_VERSION);
  for (const Option& option : command.options) {
    if (option.names.starts_with('-') && option.value_name.empty()) {
      app.add_flag(option.names, option.help);
      continue;
    }
    CLI::Option* added = app.add_option(option.names, option.help);
    added->type_name(option.value_name)->required(option.required);
    if (!option.repeatable) continue;
    added->take_all();
    if (option.takes_several || !option.names.starts_with('-')) added->expected(1, -1)->allow_extra_args();
  }
  for (const Command& child : command.subcommands)
    describe(*app.add_subcommand(child.name, child.summary), child);
}

/// A misplaced argument may be an address with a password in it.
std::string without_credentials(std::string word) {
  const std::size_t scheme = word.find("://");
  const std::size_t at = word.rfind('@');
  if (at != std::string::npos && scheme < at) word.replace(scheme, at - scheme, "://***");
  return word;
}

void refuse_extras(const CLI::App& app, const Command& command, const std::string& path) {
  if (app.remaining().empty()) return;
  const std::string word = without_credentials(app.remaining().front());
  std::vector<std::string> known = mapped(command.options, last_name);
  for (const Command& child : command.subcommands) known.push_back(child.name);
  const bool is_option = word.starts_with('-');
  const std::string what = is_option     ? "unknown option"
                           : command.run ? "unexpected argument"
                                         : "unknown command";
  throw InputError(
      what + " \"" + printable(word) + "\"" + did_you_mean(word.substr(0, word.find('=')), known) +
      (command.takes_command ? "; a command to run goes after --" : "") + "; see " + path + " --help");
}

}  // namespace

int parse_and_run(const Command& program, std::vector<std::string> words) {
  Arguments arguments;
  const auto separator = std::ranges::find(words, "--");
  if (separator != words.end()) arguments.command.assign(separator + 1, words.end());
  words.erase(separator, words.end());
  std::ranges::reverse(words);

  CLI::App root(program.summary, program.name);
  describe(root, program);
  // These stand in for whole programs, and are also called by those programs' names.
  for (const Command& door : program.subcommands) {
    if (!door.subcommands.empty() && !root.get_subcommand(door.name)->get_option_no_throw("--version"))
      root.get_subcommand(door.name)->set_version_flag("--version", root.version());
  }
  try {
    root.parse(words);
  } catch (const CLI::Success& request) {
    return root.exit(request);
  } catch (const CLI::ParseError& error) {
    throw InputError(std::string(error.what()) + "; see --help");
  }

  const CLI::App* app = &root;
  const Command* command = &program;
  std::string path = program.name;
  for (refuse_extras(*app, *command, path); !app->get_subcommands().empty();
       refuse_extras(*app, *command, path)) {
    app = app->get_subcommands().front();
    command = &*std::ranges::find(command->subcommands, app->get_name(), &Command::name);
    path += " " + command->name;
    for (const Option& option : command->options) {
      const CLI::Option* parsed = app->get_option(last_name(option));
      if (parsed->count() > 0) arguments.given[last_name(option)] = parsed->results();
    }
  }
  if (!command->run) {
    std::cerr << root.help();
    return kExitBadInput;
  }
  if (!arguments.command.empty() && !command->takes_command)
    throw InputError(path + " takes nothing after --");
  return command->run(arguments);
}

}  // namespace paceline::cli
