#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// This header reads and writes files and pipes, with errors that name them.
namespace paceline {

namespace fs = std::filesystem;

inline constexpr std::size_t kMebibyte = std::size_t{1} << 20;

/// A Descriptor owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() { close(); }

  int get() const { return fd_; }
  bool is_open() const { return fd_ >= 0; }
  void close();

 private:
  int fd_ = -1;
};

/// A Pipe owns the two ends of a pipe.
struct Pipe {
  Descriptor read;
  Descriptor write;
};
Pipe make_pipe();

/// Throws InputError when the file is missing, unreadable or a folder.
Descriptor open_to_read(const fs::path& path);
/// Creates or empties the file. Throws RunError.
Descriptor open_to_write(const fs::path& path);

/// Returns 0 at the end. `name` is for the error message.
std::size_t read_some(int fd, char* buffer, std::size_t size, const std::string& name);
void write_all(int fd, std::string_view bytes, const std::string& name);

/// Also reads pipes. Throws InputError beyond `limit` bytes.
std::string read_file(const fs::path& path, std::size_t limit = 256 * kMebibyte);

/// The first `count` bytes of a regular file. Throws as `open_to_read` does.
std::string read_file_start(const fs::path& path, std::size_t count);
/// The last `count` bytes of a regular file; nothing when it is missing.
std::string read_file_end(const fs::path& path, std::size_t count);

/// Files under /proc, /sys and /dev come and go, so one that cannot be read is simply empty.
std::string read_system_file(const fs::path& path);
/// The paths in a folder, sorted. Empty when it cannot be listed.
std::vector<fs::path> folder_entries(const fs::path& folder);
std::uintmax_t size_or_zero(const fs::path& file);

/// Readers see the old content or the new, never a part, whenever the writer dies.
void write_file_atomically(const fs::path& path, std::string_view content);

void make_directories(const fs::path& path);

/// The rank that a file's name gives after `word`: 3 in rank3.json, trace_Rank-3.json and
/// node_rank0_rank3.log. A node's rank, a local rank and the end of a longer word, as in pagerank2.log, give
/// none.
std::optional<int> rank_in_name(std::string_view file_name, std::string_view word = "rank");

/// A ScratchFolder is a new folder for this user alone, which is removed with all that is in it.
class ScratchFolder {
 public:
  /// Its path is `prefix` and some random letters.
  explicit ScratchFolder(const fs::path& prefix);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace paceline
