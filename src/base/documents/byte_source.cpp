#include "base/documents/byte_source.h"

#define ZLIB_CONST
#include <archive.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <new>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"

namespace paceline {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kBlock = std::size_t{64} << 10;
constexpr const char* kCutShort = "the compressed data is cut short";

/// How files start that libarchive has left compressed: zip, 7z, rar, lzop, lrzip, and stubs of bzip2, lz4
/// and zstd.
constexpr std::array kStillCompressed = {"PK\3\4"sv,           "7z\xBC\xAF"sv,      "Rar!\x1A"sv,
                                         "\x89LZO"sv,          "LRZI\0"sv,          "BZh91A"sv,
                                         "\x04\x22\x4D\x18"sv, "\x28\xB5\x2F\xFD"sv};

std::string damaged(const char* why) {
  return std::string("the compressed data is damaged (") + (why != nullptr ? why : "no reason given") + ")";
}

/// Whether the first bytes are neither UTF-8 nor UTF-16 text. The start of a header, such as "BZh", can look
/// like text, but is short and has no line end.
bool is_binary(std::string_view bytes) {
  constexpr std::size_t kLongestMagic = 6;
  constexpr std::size_t kExamined = 64;
  if (!bytes.empty() && bytes.size() < kLongestMagic && !bytes.ends_with('\n')) return true;
  const std::string text = valid_utf8(bytes.substr(0, 2 * kExamined));
  return !is_utf16(bytes) && std::min(text.find('\0'), text.find(kReplacementCharacter)) < kExamined;
}

/// Enables the filters that this libarchive has built in. For any other it would start a program.
archive* new_raw_reader(const std::string& name) {
  archive* const reader = archive_read_new();
  if (reader == nullptr) throw std::bad_alloc();
  if (archive_zlib_version() != nullptr) archive_read_support_filter_gzip(reader);
  if (archive_libzstd_version() != nullptr) archive_read_support_filter_zstd(reader);
  if (archive_bzlib_version() != nullptr) archive_read_support_filter_bzip2(reader);
  if (archive_liblz4_version() != nullptr) archive_read_support_filter_lz4(reader);
  if (archive_liblzma_version() != nullptr) {
    archive_read_support_filter_xz(reader);
    // The old lzma format has no magic number, and other binary files can pass for it.
    if (name.ends_with(".lzma")) archive_read_support_filter_lzma(reader);
    archive_read_support_filter_lzip(reader);
  }
  archive_read_support_filter_compress(reader);
  archive_read_support_format_raw(reader);
  archive_read_support_format_empty(reader);
  return reader;
}

}  // namespace

ByteSource::ByteSource(const fs::path& path)
    : name_(path.string()),
      file_(path == "-" ? Descriptor(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)) : open_to_read(path)) {
  if (!file_.is_open()) throw InputError(with_errno("cannot read standard input"));
}

ByteSource::ByteSource(std::string name, std::string_view bytes, std::size_t piece)
    : name_(std::move(name)), memory_(bytes), piece_(piece) {}

std::size_t ByteSource::read_stored(char* buffer, std::size_t size) {
  if (stored_ended_) return 0;
  const std::size_t count = file_.is_open() ? read_some(file_.get(), buffer, size, name_)
                                            : memory_.copy(buffer, std::min(size, piece_));
  if (!file_.is_open()) memory_.remove_prefix(count);
  stored_ended_ = count == 0;
  return count;
}

std::string_view ByteSource::next_stored() {
  if (stored_.empty()) return {buffers_.get(), read_stored(buffers_.get(), kBlock)};
  return std::exchange(stored_, {});
}

/// libarchive ignores gzip's checksum, and drops up to 64 KiB that it has decoded when a stream is cut short.
/// Most compressed logs and traces are gzip, so they go through zlib itself.
std::string_view ByteSource::next_from_zlib() {
  char* const output = buffers_.get() + kBlock;
  while (damage_.empty()) {
    stored_ = next_stored();
    if (gzip_->total_in == 0) {
      if (stored_.empty()) break;
      // Tapes and some copy tools pad a file with zeros.
      stored_.remove_prefix(std::min(stored_.find_first_not_of('\0'), stored_.size()));
    }
    gzip_->next_in = reinterpret_cast<const Bytef*>(stored_.data());
    gzip_->avail_in = static_cast<uInt>(stored_.size());
    gzip_->next_out = reinterpret_cast<Bytef*>(output);
    gzip_->avail_out = kBlock;
    const int status = inflate(gzip_.get(), Z_NO_FLUSH);
    stored_.remove_prefix(stored_.size() - gzip_->avail_in);
    if (status == Z_STREAM_END) {
      inflateReset(gzip_.get());
    } else if (status != Z_OK && status != Z_BUF_ERROR) {
      damage_ = damaged(gzip_->msg);
    }
    if (gzip_->avail_out < kBlock) return {output, kBlock - gzip_->avail_out};
    if (status == Z_BUF_ERROR && stored_ended_) damage_ = kCutShort;
  }
  return {};
}

