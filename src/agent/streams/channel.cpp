#include "agent/streams/channel.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "agent/processes.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/unicode.h"
#include "job/fields.h"
#include "trace/live/live.h"

namespace paceline::agent {
namespace {

constexpr const char* kStream = "the stream between Paceline and a node";

/// Copies from one descriptor to another, and returns how many of the bytes `from` had.
std::int64_t copy_bytes(int from, int to, std::int64_t size) {
  std::array<char, 65536> buffer;
  std::int64_t copied = 0;
  while (copied < size) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(read(from, buffer.data(), std::min<std::size_t>(buffer.size(), size - copied)));
    if (count <= 0) break;
    write_all(to, {buffer.data(), static_cast<std::size_t>(count)}, "a trial's file");
    copied += count;
  }
  return copied;
}

void send_file(const fs::path& path, const fs::path& name, int output) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (fstat(file.get(), &status) != 0) return;
  send_message(output, Value::map({{"file", name.string()},
                                   {"size", status.st_size},
                                   {"private", (status.st_mode & S_IRGRP) == 0},
                                   {"executable", (status.st_mode & S_IXUSR) != 0}}));
  if (copy_bytes(file.get(), output, status.st_size) != status.st_size)
    throw RunError(path.string() + " shrank while it was sent");
}

}  // namespace

std::pair<Descriptor, Descriptor> make_socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw RunError(with_errno("cannot make a socket"));
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

std::optional<std::string> read_line(int fd) {
  constexpr std::size_t kLongest = 64 * kMebibyte;
  std::string line;
  for (char c = 0; TEMP_FAILURE_RETRY(read(fd, &c, 1)) == 1 && line.size() < kLongest; line += c) {
    if (c == '\n') return line;
  }
  return std::nullopt;
}

std::optional<std::string> read_bytes(int fd, std::int64_t size) {
  constexpr std::int64_t kMostBytes = 256 * kMebibyte;
  if (size < 0 || size > kMostBytes) return std::nullopt;
  std::string bytes(size, '\0');
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd, &bytes[done], bytes.size() - done));
    if (count <= 0) return std::nullopt;
    done += count;
  }
  return bytes;
}

void send_message(int output, const Value& message) { write_all(output, to_json(message) + "\n", kStream); }

Value to_value(const Assignment& assignment) {
  const Placement& placement = assignment.placement;
  return Value::map({{"job", to_value(assignment.job)},
                     {"secrets", map_value(assignment.job.secrets)},
                     {"variables", map_value(assignment.variables)},
                     {"node", placement.node},
                     {"master_address", placement.master_address},
                     {"hosts", placement.hosts},
                     {"inherits_ranks", placement.inherits_ranks},
                     {"directory_is_optional", assignment.directory_is_optional},
                     {"abandoned", assignment.abandoned}});
}

Assignment take_assignment(const std::string& line, const fs::path& folder) {
  const Value document = parse_json(line, kStream);
  const Field message(document, kStream);
  Assignment taken{read_job(message.at("job")),
                   {.folder = folder,
                    .node = message.at("node").small_integer(),
                    .master_address = message.at("master_address").text(),
                    .inherits_ranks = message.at("inherits_ranks").boolean()}};
  taken.placement.hosts = message.at("hosts").texts();
  for (const Field& secret : message.at("secrets").entries()) taken.job.secrets[secret.key()] = secret.text();
  for (const Field& variable : message.at("variables").entries())
    setenv(variable.key().c_str(), variable.text().c_str(), 1);
  std::error_code absent;
  if (message.at("directory_is_optional").boolean() && !fs::is_directory(taken.job.directory, absent))
    taken.job.directory.clear();
  for (const std::string& id : message.at("abandoned").texts()) kill_strays(id);
  return taken;
}

void send_folder(const fs::path& folder, int output, const Value& last) {
  for (const fs::path& path : trace::files_in(folder)) {
    const fs::path name = path.lexically_relative(folder);
    // A link that leads out of the folder may lead to a whole data set.
    const bool stays_inside = *fs::relative(path, folder).begin() != "..";
    if (stays_inside) send_file(path, name, output);
  }
  send_message(output, last);
}

bool receive_file(const Value& header, int input, const fs::path& folder) {
  const fs::path name = fs::path(header["file"].text()).lexically_normal();
  if (name.empty() || name.is_absolute() || *name.begin() == "..") {
    throw RunError("a node sent a file outside its trial's folder: " + printable(name.string()));
  }
  make_directories((folder / name).parent_path());
  const Descriptor file = open_to_write(folder / name);
  const mode_t execute = header["executable"].boolean() ? 0111 : 0;
  if (header["private"].boolean()) {
    fchmod(file.get(), (0600 | execute) & S_IRWXU);
  } else if (execute != 0) {
    fchmod(file.get(), 0644 | execute);
  }
  return copy_bytes(input, file.get(), header["size"].integer()) == header["size"].integer();
}

}  // namespace paceline::agent
