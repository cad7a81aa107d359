#include "agent/node/kernel_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/text.h"

namespace paceline::launch {

std::string kernel_log_name(int node) { return "kernel.node-" + std::to_string(node) + ".log"; }

bool concerns_gpus(std::string_view message) {
  constexpr std::array kWords = {"amdgpu", "nvrm", "nvswitch", "sdma", "xgmi", "vm_l2_", "aer:", "aer fatal"};
  const std::string folded = lowercase(message);
  return std::ranges::any_of(kWords,
                             [&](const char* word) { return folded.find(word) != std::string::npos; });
}

KernelLog::KernelLog() : device_(open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  if (device_.is_open() && lseek(device_.get(), 0, SEEK_END) < 0) device_.close();
}

std::string KernelLog::take_messages() {
  std::string messages;
  std::array<char, 8192> buffer;
  while (device_.is_open() && messages.size() < kMebibyte) {
    const ssize_t count = read(device_.get(), buffer.data(), buffer.size());
    // EPIPE says that older messages were overwritten; the next read goes on with the rest.
    if (count < 0 && errno == EPIPE) continue;
    if (count <= 0) break;
    // "PRIORITY,SEQUENCE,TIME,FLAGS;TEXT\n", then lines of properties.
    std::string_view record(buffer.data(), static_cast<std::size_t>(count));
    record.remove_prefix(record.find(';') + 1);
    record = record.substr(0, record.find('\n'));
    if (concerns_gpus(record)) messages.append(record).append("\n");
  }
  return messages;
}

}  // namespace paceline::launch
