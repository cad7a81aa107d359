#include <fmt/core.h>

#include "base/errors.h"
#include "base/text.h"
#include "cli/program.h"

namespace paceline::cli {
namespace {

/// Text that roff prints as it is, so that a command can be copied from the page.
std::string roff(std::string_view text) {
  // The backslash comes first, since every escape has one.
  constexpr std::pair<const char*, const char*> kEscapes[] = {
      {"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"\"", "\\(dq"}, {"`", "\\(ga"}, {"\n.", "\n\\&."}};
  std::string escaped(text);
  for (const auto& [plain, escape] : kEscapes) escaped = replaced(escaped, plain, escape);
  return escaped.starts_with('.') ? "\\&" + escaped : escaped;
}

bool is_positional(const Option& option) { return !option.names.starts_with('-'); }

std::string usage(const Command& command, const std::string& path) {
  std::string text = path;
  for (const Option& option : command.options) {
    if (!is_positional(option)) continue;
    const std::string word = option.names + (option.repeatable ? "..." : "");
    text += option.required ? " " + word : " [" + word + "]";
  }
  return command.takes_command ? text + " [-- COMMAND...]" : text;
}

void print_option(const Option& option) {
  std::vector<std::string> names;
  for (const std::string_view name : split(option.names, ',')) names.push_back("\\fB" + roff(name) + "\\fR");
  const std::string value =
      is_positional(option) || option.value_name.empty() ? "" : " \\fI" + roff(option.value_name) + "\\fR";
  fmt::print(".TP\n{}{}\n{}\n", join(names, ", "), value, roff(option.help));
}

void print_commands(const Command& parent, const std::string& parent_path) {
  for (const Command& command : parent.subcommands) {
    const std::string path = parent_path + " " + command.name;
    fmt::print(".SS \"{}\"\n{}\n", roff(usage(command, path)), roff(command.summary));
    for (const Option& option : command.options) print_option(option);
    if (!command.footer.empty()) fmt::print(".PP\n.nf\n{}\n.fi\n", roff(command.footer));
    print_commands(command, path);
  }
}

int run_manual(const Arguments&) {
  const Command paceline = program();
  fmt::print(R"(.TH PACELINE 1 "" Paceline "User Commands"
.nh
.ad l
.SH NAME
paceline \- run, measure and diagnose distributed AI workloads
.SH SYNOPSIS
\fBpaceline\fR \fICOMMAND\fR [\fIOPTION\fR...]
.br
\fBpaceline\fR [\fICOMMAND\fR] \fB\-\-help\fR
.br
\fBpaceline \-\-version\fR
.SH DESCRIPTION
{}
.PP
{}
.SH COMMANDS
)",
             roff(paceline.summary), roff(paceline.footer));
  print_commands(paceline, paceline.name);
  fmt::print(R"(.SH FILES
Below the folder that Paceline is installed in, such as /usr:
.TP
.I share/doc/paceline/README.md
The manual's first page.
.TP
.I share/paceline/examples/
Experiments to run and to copy.
.TP
.I libexec/paceline/links/
Put it on PATH to get the commands aorta, cloudai and madengine.
)");
  return kExitGood;
}

}  // namespace

Command manual_command() {
  return {.name = "manual",
          .summary = "Print the man page, with every command and option",
          .footer = "Example: paceline manual | man -l -",
          .run = run_manual};
}

}  // namespace paceline::cli
