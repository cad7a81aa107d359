#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/files.h"

namespace paceline::logs {

class Decompressor;

/// The bytes of a file or pipe, unpacked when they are gzip or zstd. The content decides, not the name.
class ByteSource {
 public:
  /// "-" is standard input. Throws InputError when the file cannot be opened.
  explicit ByteSource(const fs::path& path);
  /// `bytes` must outlive the source. They arrive at most `piece` at a time, as from a pipe.
  ByteSource(std::string name, std::string_view bytes, std::size_t piece = std::string_view::npos);
  ByteSource(ByteSource&&) noexcept;
  ~ByteSource();

  const std::string& name() const { return name_; }

  /// Returns 0 at the end. Throws InputError for a compression that is not supported.
  std::size_t read(char* buffer, std::size_t size);
  /// All that is left. Throws InputError beyond `limit` unpacked bytes.
  std::string read_all(std::size_t limit);

  /// A compressed stream that is cut or damaged ends early, and this then says why. Otherwise it is empty.
  const std::string& damage() const { return damage_; }

 private:
  std::size_t read_stored(char* buffer, std::size_t size);
  void detect_compression();
  std::size_t read_compressed(char* buffer, std::size_t size);

  std::string name_;
  Descriptor file_;
  std::string_view memory_;
  std::size_t piece_ = 0;
  bool started_ = false;
  bool ended_ = false;
  /// Stored bytes that were read but, from `used_` on, not yet passed on.
  std::string ahead_;
  std::size_t used_ = 0;
  std::unique_ptr<Decompressor> decompressor_;
  std::string damage_;
};

}  // namespace paceline::logs
