#include "base/secrets.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "base/errors.h"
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

/// A shorter user's name is taken for a name, and not for a token.
constexpr std::size_t kShortestTokenAsUser = 20;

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
  // An image's tag and digest look alike: docker://ubuntu:jammy@sha256:...
  return at == std::string_view::npos || rest.substr(at).starts_with("@sha256:") ? "" : rest.substr(0, at);
}

std::string_view token_before_host(std::string_view rest) {
  const std::size_t at = rest.find_first_of("@:/?#");
  const bool is_token = at != std::string_view::npos && rest[at] == '@' && at >= kShortestTokenAsUser;
  return is_token ? rest.substr(0, at) : "";
}

void add_query_passwords(std::string_view rest, std::vector<std::string_view>& found) {
  for (auto at = rest.find_first_of("?;"); at != std::string_view::npos;) {
    const std::size_t end = rest.find_first_of("&;", at + 1);
    const std::string_view pair = rest.substr(at + 1, end - at - 1);
    const std::size_t equals = pair.find('=');
    if (equals != std::string_view::npos && is_secret_name(pair.substr(0, equals)) &&
        !is_reference(pair.substr(equals + 1)))
      found.push_back(pair.substr(equals + 1));
    at = end;
  }
}

void add_values(const std::string& value, bool is_secret, std::vector<std::string>& values) {
  if (is_secret) values.push_back(value);
  for (const std::string_view password : url_passwords(value)) {
    // A short one is masked with what stands before it, so that it does not match elsewhere.
    const auto end = static_cast<std::size_t>(password.data() - value.data()) + password.size();
    const std::size_t size = password.size() >= kShortestSecret ? password.size() : kShortestSecret + 2;
    values.push_back(value.substr(end - std::min(size, end), std::min(size, end)));
  }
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
  const auto among = [](std::string_view word, std::string_view list) {
    return std::ranges::count(split(list, ' '), word) > 0;
  };
  const std::string_view last = words.back();
  const std::string_view before = words.size() > 1 ? words[words.size() - 2] : "";
  if (among(last, "file path dir name names url id")) return false;
  const auto telling = [&](std::string_view word) {
    return among(word, "secret secrets password passwd passphrase credential credentials apikey") ||
           word.ends_with("password");
  };
  if (std::ranges::any_of(words, telling)) return true;
  if (last.ends_with("token"))
    return !among(last == "token" ? before : last.substr(0, last.rfind("token")), "max min num new") &&
           !among(before, "eos bos pad unk sep cls mask stop start end per first next last decoder");
  if (before == "token") return among(last, "read write ro rw prod dev value");
  if (last == "pass")
    return among(before, "db user admin root smtp mysql mongo redis proxy docker registry ssh");
  return last == "key" && among(before,
                                "api access private auth license licence account app client ssh signing "
                                "encryption master wandb openai anthropic aws ngc hf");
}

std::vector<std::string_view> url_passwords(std::string_view text) {
  constexpr std::string_view kMark = "://";
  std::vector<std::string_view> found;
  for (auto at = text.find(kMark); at != std::string_view::npos;) {
    const bool is_web = text.substr(0, at).ends_with("http") || text.substr(0, at).ends_with("https");
    const std::size_t start = at + kMark.size();
    at = text.find(kMark, start);
    std::string_view rest = text.substr(start, at - start);
    rest = rest.substr(0, rest.find_first_of(" \t\r\n\""));
    std::string_view password = password_before_host(rest);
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

std::vector<std::string> values_to_mask(const std::map<std::string, std::string>& secrets,
                                        const std::map<std::string, std::string>& variables) {
  std::vector<std::string> values;
  for (const auto& secret : secrets) add_values(secret.second, true, values);
  for (const auto& [name, value] : variables) add_values(value, is_secret_name(name), values);
  return values;
}

SecretFilter::SecretFilter(std::vector<std::string> secrets) : secrets_(std::move(secrets)) {
  std::erase_if(secrets_, [](const std::string& secret) { return secret.size() < kShortestSecret; });
}

std::string SecretFilter::pass(std::string_view piece) {
  std::string passed = held_.append(piece);
  std::size_t cut = held_.size();
  for (const std::string& secret : secrets_) cut = std::min(cut, possible_start(held_, secret));
  passed.replace(0, covered_, covered_, '*');
  // Secrets may overlap, so each is sought in the text as it came.
  for (const std::string& secret : secrets_) {
    for (auto at = held_.find(secret); at < cut; at = held_.find(secret, at + 1)) {
      passed.replace(at, secret.size(), secret.size(), '*');
      covered_ = std::max(covered_, at + secret.size());
    }
  }
  covered_ -= std::min(covered_, cut);
  held_.erase(0, cut);
  passed.resize(cut);
  return passed;
}

std::string SecretFilter::finish() {
  // No variable's value holds a zero byte, so one settles whatever is held back.
  std::string rest = pass(std::string(1, '\0'));
  if (!rest.empty()) rest.pop_back();
  return rest;
}

std::string masked(std::string_view text, const std::vector<std::string>& secrets) {
  SecretFilter filter(secrets);
  std::string result = filter.pass(text);
  return result += filter.finish();
}

void mask_in_file(const fs::path& path, const std::vector<std::string>& secrets) {
  std::size_t longest = 0;
  for (const std::string& secret : secrets) longest = std::max(longest, secret.size());
  if (longest < kShortestSecret) return;
  const Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
  if (!file.is_open()) return;

  const auto size = static_cast<std::size_t>(std::max<off_t>(lseek(file.get(), 0, SEEK_END), 0));
  std::string buffer(std::min(kMebibyte + longest, size), '\0');
  for (off_t offset = 0;; offset += kMebibyte) {
    const ssize_t count = pread(file.get(), buffer.data(), buffer.size(), offset);
    if (count <= 0) return;
    const std::string_view window(buffer.data(), static_cast<std::size_t>(count));
    for (const std::string& secret : secrets) {
      if (secret.size() < kShortestSecret) continue;
      const std::string mask(secret.size(), '*');
      for (auto at = window.find(secret); at != std::string_view::npos; at = window.find(secret, at + 1)) {
        if (pwrite(file.get(), mask.data(), mask.size(), offset + static_cast<off_t>(at)) < 0) {
          throw RunError(with_errno("cannot remove a secret from " + path.string()));
        }
      }
    }
  }
}

}  // namespace paceline
