#include "agent/streams/output_feed.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>

#include "agent/streams/channel.h"
#include "base/errors.h"
#include "base/units.h"

namespace paceline::agent {
namespace {

/// A socket that reports room takes this much without blocking, so a dead connection holds up nobody.
constexpr std::size_t kFeedPieceBytes = 32768;

}  // namespace

bool OutputFeed::send_piece(const fs::path& file, Source& source, int output) {
  const Descriptor from(open(file.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  std::array<char, kFeedPieceBytes> buffer;
  const ssize_t count = pread(from.get(), buffer.data(), buffer.size(), source.read);
  if (count <= 0) return false;
  source.read += count;
  const std::string shown = source.filter.pass({buffer.data(), static_cast<std::size_t>(count)});
  send_message(
      output,
      Value::map({{"output", file.filename().string()}, {"at", source.sent}, {"size", shown.size()}}));
  write_all(output, shown, "the stream to Paceline");
  source.sent += std::ssize(shown);
  return true;
}

void OutputFeed::send(int output) {
  constexpr int kRoomMilliseconds = 100;
  if (monotonic_seconds() < next_time_) return;
  next_time_ = monotonic_seconds() + kPauseSeconds;
  for (const fs::path& file : folder_entries(folder_)) {
    if (is_output_name(file.filename().string()) && !sources_.contains(file))
      sources_.emplace(file, Source{SecretFilter(secrets_)});
  }
  // The files take turns, so that a rank that prints without end does not crowd out the others.
  for (bool has_more = true; has_more && monotonic_seconds() < next_time_;) {
    has_more = false;
    for (auto& [file, source] : sources_) {
      pollfd room{output, POLLOUT, 0};
      if (poll(&room, 1, kRoomMilliseconds) <= 0) return;
      has_more |= send_piece(file, source, output);
    }
  }
}

bool is_output_name(std::string_view name) {
  return (name.ends_with(".out") || name.ends_with(".err")) &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos;
}

void write_output_at(const fs::path& file, std::int64_t offset, std::string_view bytes) {
  make_directories(file.parent_path());
  const Descriptor to(open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (!to.is_open() || lseek(to.get(), offset, SEEK_SET) < 0)
    throw RunError(with_errno("cannot write " + file.string()));
  write_all(to.get(), bytes, file);
}

bool receive_output(const Value& header, int input, const fs::path& folder) {
  const std::string name = header["output"].text();
  if (!is_output_name(name)) return false;
  const auto bytes = read_bytes(input, header["size"].integer());
  if (bytes) write_output_at(folder / name, header["at"].integer(), *bytes);
  return bytes.has_value();
}

}  // namespace paceline::agent