/// `status` is that of the call to libarchive before this one.
std::string_view ByteSource::next_from_libarchive(int status) {
  const void* block = nullptr;
  std::size_t size = 0;
  la_int64_t offset = 0;
  if (status == ARCHIVE_OK) status = archive_read_data_block(archive_.get(), &block, &size, &offset);
  if (error_) std::rethrow_exception(error_);
  if (status == ARCHIVE_OK) return {static_cast<const char*>(block), size};
  ended_ = true;
  if (status != ARCHIVE_EOF) {
    damage_ = stored_ended_ ? kCutShort : damaged(archive_error_string(archive_.get()));
  } else if (archive_filter_bytes(archive_.get(), -1) < given_) {
    damage_ = damaged("other data follows it");
  }
  return {};
}

void ByteSource::open() {
  buffers_ = std::make_unique_for_overwrite<char[]>(2 * kBlock);
  std::size_t count = read_stored(buffers_.get(), kBlock);
  if (count == 1) count += read_stored(buffers_.get() + 1, kBlock - 1);
  stored_ = {buffers_.get(), count};
  if (stored_.starts_with("\x1F\x8B")) {
    constexpr int kGzipWrapper = 16;
    gzip_.reset(new z_stream{}, [](z_stream* stream) { inflateEnd(stream), delete stream; });
    if (inflateInit2(gzip_.get(), MAX_WBITS + kGzipWrapper) != Z_OK) throw std::bad_alloc();
  }

  const auto give = [](archive* /*reader*/, void* source, const void** block) -> la_ssize_t {
    ByteSource& self = *static_cast<ByteSource*>(source);
    try {
      const std::string_view bytes = self.gzip_ ? self.next_from_zlib() : self.next_stored();
      *block = bytes.data();
      self.given_ += std::ssize(bytes);
      return std::ssize(bytes);
    } catch (const RunError&) {
      self.error_ = std::current_exception();
      return 0;
    }
  };
  archive_.reset(new_raw_reader(name_), archive_read_free);
  archive_entry* entry = nullptr;
  const int status = archive_read_open(archive_.get(), this, nullptr, give, nullptr);
  decompressed_ =
      next_from_libarchive(status == ARCHIVE_OK ? archive_read_next_header(archive_.get(), &entry) : status);

  const bool is_foreign = std::ranges::any_of(
      kStillCompressed, [&](std::string_view mark) { return decompressed_.starts_with(mark); });
  // Plain text may have a name such as a.gz, but binary data there has lost its header.
  const bool lost_header = is_among(fs::path(name_).extension().string(), kCompressedEndings) && !gzip_ &&
                           archive_filter_count(archive_.get()) == 1 && is_binary(decompressed_);
  if (is_foreign || lost_header) {
    damage_ = is_foreign ? "the data is an archive, or in a format that is not read (unpack it first)"
                         : damaged("its header is missing");
    decompressed_ = {};
    ended_ = true;
  }
  if (decompressed_.empty() && !damage_.empty())
    throw InputError(name_ + ": cannot be decompressed: " + damage_);
}

std::size_t ByteSource::read(char* buffer, std::size_t size) {
  if (!archive_) open();
  while (decompressed_.empty() && !ended_) {
    // Plain bytes need no copying, once libarchive has handed back those that it looked at.
    const bool is_plain = !gzip_ && archive_filter_count(archive_.get()) == 1;
    if (is_plain && passed_ >= given_) return read_stored(buffer, size);
    decompressed_ = next_from_libarchive(ARCHIVE_OK);
  }
  const std::size_t count = decompressed_.copy(buffer, size);
  decompressed_.remove_prefix(count);
  passed_ += static_cast<std::int64_t>(count);
  return count;
}

std::string ByteSource::read_start(std::size_t count) {
  std::string bytes;
  for (std::size_t more = 1; more > 0 && bytes.size() < count;) {
    const std::size_t have = bytes.size();
    bytes.resize(have + std::min(kBlock, count - have));
    more = read(bytes.data() + have, bytes.size() - have);
    bytes.resize(have + more);
  }
  return bytes;
}

std::string ByteSource::read_all(std::size_t limit) {
  std::string bytes = read_start(limit);
  if (read_start(1).empty()) return bytes;
  throw InputError(name_ + ": holds more than the limit of " + format_bytes(static_cast<double>(limit)));
}

}  // namespace paceline
