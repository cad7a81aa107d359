#include "launch/backends/outer/launch_key.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <optional>
#include <vector>

#include "base/errors.h"
#include "base/process.h"
#include "base/text.h"
#include "launch/backends/outer/sealed_stream.h"

namespace paceline::launch {
namespace {

const std::optional<std::string>& given_launch_key() {
  static const std::optional<std::string> given = [] {
    auto value = environment_variable(kLaunchKeyVariable);
    unsetenv(kLaunchKeyVariable);
    return value;
  }();
  return given;
}

/// The home comes first, since hosts often share it. The temporary folder serves the ranks of one host.
std::vector<fs::path> key_folders() {
  std::vector<fs::path> folders;
  if (const auto config = environment_variable("XDG_CONFIG_HOME")) {
    folders.push_back(fs::path(*config) / "paceline");
  } else if (const auto home = environment_variable("HOME")) {
    folders.push_back(fs::path(*home) / ".config/paceline");
  }
  folders.push_back(fs::path(environment_variable("TMPDIR").value_or("/tmp")) /
                    ("paceline-key-" + std::to_string(geteuid())));
  return folders;
}

bool make_own_folder(const fs::path& folder) {
  std::error_code failure;
  fs::create_directories(folder.parent_path(), failure);
  mkdir(folder.c_str(), 0700);
  struct stat status{};
  return stat(folder.c_str(), &status) == 0 && status.st_uid == geteuid();
}

/// A link never replaces a file, even on NFS, so ranks that race all get the winner's key, and get it whole.
/// Making the draft also ends an NFS client's belief that the key is absent.
void offer_new_key(const fs::path& path) {
  std::string draft = path.string() + ".XXXXXX";
  const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file.is_open()) return;
  const std::string line = random_secret() + "\n";
  std::error_code lost_the_race;
  if (write(file.get(), line.data(), line.size()) == std::ssize(line) && fsync(file.get()) == 0)
    fs::create_hard_link(draft, path, lost_the_race);
  unlink(draft.c_str());
}

std::optional<std::string> read_key_file(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status{};
  if (fstat(file.get(), &status) != 0) return std::nullopt;
  if (status.st_uid != geteuid() || (status.st_mode & 077) != 0) {
    throw InputError(fmt::format("other users may know the ranks' key in {}; delete that file, or set {}",
                                 path.string(), kLaunchKeyVariable));
  }
  std::array<char, 4096> text{};
  return std::string(text.data(), read_some(file.get(), text.data(), text.size(), path));
}

LaunchKey checked_key(std::string_view text, std::string source) {
  constexpr std::size_t kShortest = 32;
  if (trim(text).size() < kShortest) {
    throw InputError(
        fmt::format("the ranks' key in {} needs at least {} characters; `openssl rand -hex 32` makes one",
                    source, kShortest));
  }
  return {std::string(trim(text)), std::move(source)};
}

}  // namespace

void withhold_launch_key() { given_launch_key(); }

LaunchKey find_launch_key() {
  if (const auto& given = given_launch_key()) return checked_key(*given, kLaunchKeyVariable);
  for (const fs::path& folder : key_folders()) {
    if (!make_own_folder(folder)) continue;
    const fs::path path = folder / "launch-key";
    if (access(path.c_str(), F_OK) != 0) offer_new_key(path);
    if (const auto text = read_key_file(path)) return checked_key(*text, path);
  }
  throw RunError(fmt::format("there is no folder of yours for the ranks' key; give each rank the same {}",
                             kLaunchKeyVariable));
}

}  // namespace paceline::launch
