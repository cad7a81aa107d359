#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace paceline {

/// Shorter values would match all over a log, and protect nothing.
inline constexpr std::size_t kShortestSecret = 6;

/// True for HF_TOKEN, db_password or AWS_SECRET_ACCESS_KEY; false for MAX_TOKENS, EOS_TOKEN or NCCL_IB_PKEY.
bool is_secret_name(std::string_view name);

/// The passwords of the URLs in `text`, in order and pointing into it: in user:PASSWORD@host, TOKEN@host and
/// ?password=PASSWORD. One that only refers to another value, as $NAME and {name} do, is none.
std::vector<std::string_view> url_passwords(std::string_view text);
inline bool has_url_password(std::string_view text) { return !url_passwords(text).empty(); }
/// The text with three asterisks for each such password.
std::string without_url_passwords(std::string_view text);

/// What must not appear in a program's output: the values of `secrets`, those of `variables` that are named
/// like secrets, and the password of any URL among either.
std::vector<std::string> values_to_mask(const std::map<std::string, std::string>& secrets,
                                        const std::map<std::string, std::string>& variables);

/// Overwrites each secret with as many asterisks in a stream that arrives in arbitrary pieces.
class SecretFilter {
 public:
  explicit SecretFilter(std::vector<std::string> secrets);

  /// Returns what can be written now. An end that may be the start of a secret is held back.
  std::string pass(std::string_view piece);
  /// Returns what was held back.
  std::string finish();

 private:
  std::vector<std::string> secrets_;
  std::string held_;
  /// So many bytes at the start of `held_` end a secret whose start has been passed on.
  std::size_t covered_ = 0;
};

/// The same for a whole text.
std::string masked(std::string_view text, const std::vector<std::string>& secrets);

/// The same for a file, in place and in little memory.
void mask_in_file(const fs::path& path, const std::vector<std::string>& secrets);

}  // namespace paceline
