#pragma once

#include <cstdint>
#include <string>

#include "base/files.h"

namespace paceline::trace::exporting {

/// A file that is written piece by piece under another name, and takes its own only when it is finished.
class Output {
 public:
  explicit Output(fs::path path);
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  /// Append the next piece here. Earlier pieces may be written out at each call.
  std::string& buffer() {
    if (buffer_.size() >= kFlushBytes) flush();
    return buffer_;
  }

  /// Returns the file's size.
  std::uint64_t finish();

 private:
  static constexpr std::size_t kFlushBytes = std::size_t{256} * 1024;

  void flush();

  fs::path path_;
  /// Empty once it is renamed, and for a pipe or device, which is written directly.
  fs::path draft_;
  Descriptor file_;
  std::string buffer_;
  std::uint64_t written_ = 0;
};

}  // namespace paceline::trace::exporting
