#include "doors/madengine/repository/secrets.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/errors.h"
#include "base/json.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/unicode.h"
#include "job/text.h"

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

/// Quoting follows a shell's quotes, a character at a time.
struct Quoting {
  char quote = 0;
  bool is_escaped = false;

  /// False for a quote or a backslash that the shell removes.
  bool read(char c) {
    if (std::exchange(is_escaped, false)) return true;
    is_escaped = c == '\\' && quote != '\'';
    const bool is_quote = quote == 0 ? c == '\'' || c == '"' : c == quote;
    if (is_quote) quote = quote == 0 ? c : '\0';
    return !is_quote && !is_escaped;
  }
};

std::string named_in(const std::string& text, const Environment& secrets, bool is_for_a_shell) {
  std::string result;
  Quoting quoting;
  for (std::string_view rest = text; !rest.empty();) {
    const Environment::value_type* longest = nullptr;
    for (const auto& secret : secrets) {
      if (rest.starts_with(secret.second) &&
          (longest == nullptr || secret.second.size() > longest->second.size()))
        longest = &secret;
    }
    if (longest == nullptr) {
      quoting.read(rest[0]);
      result += rest[0];
      rest.remove_prefix(1);
      continue;
    }
    const bool is_bare = !is_for_a_shell || quoting.quote == '"';
    const char* outer = !is_bare && quoting.quote == '\'' ? "'" : "";
    const char* inner = is_bare ? "" : "\"";
    result += join({outer, inner, "${", longest->first, "}", inner, outer}, "");
    rest.remove_prefix(longest->second.size());
  }
  return result;
}

Environment maskable_host_secrets() {
  Environment secrets = host_secrets();
  std::erase_if(secrets, [](const auto& each) {
    return each.second.size() < kShortestSecret || !is_variable_name(each.first);
  });
  return secrets;
}

/// A ShellWord is one word of shell text, less its quotes.
struct ShellWord {
  std::size_t end = 0;
  std::string text;
  bool expands = false;
};

