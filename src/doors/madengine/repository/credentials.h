#pragma once

#include <string>

#include "base/process.h"
#include "doors/madengine/values.h"

namespace paceline::madengine {

/// credential.json, with what variables replace in it. An empty map when there is nothing.
Value read_credentials();

/// `<cred>_<FIELD>` for each field of the card's credential. Throws InputError when there is no such one.
Environment credential_variables(const Value& card, const Value& credentials);

/// This process's variables whose names contain MAD_SECRETS.
Environment host_secrets();

struct RegistryLogin {
  /// For `docker login`; empty for Docker Hub.
  std::string host;
  /// `username`, `password` and `repository`; or null.
  Value credential;
};
RegistryLogin registry_named(const std::string& registry, const Value& credentials);

/// The name under which `image` is pushed.
std::string pushed_name(const std::string& image, const std::string& registry, const Value& credentials);

}  // namespace paceline::madengine
