#include "doors/cloudai/command/install.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/errors.h"
#include "base/text.h"
#include "doors/cloudai/installables.h"

namespace paceline::cli {
namespace {

/// It is there while the thing is being made, so that one whose making was killed is not taken for whole.
fs::path unfinished_mark(const cloudai::Installable& item) { return item.path.string() + ".unfinished"; }

bool is_installed(const cloudai::Installable& item) {
  return !item.is_copy && fs::exists(item.path) && !fs::exists(unfinished_mark(item));
}

void remove(const cloudai::Installable& item) {
  // The Hugging Face client resumes its own downloads, and other projects may use them.
  if (item.is_shared_cache) return;
  fs::remove_all(item.path);
  fs::remove(unfinished_mark(item));
}

void install(const cloudai::Installable& item) {
  remove(item);
  make_directories(item.path.parent_path());
  write_file_atomically(unfinished_mark(item), "");
  const Descriptor no_input = open_to_read("/dev/null");
  try {
    for (const std::vector<std::string>& command : item.commands) {
      const ExitStatus status = wait_for(spawn({.arguments = command,
                                                .input = no_input.get(),
                                                .output = STDERR_FILENO,
                                                .dies_with_parent = true}));
      if (!status.ok()) throw RunError(command[0] + " " + status.describe());
    }
    if (!fs::exists(item.path))
      throw RunError(item.commands.back()[0] + " left nothing at " + item.path.string());
  } catch (const RunError& error) {
    remove(item);
    throw RunError("cannot install " + item.name + ": " + error.what());
  }
  fs::remove(unfinished_mark(item));
}

/// Two runs that start together must not take each other's work for a broken one.
Descriptor lock_folder(const fs::path& folder) {
  make_directories(folder);
  Descriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  flock(lock.get(), LOCK_EX);
  return lock;
}

}  // namespace

void install_missing(const cloudai::Plan& plan, const CloudaiLog& log) {
  const Descriptor lock = lock_folder(plan.system->install);
  for (const cloudai::Installable& item : cloudai::installables(plan)) {
    const std::string& program = item.commands[0][0];
    if (is_installed(item)) {
      log.write(CloudaiLog::Level::kDebug, "Already installed: " + item.name);
    } else if (item.is_shared_cache && !find_program(program, environment_variable("PATH").value_or(""))) {
      log.warn({"There is no " + program + " here, so the job must download " + item.name + " itself."});
    } else {
      log.info("Installing " + item.name);
      install(item);
    }
  }
}

void uninstall(const cloudai::Plan& plan, const CloudaiLog& log) {
  const Descriptor lock = lock_folder(plan.system->install);
  for (const cloudai::Installable& item : cloudai::installables(plan)) {
    if (!fs::exists(item.path)) continue;
    log.info((item.is_shared_cache ? "Keeping " : "Removing ") + item.name);
    remove(item);
  }
}

}  // namespace paceline::cli
