#pragma once

#include <string>
#include <string_view>

#include "job/text.h"

// Advice is pasted into sh or bash from a terminal or a page, neither of which keeps control characters. So
// these give one line without any.
namespace paceline::engine {

/// One word for a shell. Newlines at its very end are lost, as in any command substitution.
std::string pasteable_word(std::string_view word);

/// False when the value needs a secret that the user's shell may not have: Paceline names the secrets that it
/// takes out of a file after their variables.
bool can_be_exported(const std::string& name, const Text& value);

/// A command that gives the variable exactly the value that a job would get.
std::string export_command(const std::string& name, const Text& value);

}  // namespace paceline::engine
