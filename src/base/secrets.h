#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

#include "base/process.h"

// This header decides what is a secret, and masks secrets in texts, streams and files.
namespace paceline {

/// A value shorter than this is never masked: it would match all over a log, and protect nothing.
inline constexpr std::size_t kShortestSecret = 6;

/// True for HF_TOKEN, db_password or AWS_SECRET_ACCESS_KEY; false for MAX_TOKENS, EOS_TOKEN or NCCL_IB_PKEY.
bool is_secret_name(std::string_view name);

/// The passwords of the URLs in `text`, in order and pointing into it: in user:PASSWORD@host, TOKEN@host and
/// ?password=PASSWORD or ?sig=SIGNATURE. One that only refers to another value, as $NAME and {name} do, is
/// none.
std::vector<std::string_view> url_passwords(std::string_view text);
inline bool has_url_password(std::string_view text) { return !url_passwords(text).empty(); }
/// The text with three asterisks for each such password.
std::string without_url_passwords(std::string_view text);

/// The rule for what must not be written down: a URL with a password, or a value under a secret's name that
/// is too long to be a mere switch.
bool holds_secret(std::string_view name, std::string_view value);

/// Whether a password is so long and so mixed that it is no ordinary word or number.
bool is_distinctive(std::string_view password);

/// A Mask is a text to look for in output. Its first `lead` and last `tail` bytes only give the secret away,
/// and stay.
struct Mask {
  std::string text;
  std::size_t lead = 0;
  std::size_t tail = 0;

  std::size_t secret_size() const { return text.size() - lead - tail; }
  auto operator<=>(const Mask&) const = default;
};
using Masks = std::vector<Mask>;

/// Masks for the values of `secrets`, wherever they stand.
Masks masks_of(const Environment& secrets);

/// Adds masks for the passwords of the URLs in `text`. Output is judged after masking, and a password may be
/// "postgres" or "123456". So each is sought with what surrounds it in its URL, and alone only if
/// distinctive.
void add_url_masks(std::string_view text, Masks& masks);

/// A SecretFilter overwrites each secret with as many asterisks, in a stream that arrives in arbitrary
/// pieces.
class SecretFilter {
 public:
  explicit SecretFilter(Masks masks);

  /// Returns what can be written now. An end that may be the start of a secret is held back.
  std::string pass(std::string_view piece);
  /// Returns what was held back.
  std::string finish();

 private:
  Masks masks_;
  std::string held_;
  /// What is to be written for `held_`. A secret whose start has been passed on may end in it.
  std::string shown_;
};

/// Overwrites each secret in a whole text with as many asterisks.
std::string masked(std::string_view text, const Masks& masks);

/// Overwrites each secret in a file with as many asterisks, in place and in little memory.
void apply_masks(const fs::path& path, const Masks& masks);

}  // namespace paceline
