#include "inspect/memory.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/process_table.h"

namespace paceline::inspect {

std::optional<std::string> Memory::bytes(Address address, std::size_t size) {
  std::string content(size, '\0');
  if (size > 0 && !read(address, content.data(), size)) return std::nullopt;
  return content;
}

int ProcessMemory::connect() {
  // The kernel checks the right before the address.
  char byte = 0;
  if (file_.is_open() || read(0, &byte, 1) || errno == EFAULT) return 0;
  const int error = errno;
  file_ = Descriptor(open(process_path(pid_, "mem").c_str(), O_RDONLY | O_CLOEXEC));
  if (file_.is_open() && error != ESRCH) return 0;
  file_.close();
  return errno == ENOENT ? ESRCH : error;
}

bool ProcessMemory::read(Address address, void* into, std::size_t size) {
  const auto wanted = static_cast<ssize_t>(size);
  if (file_.is_open()) return pread(file_.get(), into, size, static_cast<off_t>(address)) == wanted;
  // Unlike /proc/PID/mem, this call refuses a device's memory, at which a stale pointer might point.
  const iovec here{into, size};
  const iovec there{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  return process_vm_readv(pid_, &here, 1, &there, 1, 0) == wanted;
}

bool CachedMemory::read(Address address, void* into, std::size_t size) {
  // A block divides a page, so it is readable whenever one of its bytes is.
  constexpr std::size_t kBlock = 2048;
  if (size > kBlock) return source_.read(address, into, size);
  for (std::size_t done = 0; done < size;) {
    const std::size_t offset = (address + done) % kBlock;
    const auto [block, is_new] = blocks_.try_emplace(address + done - offset);
    std::optional<std::string>& content = block->second;
    if (is_new) content = source_.bytes(block->first, kBlock);
    if (!content) return false;
    done += content->copy(static_cast<char*>(into) + done, size - done, offset);
  }
  return true;
}

std::string_view CopiedMemory::view(Address address, std::size_t size) const {
  const Address offset = address - start_;
  if (offset > content_.size() || size > content_.size() - offset) return {};
  return std::string_view(content_).substr(offset, size);
}

bool CopiedMemory::read(Address address, void* into, std::size_t size) {
  return view(address, size).copy(static_cast<char*>(into), size) == size;
}

}  // namespace paceline::inspect
