#pragma once

#include <exception>
#include <memory>
#include <string>
#include <string_view>

#include "base/files.h"

struct archive;
struct z_stream_s;

namespace paceline {

/// The file name endings of the compressed formats that a ByteSource reads.
inline constexpr std::string_view kCompressedEndings = ".gz .zst .zstd .xz .lzma .lz .bz2 .lz4 .Z";

/// A ByteSource gives the bytes of a file or pipe, decompressed when they are compressed. The content
/// decides, not the name.
class ByteSource {
 public:
  /// "-" is standard input. Throws InputError when the file cannot be opened.
  explicit ByteSource(const fs::path& path);
  /// `bytes` must outlive the source. They arrive at most `piece` at a time, as from a pipe.
  ByteSource(std::string name, std::string_view bytes, std::size_t piece = std::string_view::npos);
  ByteSource(ByteSource&&) = delete;

  const std::string& name() const { return name_; }

  /// Returns 0 at the end. The first call throws InputError when nothing at all can be decompressed.
  std::size_t read(char* buffer, std::size_t size);
  /// The next `count` bytes, or fewer at the end.
  std::string read_start(std::size_t count);
  /// All that is left. Throws InputError beyond `limit` decompressed bytes.
  std::string read_all(std::size_t limit);

  /// A compressed stream that is cut or damaged ends early, and this then says why. Otherwise it is empty.
  const std::string& damage() const { return damage_; }

 private:
  void open();
  std::size_t read_stored(char* buffer, std::size_t size);
  // The bytes pass through these stages in turn. Each gives its next block, which is empty at the end.
  std::string_view next_stored();
  std::string_view next_from_zlib();
  std::string_view next_from_libarchive(int status);

  std::string name_;
  Descriptor file_;
  std::string_view memory_;
  std::size_t piece_ = 0;
  bool stored_ended_ = false;
  bool ended_ = false;
  std::unique_ptr<char[]> buffers_;
  std::shared_ptr<z_stream_s> gzip_;
  std::shared_ptr<archive> archive_;
  /// What has been read, or decompressed, and not yet passed on.
  std::string_view stored_;
  std::string_view decompressed_;
  /// How many bytes libarchive has been given, and how many `read` has passed on from it.
  std::int64_t given_ = 0;
  std::int64_t passed_ = 0;
  /// What was thrown in libarchive's callback, which it must not unwind.
  std::exception_ptr error_;
  std::string damage_;
};

}  // namespace paceline
