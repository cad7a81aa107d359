#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "recorder/layout.h"

namespace paceline::trace::native {

struct LoadedModule {
  recorder::Module facts;
  std::string path;
  bool is_recorder = false;
};

/// One process's file, but for its records. It may be cut, damaged or still being written.
class ProcessFile {
 public:
  enum class Depth {
    /// The header, the lanes' headers and the communicators.
    kFront,
    kTables,
  };

  /// Throws InputError when the file has no sound header.
  ProcessFile(const fs::path& path, Depth depth);

  const fs::path& path() const { return path_; }
  const recorder::Header& header() const { return header_; }
  bool has(recorder::HeaderFlag flag) const { return (header_.flags & flag) != 0; }
  const std::vector<recorder::LaneHeader>& lanes() const { return lanes_; }
  /// Number n is at n - 1.
  const std::vector<recorder::CommunicatorEntry>& communicators() const { return communicators_; }
  const std::vector<LoadedModule>& modules() const { return modules_; }

  /// Empty when there is no such note.
  std::string_view note(recorder::NoteKind kind, std::uint64_t subject) const;

  std::vector<recorder::TotalRow> totals(std::size_t lane);
  std::vector<recorder::Record> awaited(std::size_t lane);

  /// Visits the lane's records from the oldest that is left, and returns how many the ring has lost.
  std::uint64_t read_records(std::size_t lane, const std::function<void(const recorder::Record&)>& visit);

  /// Something that the header promises is not there.
  bool is_cut() const { return is_cut_; }
  void close() { file_.close(); }

 private:
  struct Block {
    std::uint64_t content = 0;
    std::uint64_t size = 0;
    std::uint64_t first = 0;
  };

  template <typename T>
  std::vector<T> read_array(std::uint64_t offset, std::uint64_t count);
  void read_blocks(Depth depth);
  void read_notes(const Block& block);
  std::uint64_t read_range(std::size_t lane, const Block& block, std::uint64_t end,
                           const std::function<void(const recorder::Record&)>& visit);

  fs::path path_;
  Descriptor file_;
  std::uint64_t file_size_ = 0;
  bool is_cut_ = false;
  recorder::Header header_{};
  std::vector<recorder::LaneHeader> lanes_;
  std::vector<recorder::CommunicatorEntry> communicators_;
  std::map<std::pair<recorder::NoteKind, std::uint64_t>, std::string> notes_;
  std::vector<LoadedModule> modules_;
  std::map<std::size_t, Block> states_;
  std::map<std::size_t, std::vector<Block>> record_blocks_;
};

template <std::size_t kSize>
std::string text_of(const char (&field)[kSize]) {
  const std::string_view text(field, kSize);
  return std::string(text.substr(0, text.find('\0')));
}

inline const recorder::Anchor& last_heartbeat(const recorder::Header& header) {
  return header.heartbeat[header.heartbeats % 2];
}

/// The empty file of a process that found no room.
struct Unwritten {
  std::optional<int> rank;
  int error = 0;
};
std::optional<Unwritten> as_unwritten(const fs::path& path);

}  // namespace paceline::trace::native
