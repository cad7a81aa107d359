#include "doors/aorta/names.h"

#include <sodium.h>

#include <algorithm>
#include <array>
#include <cctype>

namespace paceline::aorta {
namespace {

bool is_plain(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-'; }

template <std::size_t Size>
std::string hex(const std::array<unsigned char, Size>& digest) {
  std::array<char, 2 * Size + 1> text{};
  return sodium_bin2hex(text.data(), text.size(), digest.data(), digest.size());
}

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.begin());
}

}  // namespace

std::string slug(std::string_view name) {
  std::string result;
  for (const char c : name) {
    const bool continues_a_character = (static_cast<unsigned char>(c) & 0xC0) == 0x80;
    if (!continues_a_character) result += is_plain(c) ? c : '_';
  }
  return result.empty() || result == "." || result == ".." ? "_" : result;
}

std::string cell_name_part(std::string_view name) {
  const std::string part = slug(name);
  return part.starts_with('.') || part.starts_with('-') ? "_" + part : part;
}

bool is_cell_name(std::string_view name) {
  return !name.empty() && name[0] != '.' && name[0] != '-' && std::ranges::all_of(name, is_plain) &&
         name != "matrix.md" && name != "matrix.json";
}

std::string inline_environment_name(std::string_view identity) {
  std::array<unsigned char, 4> digest{};
  crypto_generichash_blake2b(digest.data(), digest.size(), bytes_of(identity), identity.size(), nullptr, 0);
  return "_inline_" + hex(digest);
}

std::string sha256_hex(std::string_view bytes) {
  std::array<unsigned char, crypto_hash_sha256_BYTES> digest{};
  crypto_hash_sha256(digest.data(), bytes_of(bytes), bytes.size());
  return hex(digest);
}

}  // namespace paceline::aorta
