#include <fmt/core.h>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "cli/program.h"

// Each script is a table, with an arm of a `case` for each command, and a fixed part that walks it.
namespace paceline::cli {
namespace {

constexpr const char* kBashWalk = R"script(_paceline() {
  local word=${COMP_WORDS[COMP_CWORD]} last=${COMP_WORDS[COMP_CWORD - 1]} path=paceline commands flags valued i
  COMPREPLY=()
  _paceline_table "$path"
  for ((i = 1; i < COMP_CWORD; i++)); do
    if [[ ${COMP_WORDS[i]} == -- ]]; then
      if ((i + 1 == COMP_CWORD)); then mapfile -t COMPREPLY < <(compgen -c -- "$word"); fi
      return 0
    elif [[ -n $commands && " $commands " == *" ${COMP_WORDS[i]} "* ]]; then
      path+=" ${COMP_WORDS[i]}"
      _paceline_table "$path"
    fi
  done
  # With no reply, bash offers files.
  if [[ $last == = || " $valued " == *" $last "* ]]; then return 0; fi
  if [[ $word == -* ]]; then commands="--help $flags $valued"; fi
  mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$word")
}
complete -o default -F _paceline paceline
)script";

constexpr const char* kZshWalk = R"script(_paceline() {
  local at=paceline end=${words[(i)--]} i skipped=0
  local -a children specs
  if ((end < CURRENT)); then
    shift $end words
    ((CURRENT -= end))
    _normal
    return
  fi
  _paceline_table $at
  for ((i = 2; i < CURRENT; i++)); do
    if ((${children[(I)${(b)words[i]}:*]})); then
      at+=" $words[i]"
      skipped=$((i - 1))
      _paceline_table $at
    fi
  done
  shift $skipped words
  ((CURRENT -= skipped))
  if (($#children)) && [[ $PREFIX != -* ]]; then
    _describe command children && return
  fi
  _arguments '--help[Show the help]' $specs
}
if [[ $funcstack[1] == _paceline ]]; then _paceline "$@"; else compdef _paceline paceline; fi
)script";

std::string bash_arm(const Command& command) {
  const std::vector<std::string> commands = mapped(command.subcommands, &Command::name);
  std::vector<std::string> flags;
  std::vector<std::string> valued;
  for (const Option& option : command.options) {
    if (!option.names.starts_with('-')) continue;
    for (const std::string_view name : split(option.names, ','))
      (option.value_name.empty() ? flags : valued).emplace_back(name);
  }
  return fmt::format("commands={} flags={} valued={}", shell_quote(join(commands, " ")),
                     shell_quote(join(flags, " ")), shell_quote(join(valued, " ")));
}

/// One line, without the marks that divide the fields of zsh's descriptions.
std::string zsh_field(std::string_view text) {
  std::string field = replaced(text, "\n", " ");
  for (const char* mark : {"\\", "[", "]", ":"})
    field = replaced(field, mark, std::string("\\").append(mark));
  return field;
}

std::string zsh_arm(const Command& command) {
  const auto commands = mapped(
      command.subcommands, [](const Command& child) { return child.name + ":" + zsh_field(child.summary); });
  std::vector<std::string> specs;
  bool takes_files = false;
  for (const Option& option : command.options) {
    if (!option.names.starts_with('-')) {
      takes_files = true;
      continue;
    }
    const bool is_flag = option.value_name.empty();
    for (const std::string_view name : split(option.names, ',')) {
      specs.push_back(fmt::format("{}{}{}[{}]{}", option.repeatable ? "*" : "", name, is_flag ? "" : "=",
                                  zsh_field(option.help),
                                  is_flag ? "" : ":" + zsh_field(option.value_name) + ":_files"));
    }
  }
  if (takes_files) specs.emplace_back("*:file:_files");
  return fmt::format("children=({}) specs=({})", shell_command(commands), shell_command(specs));
}

using Arm = std::string (*)(const Command&);

std::string arms(const Command& command, const std::string& path, Arm arm) {
  std::string text = fmt::format("    {}) {} ;;\n", shell_quote(path), arm(command));
  for (const Command& child : command.subcommands) text += arms(child, path + " " + child.name, arm);
  return text;
}

int run_completion(const Arguments& arguments) {
  const std::string shell = *arguments.value("SHELL");
  const bool is_zsh = shell == "zsh";
  if (!is_zsh && shell != "bash") throw InputError("SHELL is bash or zsh, not \"" + printable(shell) + "\"");
  fmt::print("{}_paceline_table() {{\n  case $1 in\n{}  esac\n}}\n\n{}", is_zsh ? "#compdef paceline\n" : "",
             arms(program(), "paceline", is_zsh ? zsh_arm : bash_arm), is_zsh ? kZshWalk : kBashWalk);
  return kExitGood;
}

}  // namespace

Command completion_command() {
  return {.name = "completion",
          .summary = "Print the script that makes a shell complete Paceline's commands",
          .options = {{"SHELL", "", "bash or zsh", true}},
          .footer = "Example: source <(paceline completion bash)",
          .run = run_completion};
}

}  // namespace paceline::cli
