#include "launch/agent/channel.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "base/json.h"
#include "base/unicode.h"

namespace paceline::launch {
namespace {

constexpr const char* kStream = "the stream between Paceline and a node";

/// Returns how many bytes `from` had.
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

void serve_job(const Field& message, int input, int output) {
  Job job = read_job(message.at("job"));
  for (const Field& secret : message.at("secrets").entries()) job.secrets[secret.key()] = secret.text();
  const ScratchFolder folder(fs::temp_directory_path() / "paceline-trial-");
  Placement placement{.folder = folder.path(),
                      .node = message.at("node").small_integer(),
                      .master_address = message.at("master_address").text(),
                      .inherits_ranks = message.at("inherits_ranks").boolean()};
  if (const auto port = message.find("master_port")) placement.master_port = port->small_integer();
  const NodeRecord record = run_job(job, placement, input);
  send_folder(folder.path(), output);
  write_all(output,
            to_json(Value::map({{"done", true}, {"ok", record.error.empty() && !record.stopped}})) + "\n",
            kStream);
}

}  // namespace

std::optional<std::string> read_line(int fd) {
  constexpr std::size_t kLongest = 64 * kMebibyte;
  std::string line;
  for (char c = 0; TEMP_FAILURE_RETRY(read(fd, &c, 1)) == 1 && line.size() < kLongest; line += c) {
    if (c == '\n') return line;
  }
  return std::nullopt;
}

std::string job_message(const Job& job, const Placement& placement) {
  Value secrets = Value::map();
  for (const auto& [name, value] : job.secrets) secrets.set(name, value);
  return to_json(Value::map({{"job", to_value(job)},
                             {"secrets", secrets},
                             {"node", placement.node},
                             {"master_address", placement.master_address},
                             {"master_port", placement.master_port},
                             {"inherits_ranks", placement.inherits_ranks}})) +
         "\n";
}

void serve(int input, int output) {
  while (const auto line = read_line(input)) {
    // Anything else is a stop request that crossed with the end of its job.
    if (!line->starts_with('{')) continue;
    const Value message = parse_json(*line, kStream);
    serve_job(Field(message, kStream), input, output);
  }
}

void send_folder(const fs::path& folder, int output) {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_symlink() || !entry.is_regular_file()) continue;
    const Descriptor file(open(entry.path().c_str(), O_RDONLY | O_CLOEXEC));
    struct stat status{};
    if (fstat(file.get(), &status) != 0) continue;
    const Value header = Value::map({{"file", entry.path().lexically_relative(folder).string()},
                                     {"size", status.st_size},
                                     {"private", (status.st_mode & S_IRGRP) == 0}});
    write_all(output, to_json(header) + "\n", kStream);
    if (copy_bytes(file.get(), output, status.st_size) != status.st_size) {
      throw RunError(entry.path().string() + " shrank while it was sent");
    }
  }
}

bool receive_file(const Value& header, int input, const fs::path& folder) {
  const fs::path name = fs::path(header["file"].text()).lexically_normal();
  if (name.empty() || name.is_absolute() || *name.begin() == "..") {
    throw RunError("a node sent a file outside its trial's folder: " + printable(name.string()));
  }
  make_directories((folder / name).parent_path());
  const Descriptor file = open_to_write(folder / name);
  if (header["private"].boolean()) fchmod(file.get(), S_IRUSR | S_IWUSR);
  return copy_bytes(input, file.get(), header["size"].integer()) == header["size"].integer();
}

}  // namespace paceline::launch
