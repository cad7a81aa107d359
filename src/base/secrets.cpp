#include "base/secrets.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"

namespace paceline {

namespace {

std::string in_snake_case(std::string_view name) {
  std::string folded;
  unsigned char previous = 0;
  for (const unsigned char c : name) {
    if (std::isupper(c) != 0 && std::islower(previous) != 0) folded += '_';
    folded += std::isalnum(c) != 0 ? static_cast<char>(std::tolower(c)) : '_';
    previous = c;
  }
  return folded;
}

bool has_any(std::string_view text, int (*is_kind)(int)) {
  return std::ranges::any_of(text, [&](unsigned char c) { return is_kind(c) != 0; });
}

/// An organisation's name may be as long as a token, but it is made of words.
bool looks_like_token(std::string_view user) {
  constexpr std::size_t kShortestToken = 20;
  constexpr int kFewestSwitches = 6;
  if (user.size() < kShortestToken) return false;
  if (user.find_first_not_of("0123456789abcdefABCDEF-") == std::string_view::npos) return true;
  const std::size_t mark = user.find_first_of("_-");
  const bool has_prefix =
      is_among(user.substr(0, mark + 1), "ghp_ gho_ ghu_ ghs_ ghr_ github_ glpat- hf_ nvapi-");
  if (has_prefix && has_any(user, isupper)) return true;
  int switches = 0;
  unsigned char previous = 0;
  for (const unsigned char c : user) {
    const bool is_in_word = std::isalnum(previous) != 0 && std::isalnum(c) != 0;
    const bool is_switch = (std::isdigit(previous) != 0) != (std::isdigit(c) != 0) ||
                           (std::islower(previous) != 0 && std::isupper(c) != 0);
    switches += is_in_word && is_switch ? 1 : 0;
    previous = c;
  }
  return switches >= kFewestSwitches;
}

/// Whether what follows an "@" is an artifact's version or digest, and no host.
bool is_version(std::string_view text) {
  if (text.starts_with("sha256:") || text.starts_with("sha512:") || is_among(text, "latest best"))
    return true;
  return text.size() > 1 && text[0] == 'v' &&
         text.find_first_not_of("0123456789.", 1) == std::string_view::npos;
}

bool is_reference(std::string_view text) {
  const auto is_name_character = [](unsigned char c) {
    return std::isupper(c) != 0 || std::isdigit(c) != 0 || c == '_';
  };
  return text.find_first_not_of('*') == std::string_view::npos || text.starts_with("$(") ||
         (text.ends_with('}') && (text.starts_with('{') || text.starts_with("${"))) ||
         (text.starts_with('$') && std::ranges::all_of(text.substr(1), is_name_character));
}

/// `rest` follows the "://". Empty when the URL has no password before its host.
std::string_view password_before_host(std::string_view rest) {
  const std::size_t colon = rest.find_first_of(":/?#[");
  if (colon == std::string_view::npos || rest[colon] != ':') return "";
  const bool follows_host = rest.find('@') < colon;
  rest.remove_prefix(colon + 1);
  std::size_t at = rest.substr(0, rest.find('/')).rfind('@');
  // People leave a slash in a password unescaped. After a port, or a reference to one, it starts the path.
  const std::string_view port = rest.substr(0, rest.find_first_of("/?#,;"));
  const bool is_port = port.find_first_not_of("0123456789") == std::string_view::npos || is_reference(port);
  if (is_port && (at == std::string_view::npos || rest.find('?') < at)) return "";
  if (at == std::string_view::npos && !follows_host) at = rest.find('@');
  // An image's tag and digest look alike, as in docker://ubuntu:jammy@sha256:... and wandb://a:b/c@v1.
  return at == std::string_view::npos || is_version(rest.substr(at + 1)) ? "" : rest.substr(0, at);
}

std::string_view token_before_host(std::string_view rest) {
  const std::size_t at = rest.find_first_of("@:/?#");
  const bool is_token =
      at != std::string_view::npos && rest[at] == '@' && looks_like_token(rest.substr(0, at));
  return is_token ? rest.substr(0, at) : "";
}

bool is_secret_in_query(std::string_view key, std::string_view value) {
  const std::string folded = in_snake_case(key);
  const auto words = split(folded, '_');
  if (folded == "sig" || words.back() == "signature") return value.size() >= kShortestSecret;
  // Such a token only marks a place in a listing.
  const auto is_of_paging = [](std::string_view word) {
    return is_among(word, "page pagetoken paging pagination continuation cursor skip skiptoken sync resume");
  };
  return is_secret_name(key) && !(folded.ends_with("token") && std::ranges::any_of(words, is_of_paging));
}

void add_query_passwords(std::string_view rest, std::vector<std::string_view>& found) {
  for (auto at = rest.find_first_of("?;"); at != std::string_view::npos;) {
    const std::size_t end = rest.find_first_of("&;", at + 1);
    const std::string_view pair = rest.substr(at + 1, end - at - 1);
    const std::size_t equals = pair.find('=');
    if (equals != std::string_view::npos &&
        is_secret_in_query(pair.substr(0, equals), pair.substr(equals + 1)) &&
        !is_reference(pair.substr(equals + 1)))
      found.push_back(pair.substr(equals + 1));
    at = end;
  }
}

/// The password with what gives it away in its URL: ":PASSWORD@" or "key=PASSWORD".
Mask in_context(std::string_view text, std::string_view password) {
  const auto start = static_cast<std::size_t>(password.data() - text.data());
  const bool is_in_query = text[start - 1] == '=';
  const std::size_t tail = is_in_query ? 0 : 1;
  std::size_t lead = is_in_query ? start - text.find_last_of("?&;", start - 1) - 1 : 1;
  // A short one takes more of what stands before it, so that it does not match elsewhere.
  if (password.size() < kShortestSecret) lead = std::min(start, lead + kShortestSecret - password.size());
  return {std::string(text.substr(start - lead, lead + password.size() + tail)), lead, tail};
}

/// Where the longest end of `text` starts that could still grow into `secret`.
std::size_t possible_start(std::string_view text, std::string_view secret) {
  std::size_t at = text.size() - std::min(text.size(), secret.size() - 1);
  while (at < text.size() && !secret.starts_with(text.substr(at))) ++at;
  return at;
}

}  // namespace

bool is_secret_name(std::string_view name) {
  const std::string folded = in_snake_case(name);
  const auto words = split(folded, '_');
  const std::string_view last = words.back();
  const std::string_view before = words.size() > 1 ? words[words.size() - 2] : "";
  if (is_among(last, "file path dir name names url id")) return false;
  const auto telling = [&](std::string_view word) {
    return is_among(word, "secret secrets password passwd passphrase credential credentials apikey") ||
           word.ends_with("password");
  };
  if (std::ranges::any_of(words, telling)) return true;
  if (last.ends_with("token"))
    return !is_among(last == "token" ? before : last.substr(0, last.rfind("token")), "max min num new") &&
           !is_among(before, "eos bos pad unk sep cls mask stop start end per first next last decoder");
  if (before == "token") return is_among(last, "read write ro rw prod dev value");
  if (last == "pass")
    return is_among(before, "db user admin root smtp mysql mongo redis proxy docker registry ssh");
  return last == "key" && is_among(before,
                                   "api access private auth license licence account app client ssh signing "
                                   "encryption master wandb openai anthropic aws ngc hf");
}

std::vector<std::string_view> url_passwords(std::string_view text) {
  constexpr std::string_view kMark = "://";
  std::vector<std::string_view> found;
  for (auto at = text.find(kMark); at != std::string_view::npos;) {
    const bool is_web = text.substr(0, at).ends_with("http") || text.substr(0, at).ends_with("https");
    const bool names_artifact = text.substr(0, at).ends_with("wandb") || text.substr(0, at).ends_with("hf");
    const std::size_t start = at + kMark.size();
    at = text.find(kMark, start);
    std::string_view rest = text.substr(start, at - start);
    rest = rest.substr(0, rest.find_first_of(" \t\r\n\""));
    std::string_view password = password_before_host(rest);
    if (names_artifact && password.find('/') != std::string_view::npos) password = "";
    if (password.empty() && is_web) password = token_before_host(rest);
    if (!password.empty()) {
      if (!is_reference(password)) found.push_back(password);
      rest = {password.end(), rest.end()};
    }
    add_query_passwords(rest, found);
  }
  return found;
}

std::string without_url_passwords(std::string_view text) {
  std::string result;
  const char* copied = text.begin();
  for (const std::string_view password : url_passwords(text)) {
    result.append(copied, password.begin()).append("***");
    copied = password.end();
  }
  return result.append(copied, text.end());
}

bool holds_secret(std::string_view name, std::string_view value) {
  return has_url_password(value) || (is_secret_name(name) && value.size() >= kShortestSecret);
}

bool is_distinctive(std::string_view password) {
  if (parse_number(password)) return false;
  const bool has_digit = has_any(password, isdigit);
  const std::array kinds = {has_any(password, islower), has_any(password, isupper), has_digit,
                            has_any(password, ispunct)};
  return (password.size() >= 8 && std::ranges::count(kinds, true) >= 3) ||
         (password.size() >= 10 && has_digit && has_any(password, isalpha)) ||
         (password.size() >= 16 && kinds[0] && kinds[1]);
}

Masks masks_of(const Environment& secrets) {
  return mapped(secrets, [](const auto& secret) { return Mask{secret.second}; });
}

void add_url_masks(std::string_view text, Masks& masks) {
  // Database clients print their settings in this form.
  constexpr std::string_view kKey = "password=";
  for (const std::string_view password : url_passwords(text)) {
    if (is_distinctive(password)) {
      masks.push_back({std::string(password)});
      continue;
    }
    masks.push_back(in_context(text, password));
    masks.push_back({std::string(kKey).append(password), kKey.size()});
  }
}

SecretFilter::SecretFilter(Masks masks) : masks_(std::move(masks)) {
  std::erase_if(masks_, [](const Mask& mask) { return mask.text.size() < kShortestSecret; });
  std::ranges::sort(masks_);
  masks_.erase(std::unique(masks_.begin(), masks_.end()), masks_.end());
}

std::string SecretFilter::pass(std::string_view piece) {
  if (masks_.empty()) return std::string(piece);
  held_.append(piece);
  std::string passed = std::move(shown_.append(piece));
  std::size_t cut = held_.size();
  for (const Mask& mask : masks_) cut = std::min(cut, possible_start(held_, mask.text));
  // Secrets may overlap, so each is sought in the text as it came.
  for (const Mask& mask : masks_) {
    for (auto at = held_.find(mask.text); at < cut; at = held_.find(mask.text, at + 1))
      passed.replace(at + mask.lead, mask.secret_size(), mask.secret_size(), '*');
  }
  held_.erase(0, cut);
  shown_ = passed.substr(cut);
  passed.resize(cut);
  return passed;
}

std::string SecretFilter::finish() {
  // No variable's value holds a zero byte, so one settles whatever is held back.
  std::string rest = pass(std::string(1, '\0'));
  if (!rest.empty()) rest.pop_back();
  return rest;
}

std::string masked(std::string_view text, const Masks& masks) {
  SecretFilter filter(masks);
  std::string result = filter.pass(text);
  return result += filter.finish();
}

void apply_masks(const fs::path& path, const Masks& masks) {
  std::size_t longest = 0;
  for (const Mask& mask : masks) longest = std::max(longest, mask.text.size());
  if (longest < kShortestSecret) return;
  const Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
  if (!file.is_open()) return;

  const auto size = static_cast<std::size_t>(std::max<off_t>(lseek(file.get(), 0, SEEK_END), 0));
  std::string buffer(std::min(kMebibyte + longest, size), '\0');
  for (off_t offset = 0;; offset += kMebibyte) {
    const ssize_t count = pread(file.get(), buffer.data(), buffer.size(), offset);
    if (count <= 0) return;
    const std::string_view window(buffer.data(), static_cast<std::size_t>(count));
    for (const Mask& mask : masks) {
      if (mask.text.size() < kShortestSecret) continue;
      const std::string stars(mask.secret_size(), '*');
      for (auto at = window.find(mask.text); at != std::string_view::npos;
           at = window.find(mask.text, at + 1)) {
        if (pwrite(file.get(), stars.data(), stars.size(), offset + static_cast<off_t>(at + mask.lead)) < 0) {
          throw RunError(with_errno("cannot remove a secret from " + path.string()));
        }
      }
    }
  }
}

}  // namespace paceline
