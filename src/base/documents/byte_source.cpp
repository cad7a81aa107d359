#include "base/documents/byte_source.h"

#define ZLIB_CONST
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <new>

#include "base/errors.h"
#include "base/units.h"

namespace paceline::logs {

class Decompressor {
 public:
  struct Progress {
    std::size_t taken = 0;
    std::size_t made = 0;
    const char* error = nullptr;
  };

  Decompressor() = default;
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  virtual ~Decompressor() = default;

  virtual Progress step(std::string_view input, char* output, std::size_t size) = 0;
  /// The input may end here. Both formats let one stream follow another.
  bool between_streams() const { return between_streams_; }

 protected:
  bool between_streams_ = false;
};

namespace {

using namespace std::string_view_literals;

constexpr std::size_t kMagicBytes = 6;
constexpr std::size_t kCompressedPiece = std::size_t{64} << 10;

class Gzip : public Decompressor {
 public:
  Gzip() {
    constexpr int kGzipWrapper = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kGzipWrapper) != Z_OK) throw std::bad_alloc();
  }
  ~Gzip() override { inflateEnd(&stream_); }

  Progress step(std::string_view input, char* output, std::size_t size) override {
    // Tapes and some copy tools pad a file with zeros.
    if (between_streams_ && input.starts_with('\0')) return {.taken = 1};
    size = std::min<std::size_t>(size, UINT_MAX);
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_.avail_in = static_cast<uInt>(input.size());
    stream_.next_out = reinterpret_cast<Bytef*>(output);
    stream_.avail_out = static_cast<uInt>(size);
    const int status = inflate(&stream_, Z_NO_FLUSH);
    Progress progress{input.size() - stream_.avail_in, size - stream_.avail_out};
    if (status == Z_STREAM_END) {
      inflateReset(&stream_);
    } else if (status != Z_OK && status != Z_BUF_ERROR) {
      progress.error = stream_.msg != nullptr ? stream_.msg : zError(status);
    }
    if (status != Z_BUF_ERROR) between_streams_ = status == Z_STREAM_END;
    return progress;
  }

 private:
  z_stream stream_{};
};

class Zstd : public Decompressor {
 public:
  Zstd() {
    if (stream_ == nullptr) throw std::bad_alloc();
  }
  ~Zstd() override { ZSTD_freeDStream(stream_); }

  Progress step(std::string_view input, char* output, std::size_t size) override {
    ZSTD_inBuffer in{input.data(), input.size(), 0};
    ZSTD_outBuffer out{output, size, 0};
    const std::size_t status = ZSTD_decompressStream(stream_, &out, &in);
    if (in.pos + out.pos > 0) between_streams_ = status == 0;
    return {in.pos, out.pos, ZSTD_isError(status) != 0 ? ZSTD_getErrorName(status) : nullptr};
  }

 private:
  ZSTD_DStream* stream_ = ZSTD_createDStream();
};

const char* unsupported_compression(std::string_view start) {
  if (start.starts_with("\xFD\x37zXZ\0"sv)) return "xz";
  if (start.starts_with("BZh") && start.size() >= kMagicBytes && start.substr(4, 2) == "1A") return "bzip2";
  if (start.starts_with("\x04\x22\x4D\x18")) return "lz4";
  if (start.starts_with("PK\x03\x04")) return "zip";
  return nullptr;
}

}  // namespace

ByteSource::ByteSource(const fs::path& path)
    : name_(path.string()),
      file_(path == "-" ? Descriptor(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)) : open_to_read(path)) {
  if (!file_.is_open()) throw InputError(with_errno("cannot read standard input"));
}

ByteSource::ByteSource(std::string name, std::string_view bytes, std::size_t piece)
    : name_(std::move(name)), memory_(bytes), piece_(piece) {}

ByteSource::ByteSource(ByteSource&&) noexcept = default;
ByteSource::~ByteSource() = default;

std::size_t ByteSource::read_stored(char* buffer, std::size_t size) {
  if (ended_) return 0;
  const std::size_t count = file_.is_open() ? read_some(file_.get(), buffer, size, name_)
                                            : memory_.copy(buffer, std::min(size, piece_));
  if (!file_.is_open()) memory_.remove_prefix(count);
  ended_ = count == 0;
  return count;
}

void ByteSource::detect_compression() {
  started_ = true;
  ahead_.resize(kMagicBytes);
  std::size_t have = 0;
  while (have < kMagicBytes && !ended_) have += read_stored(ahead_.data() + have, kMagicBytes - have);
  ahead_.resize(have);

  // pzstd starts with a frame that is to be skipped.
  if (ahead_.starts_with("\x28\xB5\x2F\xFD") || ahead_.starts_with("\x50\x2A\x4D\x18")) {
    decompressor_ = std::make_unique<Zstd>();
  } else if (ahead_.starts_with("\x1F\x8B")) {
    decompressor_ = std::make_unique<Gzip>();
  } else if (const char* kind = unsupported_compression(ahead_)) {
    throw InputError(name_ + ": is compressed with " + kind +
                     "; unpack it first (gzip and zstd are read as they are)");
  }
}

std::size_t ByteSource::read_compressed(char* buffer, std::size_t size) {
  while (damage_.empty()) {
    if (used_ == ahead_.size()) {
      ahead_.resize(kCompressedPiece);
      ahead_.resize(read_stored(ahead_.data(), ahead_.size()));
      used_ = 0;
    }
    const Decompressor::Progress progress =
        decompressor_->step(std::string_view(ahead_).substr(used_), buffer, size);
    used_ += progress.taken;
    if (progress.error != nullptr)
      damage_ = std::string("the compressed data is damaged (") + progress.error + ")";
    if (progress.made > 0) return progress.made;
    if (ahead_.empty()) {
      if (damage_.empty() && !decompressor_->between_streams()) damage_ = "the compressed data is cut short";
      break;
    }
  }
  return 0;
}

std::size_t ByteSource::read(char* buffer, std::size_t size) {
  if (size == 0) return 0;
  if (!started_) detect_compression();
  if (decompressor_) return read_compressed(buffer, size);
  if (used_ == ahead_.size()) return read_stored(buffer, size);
  const std::size_t count = ahead_.copy(buffer, size, used_);
  used_ += count;
  return count;
}

std::string ByteSource::read_all(std::size_t limit) {
  std::string bytes;
  for (std::size_t count = 1; count > 0;) {
    const std::size_t have = bytes.size();
    if (have > limit) {
      throw InputError(name_ + ": holds more than the limit of " + format_bytes(static_cast<double>(limit)));
    }
    bytes.resize(have + kCompressedPiece);
    count = read(bytes.data() + have, kCompressedPiece);
    bytes.resize(have + count);
  }
  return bytes;
}

}  // namespace paceline::logs
