#include "agent/node/watches.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>

#include "base/errors.h"
#include "base/text.h"

namespace paceline::agent {
namespace {

constexpr off_t kRoomForRecord = 65536;
/// File systems refuse writes a little before their count of free blocks reaches zero.
constexpr fsblkcnt_t kAsGoodAsFull = 65536;

}  // namespace

DiskWatch::DiskWatch(fs::path folder) : folder_(std::move(folder)) {
  std::string name = folder_ / ".room-XXXXXX";
  room_ = Descriptor(mkostemp(name.data(), O_CLOEXEC));
  const int error = room_.is_open() ? posix_fallocate(room_.get(), 0, kRoomForRecord) : errno;
  if (room_.is_open()) unlink(name.c_str());
  if (error == ENOSPC || error == EDQUOT) fault_ = with_errno("cannot write in " + folder_.string(), error);
}

void DiskWatch::look() {
  struct statvfs disk{};
  if (!fault_.empty() || statvfs(folder_.c_str(), &disk) != 0) return;
  const fsblkcnt_t free_blocks = geteuid() == 0 ? disk.f_bfree : disk.f_bavail;
  // A total of zero means that the file system does not count.
  if ((disk.f_blocks > 0 && free_blocks * disk.f_frsize < kAsGoodAsFull) ||
      (disk.f_files > 0 && disk.f_ffree == 0)) {
    fault_ = with_errno("cannot write in " + folder_.string(), ENOSPC);
  }
}

void DiskWatch::finish() {
  look();
  room_.close();
}

double IdleWatcher::period() const { return std::clamp(settings_.window / 4, 0.05, 5.0); }

void IdleWatcher::look(double now, const Activity& activity) {
  constexpr std::int64_t kIdlePercent = 5;
  if (activity.output_bytes != last_.output_bytes) last_output_ = now;
  if (activity.transferred_bytes != last_.transferred_bytes) last_transfer_ = now;
  last_ = activity;
  next_look_ = now + period();

  const int signs = static_cast<int>(now - last_output_ >= settings_.window) +
                    static_cast<int>(now - last_transfer_ >= settings_.window) +
                    static_cast<int>(activity.busiest_gpu_percent.value_or(100) < kIdlePercent);
  if (now >= settings_.grace && signs >= 2) went_idle_ = true;
}

std::string kernel_log_name(int node) { return "kernel.node-" + std::to_string(node) + ".log"; }

bool concerns_gpus(std::string_view message) {
  return contains_any(lowercase(message),
                      {"amdgpu", "nvrm", "nvswitch", "sdma", "xgmi", "vm_l2_", "aer:", "aer fatal"});
}

KernelLog::KernelLog(const fs::path& device)
    : device_(open(device.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  if (device_.is_open() && lseek(device_.get(), 0, SEEK_END) >= 0) return;
  gap_ = with_errno("cannot read " + device.string());
  device_.close();
}

void KernelLog::save(const fs::path& folder, int node) {
  std::string messages;
  std::array<char, 8192> buffer;
  while (device_.is_open() && messages.size() < kMebibyte) {
    const ssize_t count = read(device_.get(), buffer.data(), buffer.size());
    // EPIPE says that older messages were overwritten; the next read goes on with the rest.
    if (count < 0 && errno == EPIPE) {
      gap_ = "a part was overwritten";
      continue;
    }
    if (count <= 0) break;
    // "PRIORITY,SEQUENCE,TIME,FLAGS;TEXT\n", then lines of properties, which begin with a space.
    for (const std::string_view line : split({buffer.data(), static_cast<std::size_t>(count)}, '\n')) {
      const std::string_view text = line.substr(line.find(';') + 1);
      if (!line.starts_with(' ') && concerns_gpus(text)) messages.append(text).append("\n");
    }
  }
  if (messages.size() >= kMebibyte) gap_ = "only its first mebibyte was kept";
  if (!messages.empty()) write_file_atomically(folder / kernel_log_name(node), messages);
}

}  // namespace paceline::agent
