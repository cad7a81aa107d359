#include "base/files.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/errors.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {

void Descriptor::close() {
  if (fd_ >= 0) ::close(std::exchange(fd_, -1));
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw RunError(with_errno("cannot make a pipe"));
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Descriptor open_to_read(const fs::path& path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.is_open()) throw InputError(with_errno("cannot read " + path.string()));
  struct stat status{};
  if (fstat(file.get(), &status) == 0 && S_ISDIR(status.st_mode)) {
    throw InputError(path.string() + " is a folder, not a file");
  }
  return file;
}

Descriptor open_to_write(const fs::path& path) {
  Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file.is_open()) throw RunError(with_errno("cannot write " + path.string()));
  return file;
}

std::size_t read_some(int fd, char* buffer, std::size_t size, const std::string& name) {
  const ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer, size));
  if (count < 0) throw RunError(with_errno("cannot read " + name));
  return static_cast<std::size_t>(count);
}

void write_all(int fd, std::string_view bytes, const std::string& name) {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd, &bytes[done], bytes.size() - done));
    if (count < 0) throw RunError(with_errno("cannot write " + name));
    done += static_cast<std::size_t>(count);
  }
}

std::string read_file(const fs::path& path, std::size_t limit) {
  const Descriptor file = open_to_read(path);
  const auto too_large = [&] {
    return InputError(path.string() + " is larger than the limit of " +
                      format_bytes(static_cast<double>(limit)));
  };
  struct stat status{};
  if (fstat(file.get(), &status) == 0 && static_cast<std::size_t>(status.st_size) > limit) throw too_large();
  std::string content;
  content.reserve(static_cast<std::size_t>(status.st_size));
  std::array<char, 65536> buffer;
  while (const std::size_t count = read_some(file.get(), buffer.data(), buffer.size(), path.string())) {
    if (content.size() + count > limit) throw too_large();
    content.append(buffer.data(), count);
  }
  return content;
}

std::string read_file_start(const fs::path& path, std::size_t count) {
  std::string start(count, '\0');
  start.resize(read_some(open_to_read(path).get(), start.data(), count, path));
  return start;
}

std::string read_file_end(const fs::path& path, std::size_t count) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const off_t size = lseek(file.get(), 0, SEEK_END);
  if (size <= 0) return {};
  std::string end(std::min(count, static_cast<std::size_t>(size)), '\0');
  end.resize(std::max<ssize_t>(pread(file.get(), end.data(), end.size(), size - std::ssize(end)), 0));
  return end;
}

std::string read_system_file(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string content;
  std::array<char, 8192> buffer;
  while (file.is_open()) {
    const ssize_t count = read(file.get(), buffer.data(), buffer.size());
    if (count <= 0) break;
    content.append(buffer.data(), static_cast<std::size_t>(count));
  }
  return content;
}

std::vector<fs::path> folder_entries(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error))
    entries.push_back(entry->path());
  std::ranges::sort(entries);
  return entries;
}

std::uintmax_t size_or_zero(const fs::path& file) {
  std::error_code absent;
  const std::uintmax_t size = fs::file_size(file, absent);
  return absent ? 0 : size;
}

void write_file_atomically(const fs::path& path, std::string_view content) {
  // A rename would replace /dev/stdout or a pipe with a plain file.
  std::error_code absent;
  if (fs::is_other(fs::status(path, absent)) || path == "/dev/stdout" || path == "/dev/stderr") {
    const Descriptor stream(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    if (!stream.is_open()) throw RunError(with_errno("cannot write " + path.string()));
    write_all(stream.get(), content, path.string());
    return;
  }
  // The containers of several nodes may share a folder and have the same process ids.
  std::uint32_t chance = 0;
  if (getrandom(&chance, sizeof chance, GRND_NONBLOCK) < 0) chance = static_cast<std::uint32_t>(getpid());
  const fs::path draft = path.string() + ".draft-" + std::to_string(chance);
  try {
    write_all(open_to_write(draft).get(), content, path.string());
    if (rename(draft.c_str(), path.c_str()) != 0) throw RunError(with_errno("cannot write " + path.string()));
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

ScratchFolder::ScratchFolder(const fs::path& prefix) {
  std::string pattern = prefix.string() + "XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw RunError(with_errno("cannot make " + pattern));
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void make_directories(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw RunError("cannot make the folder " + path.string() + ": " + error.message());
}

std::optional<int> rank_in_name(std::string_view file_name, std::string_view word) {
  constexpr std::size_t kMostDigits = 7;
  const std::string name = lowercase(file_name);
  for (auto at = name.find(word); at != std::string::npos; at = name.find(word, at + 1)) {
    std::string_view before = std::string_view(name).substr(0, at);
    if (before.ends_with('_') || before.ends_with('-')) before.remove_suffix(1);
    const bool is_glued = at > 0 && std::islower(static_cast<unsigned char>(name[at - 1])) != 0;
    before.remove_prefix(before.find_last_not_of("abcdefghijklmnopqrstuvwxyz") + 1);
    if (is_among(before, "node local machine")) continue;
    // A capital starts a new word, as in jobRank3.
    if (is_glued && file_name[at] == name[at] && !is_among(before, "global world trace")) continue;
    std::string_view digits = std::string_view(name).substr(at + word.size());
    digits.remove_prefix(std::min(digits.find_first_not_of("-_.= "), digits.size()));
    digits = digits.substr(0, digits.find_first_not_of("0123456789"));
    if (!digits.empty() && digits.size() <= kMostDigits) return std::stoi(std::string(digits));
  }
  return std::nullopt;
}

}  // namespace paceline
