#include "doors/madengine/repository/credentials.h"

#include <algorithm>
#include <cctype>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline::madengine {
namespace {

constexpr const char* kFile = "credential.json";
constexpr const char* kDockerHub = "dockerhub";

bool is_docker_hub(const std::string& registry) {
  return is_among(lowercase(registry), "dockerhub docker.io");
}

/// A parser's message quotes what it read, which here may be a password.
template <typename Read>
Value read_quietly(const std::string& place, Read read) {
  try {
    return read();
  } catch (const InputError& error) {
    const std::string_view message = error.what();
    const bool has_line = message.starts_with(place + ":");
    throw InputError((has_line ? std::string(message.substr(0, message.find(": "))) : place) +
                     ": this cannot be read as JSON");
  }
}

}  // namespace

Value read_credentials() {
  Value credentials =
      fs::exists(kFile) ? read_quietly(kFile, [] { return read_json_file(kFile); }) : Value::map();
  if (!credentials.is_map()) throw InputError(std::string(kFile) + ": expected a JSON object");
  const auto user = environment_variable("MAD_DOCKERHUB_USER");
  const auto password = environment_variable("MAD_DOCKERHUB_PASSWORD");
  if (user && password) {
    credentials.set(kDockerHub, Value::map({{"username", user},
                                            {"password", password},
                                            {"repository", environment_variable("MAD_DOCKERHUB_REPO")}}));
  }
  for (const char* name : {"NAS_NODES", "MAD_AWS_S3", "MAD_MINIO"}) {
    if (const auto text = environment_variable(name))
      credentials.set(name, read_quietly(name, [&] { return parse_json(*text, name); }));
  }
  return credentials;
}

Environment credential_variables(const Value& card, const Value& credentials) {
  const std::string name = card["cred"].text();
  if (name.empty()) return {};
  if (!credentials[name].is_map())
    throw InputError("the card needs the credential \"" + printable(name) +
                     "\", which credential.json lacks");
  Environment variables;
  for (const auto& [field, value] : credentials[name].entries()) {
    std::string variable = name + "_" + uppercase(field);
    std::ranges::replace_if(variable, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    variables[variable] = value.text();
  }
  return variables;
}

Environment host_secrets() {
  Environment secrets = current_environment();
  std::erase_if(secrets,
                [](const auto& each) { return each.first.find("MAD_SECRETS") == std::string::npos; });
  return secrets;
}

RegistryLogin registry_named(const std::string& registry, const Value& credentials) {
  const std::string host = registry.substr(0, registry.find('/'));
  const bool is_hub =
      is_docker_hub(host) || (host.find_first_of(".:") == std::string::npos && host != "localhost");
  return {is_hub ? "" : host, first_of({credentials[registry], credentials[is_hub ? kDockerHub : host]})};
}

std::string pushed_name(const std::string& image, const std::string& registry, const Value& credentials) {
  const bool is_hub = is_docker_hub(registry);
  const std::string repository = credentials[is_hub ? kDockerHub : registry]["repository"].text();
  const std::string prefix = is_hub ? "" : registry + (registry.ends_with('/') ? "" : "/");
  return prefix + (repository.empty() ? "" : repository + ":") + image;
}

}  // namespace paceline::madengine