ShellWord shell_word_at(const std::string& text, std::size_t start) {
  ShellWord word{.end = start};
  for (Quoting quoting; word.end < text.size(); ++word.end) {
    const char c = text[word.end];
    const bool is_active = !quoting.is_escaped && quoting.quote != '\'';
    if (quoting.quote == 0 && std::isspace(static_cast<unsigned char>(c)) != 0 && (is_active || c == '\n'))
      break;
    word.expands = word.expands || (is_active && (c == '$' || c == '`'));
    if (quoting.read(c)) word.text += c;
  }
  return word;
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

launch::RegistryAccount account_for(const std::string& registry, const Value& credentials) {
  const std::string host = registry.substr(0, registry.find('/'));
  const bool is_hub =
      is_docker_hub(host) || (host.find_first_of(".:") == std::string::npos && host != "localhost");
  const Value credential = first_of({credentials[registry], credentials[is_hub ? kDockerHub : host]});
  return {is_hub ? "" : host, credential["username"].text(), credential["password"].text()};
}

std::string pushed_name(const std::string& image, const std::string& registry, const Value& credentials) {
  const bool is_hub = is_docker_hub(registry);
  const std::string repository = credentials[is_hub ? kDockerHub : registry]["repository"].text();
  const std::string prefix = is_hub ? "" : registry + (registry.ends_with('/') ? "" : "/");
  return prefix + (repository.empty() ? "" : repository + ":") + image;
}

std::optional<Reference> next_reference(std::string_view text, std::size_t from) {
  for (auto at = text.find('$', from); at != std::string_view::npos; at = text.find('$', at + 1)) {
    const bool has_braces = text.substr(at).starts_with("${");
    const std::size_t first = at + (has_braces ? 2 : 1);
    std::size_t end = first;
    while (end < text.size() &&
           (std::isalnum(static_cast<unsigned char>(text[end])) != 0 || text[end] == '_'))
      ++end;
    std::string name(text.substr(first, end - first));
    if (is_variable_name(name) && (!has_braces || text.substr(end).starts_with('}')))
      return Reference{at, end + (has_braces ? 1 : 0), std::move(name)};
  }
  return std::nullopt;
}

bool only_names_a_secret(const std::string& name, const std::string& text) {
  const auto reference = next_reference(text, 0);
  if (!reference || reference->start != 0 || reference->end != text.size()) return false;
  // A password may start with a dollar sign.
  return is_secret(reference->name) ||
         (is_secret(name) && (text.ends_with('}') || environment_variable(reference->name.c_str())));
}

Value with_secrets_named(Value settings) {
  const Environment secrets = maskable_host_secrets();
  const auto name_in_variable = [&](const std::string& /*name*/, Value& value) {
    if (std::string text = named_in(value.text(), secrets, false); text != value.text())
      value = std::move(text);
    return Walk::kPast;
  };
  return settings.walk([&](const std::string& key, Value& value) {
    if (is_among(key, "args model_args encapsulate_script cmd additional_docker_run_options") &&
        value.is_string())
      value = named_in(value.text(), secrets, true);
    if (is_among(key, "env_vars docker_env_vars docker_build_arg")) value.walk(name_in_variable);
    return key.empty() || is_among(key, "tools pre_scripts post_scripts") ? Walk::kInto : Walk::kPast;
  });
}

FilledIn fill_in_secrets(const std::string& name, const std::string& text, const Environment& known,
                         const Warn& warn) {
  const bool is_whole = only_names_a_secret(name, text);
  FilledIn filled;
  std::string result;
  std::size_t done = 0;
  for (auto each = next_reference(text, 0); each; each = next_reference(text, each->end)) {
    if (!is_whole && !is_secret(each->name)) {
      filled.names_others = true;
      continue;
    }
    const auto value = known.find(each->name);
    if (value == known.end()) {
      warn(name + " is left unset, since it needs the secret " + each->name + "; export that");
      return {.names_a_secret = true};
    }
    filled.names_a_secret = filled.names_a_secret || is_secret(each->name, value->second);
    result += text.substr(done, each->start - done) + value->second;
    done = each->end;
  }
  filled.text = result + text.substr(done);
  return filled;
}

std::string without_secret_options(const std::string& options, std::set<std::string>& names) {
  std::string result;
  bool follows_option = false;
  for (std::size_t at = 0; at < options.size();) {
    const ShellWord word = shell_word_at(options, at);
    const std::string option = word.text.starts_with("--env=") ? "--env="
                               : word.text.starts_with("-e=")  ? "-e="
                               : word.text.starts_with("-e")   ? "-e"
                                                               : "";
    const std::size_t equals = word.text.find('=', option.size());
    const std::string name = word.text.substr(option.size(), equals - option.size());
    if ((follows_option || !option.empty()) && equals != std::string::npos && !word.expands &&
        must_not_be_stored(name, word.text.substr(equals + 1))) {
      names.insert(name);
      result += option + name + options.substr(word.end, 1);
    } else {
      result += options.substr(at, word.end + 1 - at);
    }
    if (!word.text.empty()) follows_option = is_among(word.text, "-e --env");
    at = word.end + 1;
  }
  return result;
}

void check_url(const Field& card) {
  const std::string url = card.value()["url"].text();
  const std::size_t scheme = url.find("://");
  if (scheme == std::string::npos) return;
  const std::string authority = url.substr(scheme + 3, url.find('/', scheme + 3) - scheme - 3);
  const std::size_t at = authority.rfind('@');
  if (at == std::string::npos) return;
  const std::string account = authority.substr(0, at);
  if (account.find(':') != std::string::npos || named_in(account, maskable_host_secrets(), false) != account)
    card.at("url").fail(
        "it holds a password, which manifests and logs would show; put the username and password in "
        "credential.json, and name that entry in the card's cred");
}

void warn_of_short_secrets(const Environment& secrets, const Warn& warn) {
  for (const auto& [name, value] : secrets) {
    if (name.find("MAD_SECRETS") != std::string::npos && !value.empty() && value.size() < kShortestSecret)
      warn(name + " has fewer than " + std::to_string(kShortestSecret) +
           " characters, so it is not masked in logs or results");
  }
}

}  // namespace paceline::madengine
