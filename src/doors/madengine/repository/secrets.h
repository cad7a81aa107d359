#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/process.h"
#include "doors/madengine/values.h"
#include "launch/images/image_store.h"

// These functions read credential.json, and keep secrets out of cards and contexts. A setting names its
// secret, as ${NAME}, and gets the value only on the way to a container.
namespace paceline::madengine {

/// Reads credential.json, if there is one. Variables such as MAD_DOCKERHUB_USER replace its entries.
Value read_credentials();

/// `<cred>_<FIELD>` for each field of the card's credential. Throws InputError when there is no such one.
Environment credential_variables(const Value& card, const Value& credentials);

/// This process's variables whose names contain MAD_SECRETS.
Environment host_secrets();

/// The registry's host, with the user and the password that the credentials have for it.
launch::RegistryAccount account_for(const std::string& registry, const Value& credentials);

/// The name under which `image` is pushed.
std::string pushed_name(const std::string& image, const std::string& registry, const Value& credentials);

/// A Reference is a `$NAME` or `${NAME}` in a text.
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

/// FilledIn holds a variable's value after the secrets that it names have been put in.
struct FilledIn {
  /// Nothing when a secret that it names is not among those known, which a warning then says.
  std::optional<std::string> text;
  bool names_a_secret = false;
  bool names_others = false;
};
/// The value of the variable `name`, with the secrets that it names.
FilledIn fill_in_secrets(const std::string& name, const std::string& text, const Environment& known,
                         const Warn& warn);

/// Docker's options with `-e NAME` for each `-e NAME=secret`. `names` gets those names.
std::string without_secret_options(const std::string& options, std::set<std::string>& names);

/// Throws InputError when the card's `url` holds a password.
void check_url(const Field& card);

void warn_of_short_secrets(const Environment& secrets, const Warn& warn);

}  // namespace paceline::madengine
