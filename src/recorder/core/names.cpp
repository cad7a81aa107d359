#include "recorder/core/names.h"

#include <cstring>

#include "recorder/core/file.h"
#include "recorder/core/handle_map.h"

namespace paceline::recorder {
namespace {

constexpr std::uint32_t kMaxNames = 4096;
constexpr std::size_t kLongestName = 255;

struct Names {
  pthread_mutex_t mutex;
  std::uint32_t count;
  HandleMap<std::uint32_t, 14> by_hash;
} names;
ResetOnFork reset_names(names);

}  // namespace

std::uint32_t name_number(const char* text) {
  if (text == nullptr) return 0;
  const std::string_view name(text, strnlen(text, kLongestName));
  const std::uint64_t hash = hash_of(name) | 1;
  if (const std::uint32_t known = names.by_hash.find(hash)) return known;
  if (load(names.count) < kMaxNames) {
    const Locked locked(names.mutex);
    if (const std::uint32_t known = names.by_hash.find(hash)) return known;
    if (names.count < kMaxNames) {
      store(names.count, names.count + 1);
      add_note(NoteKind::kName, names.count, name);
      names.by_hash.set(hash, names.count);
      return names.count;
    }
  }
  raise_flag(kLostNotes);
  return 0;
}

}  // namespace paceline::recorder
