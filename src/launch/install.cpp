#include "launch/install.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/errors.h"
#include "base/process.h"

namespace paceline::launch {
namespace {

fs::path unfinished_mark(const fs::path& path) { return path.string() + ".unfinished"; }

}  // namespace

Descriptor lock_install_folder(const fs::path& folder) {
  make_directories(folder);
  // NFS locks across hosts only a file that is open for writing. Whoever cannot make it cannot install
  // either.
  const fs::path path = folder / ".paceline-lock";
  Descriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (lock.is_open()) {
    // Other users may share the folder.
    fchmod(lock.get(), 0666);
  } else {
    lock = Descriptor(open(path.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
  }
  flock(lock.get(), LOCK_EX);
  return lock;
}

bool is_installed(const fs::path& path) { return fs::exists(path) && !fs::exists(unfinished_mark(path)); }

void install(const fs::path& path, const std::vector<std::vector<std::string>>& commands, bool can_resume) {
  if (!can_resume) uninstall(path);
  make_directories(path.parent_path());
  write_file_atomically(unfinished_mark(path), "");
  const Descriptor no_input = open_to_read("/dev/null");
  try {
    for (const std::vector<std::string>& command : commands) {
      const ExitStatus status = wait_for(spawn({.arguments = command,
                                                .input = no_input.get(),
                                                .output = STDERR_FILENO,
                                                .dies_with_parent = true}));
      if (!status.ok()) throw RunError(command[0] + " " + status.describe());
    }
    if (!fs::exists(path)) throw RunError(commands.back()[0] + " left nothing at " + path.string());
  } catch (const RunError&) {
    if (!can_resume) uninstall(path);
    throw;
  }
  fs::remove(unfinished_mark(path));
}

void uninstall(const fs::path& path) {
  fs::remove_all(path);
  fs::remove(unfinished_mark(path));
}

}  // namespace paceline::launch
