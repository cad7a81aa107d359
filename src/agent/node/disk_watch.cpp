#include "agent/node/disk_watch.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdlib>

#include "base/errors.h"

namespace paceline::launch {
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

}  // namespace paceline::launch
