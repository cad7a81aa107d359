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
