#include "report/bundle/redactor.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <fnmatch.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/errors.h"
#include "base/json.h"
#include "base/process.h"
#include "base/secrets.h"
#include "base/text.h"

namespace paceline::report {
namespace {

constexpr std::size_t kMostKnownSecrets = 2000;

/// Calls `visit` with the first group of each match.
template <typename Visit>
void for_each_match(const RE2& pattern, std::string_view text, Visit visit) {
  const re2::StringPiece all(text.begin(), text.size());
  std::array<re2::StringPiece, 2> groups;
  for (std::size_t at = 0;
       at < text.size() && pattern.Match(all, at, text.size(), RE2::UNANCHORED, groups.data(), 2);) {
    visit(std::string_view(groups[1].data(), groups[1].size()));
    at = std::max(at + 1, static_cast<std::size_t>(groups[1].end() - text.begin()));
  }
}

/// Secrets that are known by their form or by what stands before them.
const std::vector<const RE2*>& secret_forms() {
  static const RE2 tokens(
      R"(\b(hf_[A-Za-z0-9]{30,}|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,})"
      R"(|sk-[\w-]{20,}|xox[abprs]-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|nvapi-[\w-]{30,})"
      R"(|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}))",
      RE2::Latin1);
  static const RE2 in_address(R"(://[^\s:/@"']*:([^\s/"'\d][^\s"']*|[^\s/"']+)@[\w\[])", RE2::Latin1);
  static const RE2 as_user(R"(https?://([^\s:/@"']{8,})@)", RE2::Latin1);
  static const RE2 signature(R"((?i)(?:[?&;]|\\u0026)(?:sig|[\w-]*signature)=([\w%.~+/=-]{6,}))",
                             RE2::Latin1);
  static const RE2 as_value(
      R"((?i)name\W{1,6}\w*(?:token|secret|password|api_key)\W{1,40}value["']?: *["']?([^\s"'\\]+))",
      RE2::Latin1);
  static const RE2 in_header(R"((?i)(?:\bBearer|Authorization["':= ]+(?:Basic|Token)) +([\w.~+/=-]{8,}))",
                             RE2::Latin1);
  static const RE2 private_key(R"((?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.+?)(?:-----END|\n\n\n|$))",
                               RE2::Latin1);
  static const std::vector<const RE2*> forms = {&tokens,   &in_address, &as_user,    &signature,
                                                &as_value, &in_header,  &private_key};
  return forms;
}

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-';
}

void skip(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

void skip_colours(std::string_view& text) {
  while (text.starts_with("\x1b[")) text.remove_prefix(std::min(text.find('m'), text.size() - 1) + 1);
}

/// `text` starts with the opening mark. Inside a JSON string, the marks are `escaped` themselves.
std::string_view quoted_value(std::string_view text, bool escaped) {
  std::size_t end = 1;
  while (end < text.size() && text[end] != text[0] && text[end] != '\n' &&
         !(escaped && text.substr(end, 2) == "\\\"")) {
    end += text[end] == '\\' ? 2 : 1;
  }
  return text.substr(1, end - 1);
}

/// The value in NAME=value, "NAME": "value", --name value, "--name", "value" or Megatron's name .... value.
std::string_view value_after(std::string_view rest, bool is_flag) {
  constexpr std::size_t kLongest = 8192;
  rest = rest.substr(0, kLongest);
  skip_colours(rest);
  skip(rest, "\\\"'");
  const bool spaced = rest.starts_with(' ');
  skip(rest, " \t");
  const bool is_assigned = rest.starts_with('=');
  if (is_assigned || rest.starts_with(':')) {
    rest.remove_prefix(1);
    // YAML may put the value on the next line.
    const std::string_view below = rest.substr(0, rest.find('\n', 1));
    if (!is_assigned && below.starts_with("\n ") && below.find(':') == std::string_view::npos)
      rest.remove_prefix(1);
  } else if (rest.starts_with("...")) {
    skip(rest, ".");
  } else if (is_flag && rest.starts_with(',')) {
    skip(rest, ", \n");
  } else if (!is_flag || !spaced) {
    return {};
  }
  skip_colours(rest);
  skip(rest, " \t");
  skip_colours(rest);
  const bool escaped = rest.starts_with("\\\"");
  if (escaped) rest.remove_prefix(1);
  if (rest.starts_with('"') || rest.starts_with('\'')) return quoted_value(rest, escaped);
  if (rest.find_first_of("{[") == 0 || (rest.starts_with('-') && !is_assigned)) return {};
  rest = rest.substr(0, rest.find_first_of(std::string_view(" \t\r\n\"'\\\x1b\0", 9)));
  return rest.substr(0, rest.find_last_not_of(",;)}") + 1);
}

bool is_harmless(std::string_view name, std::string_view value) {
  static const RE2 no_value(R"(\**|\$\{?[A-Z_][A-Z0-9_]*\}?|--.*|(?i:none|null|true|false))");
  static const RE2 word_or_number(R"([a-z]{1,11}|[\d.]+)");
  static const RE2 variable(R"([A-Z_][A-Z0-9_]*)");
  const re2::StringPiece text(value.begin(), value.size());
  // "time per token: 0.25", and Paceline's own references of the form {secret: NAME}.
  return RE2::FullMatch(text, no_value) ||
         (lowercase(name) == "token" && RE2::FullMatch(text, word_or_number)) ||
         (name == "secret" && RE2::FullMatch(text, variable));
}

/// Whether `part` of the text stands inside a URL.
bool is_in_url(std::string_view text, std::string_view part) {
  constexpr std::size_t kLongestUrl = 2048;
  const auto start = static_cast<std::size_t>(part.data() - text.data());
  std::string_view before = text.substr(0, start).substr(start - std::min(start, kLongestUrl));
  before.remove_prefix(before.find_last_of(" \t\r\n\"',\\") + 1);
  return before.find("://") != std::string_view::npos;
}

bool is_address(int family, std::string_view text) {
  in6_addr address{};
  return inet_pton(family, std::string(text).c_str(), &address) == 1;
}

/// Where a source file's path stops being the site's own.
std::size_t start_of_telling_part(std::string_view path) {
  if (path.starts_with("/usr/include/")) return 0;
  // An environment may itself be named after a library, so the innermost match counts.
  for (const char* folder :
       {"/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3", "/torch/distributed/",
        "/torch/utils/data/", "/torch/autograd/", "/torch/cuda/"}) {
    if (const std::size_t at = path.rfind(folder); at != std::string_view::npos) return at;
  }
  return path.rfind('/');
}

template <typename Replace>
std::string replace_matches(const RE2& pattern, std::string_view text, Replace replace) {
  std::string result;
  const char* copied = text.begin();
  for_each_match(pattern, text, [&](std::string_view match) {
    result.append(copied, match.begin()).append(replace(match));
    copied = match.end();
  });
  return result.append(copied, text.end());
}

}  // namespace

Redactor::Redactor(RedactionRules rules, std::set<std::string> declared, const Masks& masks)
    : rules_(std::move(rules)), declared_(std::move(declared)) {
  remember(masks);
  // A run's own masks know whether an exported value is only a URL's password.
  const auto is_known = [&](const std::string& value) {
    return std::ranges::any_of(
        masks, [&](const Mask& mask) { return mask.text.substr(mask.lead, mask.secret_size()) == value; });
  };
  Masks in_urls;
  for (const auto& [name, value] : current_environment()) {
    if ((is_secret_name(name) && !is_known(value)) || matches_glob(name)) remember(value);
    add_url_masks(value, in_urls);
  }
  remember(in_urls);
}

bool Redactor::matches_glob(const std::string& name) const {
  return std::ranges::any_of(rules_.variable_globs, [&](const std::string& glob) {
    return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  });
}

void Redactor::remember(std::string_view secret) {
  if (secret.size() < kShortestSecret || known_.size() >= kMostKnownSecrets) return;
  known_.insert({std::string(secret)});
  const std::string quoted = to_json(secret);
  known_.insert({quoted.substr(1, quoted.size() - 2)});
  if (secret.find('\\') == std::string_view::npos) return;
  try {
    known_.insert({parse_json(fmt::format("\"{}\"", secret), "").text()});
  } catch (const InputError&) {
    // Its backslashes were no escapes, so it has no other spelling.
    return;
  }
}

void Redactor::remember(const Masks& masks) {
  for (const Mask& mask : masks) {
    if (mask.lead == 0) {
      remember(mask.text);
    } else {
      known_.insert(mask);
    }
  }
}

std::vector<std::string_view> Redactor::find_secrets(std::string_view text) const {
  std::vector<std::string_view> found;
  for (const RE2* form : secret_forms())
    for_each_match(*form, text, [&](std::string_view secret) { found.push_back(secret); });

  static const RE2 telling(R"((?i)(token|secret|pass|credential|key))", RE2::Latin1);
  static const RE2 any_name(R"(([A-Za-z_]\w*)\\?["']?\s*[=:])", RE2::Latin1);
  const char* examined = text.begin();
  const auto examine = [&](std::string_view part) {
    if (part.begin() < examined) return;
    const char* first = part.begin();
    while (first != text.begin() && is_name_character(first[-1])) --first;
    examined = std::find_if_not(part.end(), text.end(), is_name_character);
    const std::string_view name(first, examined);
    if (!is_secret_name(name) && !matches_glob(std::string(name)) && !declared_.contains(std::string(name)))
      return;
    const std::string_view value = value_after({examined, text.end()}, name.starts_with("--"));
    if (!is_harmless(name, value)) found.push_back(value);
  };
  for_each_match(telling, text, examine);
  examined = text.begin();
  if (has_globs() || !declared_.empty()) for_each_match(any_name, text, examine);
  return found;
}

void Redactor::learn(std::string_view text) {
  for (const std::string_view secret : find_secrets(text)) {
    // In a URL's query the value ends here, and in a shell's assignment it need not.
    const std::string_view start = secret.substr(0, secret.find('&'));
    if (!is_distinctive(start) && is_in_url(text, secret)) continue;
    remember(secret);
    remember(start);
  }
}

void Redactor::mask(std::string& text, RedactionCounts& counts) const {
  std::vector<std::string_view> secrets = find_secrets(text);
  for (const Mask& known : known_) {
    for (auto at = text.find(known.text); at != std::string::npos; at = text.find(known.text, at + 1)) {
      secrets.push_back(std::string_view(text).substr(at + known.lead, known.secret_size()));
    }
  }
  for (const std::string_view secret : secrets) {
    const auto first = text.begin() + (secret.begin() - text.data());
    counts.secrets += *first == '*' ? 0 : 1;
    std::replace_if(first, first + std::ssize(secret), [](char c) { return c != '\n'; }, '*');
  }
}

std::string Redactor::masked(std::string text) const {
  RedactionCounts uncounted;
  mask(text, uncounted);
  return text;
}

std::string Redactor::mark(const char* kind, std::string_view text) {
  auto& known = marks_[kind];
  return fmt::format("<{}:{}>", kind, known.emplace(text, known.size()).first->second);
}

std::string Redactor::anonymise(std::string_view text, RedactionCounts& counts, bool of_stacks) {
  static const RE2 path(
      R"((?:^|(?:^|\s)-[A-Za-z]|[^\w/.<}\x80-\xff-]|file://|\\[nt]|\[[\d;]*m)((?:/[\w.+@%~\x80-\xff-]+){2,}/?))",
      RE2::Latin1);
  static const RE2 version_4(R"((?:^|[^A-Za-z\d.]|\\[nt]|\[[\d;]*m)((?:\d+\.){3,}\d+))", RE2::Latin1);
  static const RE2 version_6(R"((?:^|[^\w:]|[g-zG-Z]\w*:)((?:[0-9A-Fa-f]{0,4}:){2,8}\w*))", RE2::Latin1);
  std::string result(text);
  if (rules_.paths) {
    result = replace_matches(path, result, [&](std::string_view match) {
      const std::size_t kept = of_stacks ? start_of_telling_part(match) : match.size();
      if (kept == 0) return std::string(match);
      ++counts.paths;
      return mark("PATH", match.substr(0, kept)).append(match.substr(kept));
    });
  }
  if (!rules_.addresses) return result;
  const auto replacer = [&](int family, const char* kind) {
    return [&, family, kind](std::string_view match) {
      if (match == "::" || !is_address(family, match)) return std::string(match);
      ++counts.addresses;
      return mark(kind, match);
    };
  };
  result = replace_matches(version_4, result, replacer(AF_INET, "IPV4"));
  return replace_matches(version_6, result, replacer(AF_INET6, "IPV6"));
}

std::string redacted(const std::string& text) {
  Redactor redactor({});
  redactor.learn(text);
  return redactor.masked(text);
}

}  // namespace paceline::report
