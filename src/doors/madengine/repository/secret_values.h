#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/process.h"
#include "doors/madengine/values.h"

// Settings name their secrets, as ${NAME}, and get the values only on the way to a container.
namespace paceline::madengine {

/// A `$NAME` or `${NAME}` in a text.
struct Reference {
  std::size_t start = 0;
  std::size_t end = 0;
  std::string name;
};
std::optional<Reference> next_reference(std::string_view text, std::size_t from);

/// Whether a secret's text stands for a variable of this machine, and is not itself the value.
bool only_names_a_secret(const std::string& name, const std::string& text);

/// A card or a context, with the value of each exported MAD_SECRETS* turned back into its name.
Value with_secrets_named(Value settings);

struct FilledIn {
  /// Nothing when a secret that it names is not among those known, which the warnings then say.
  std::optional<std::string> text;
  bool names_a_secret = false;
  bool names_others = false;
};
/// The value of the variable `name`, with the secrets that it names.
FilledIn fill_in_secrets(const std::string& name, const std::string& text, const Environment& known,
                         Warnings& warnings);

/// Docker's options with `-e NAME` for each `-e NAME=secret`. `names` gets those names.
std::string without_secret_options(const std::string& options, std::set<std::string>& names);

/// Throws InputError when the card's `url` holds a password.
void check_url(const Field& card);

void warn_of_short_secrets(const Environment& secrets, Warnings& warnings);

}  // namespace paceline::madengine
