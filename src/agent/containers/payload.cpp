#include "agent/containers/payload.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/errors.h"
#include "base/process.h"
#include "base/text.h"

namespace paceline::agent {
namespace {

constexpr const char* kRecorder = "libpaceline-recorder.so";
constexpr std::array kPrograms = {"paceline-race", "paceline-telemetry"};
constexpr const char* kLoader = "lib/ld.so";
constexpr double kListingSeconds = 60;

/// Vendors' libraries may need these parts of glibc, which work only with the libc that they came with.
constexpr std::array kPartsOfLibc = {"libc.so.6",  "libm.so.6",      "libdl.so.2",  "libpthread.so.0",
                                     "librt.so.1", "libresolv.so.2", "libutil.so.1"};

/// Contents maps each file of the payload to the file that it copies.
using Contents = std::map<std::string, fs::path>;

fs::path own_folder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

/// Has the loader resolve every symbol and list the libraries, without running the program.
Captured list_libraries(SpawnRequest request) {
  request.environment.insert(
      {{"LD_TRACE_LOADED_OBJECTS", "1"}, {"LD_BIND_NOW", "1"}, {"LD_WARN", "1"}, {"LD_PRELOAD", ""}});
  return run_captured(std::move(request), kListingSeconds);
}

void add_libraries(const fs::path& program, Contents& contents) {
  const Captured listing = list_libraries({.arguments = {program}});
  if (!listing.status.ok() || listing.out.find("=> not found") != std::string::npos)
    throw RunError("cannot find the libraries of " + program.string() + ":\n" + listing.out + listing.err);
  // "NAME => PATH (ADDRESS)", or "PATH (ADDRESS)" for the loader.
  for (std::string_view line : split(listing.out, '\n')) {
    line = trim(line.substr(0, line.rfind(" (0x")));
    const auto arrow = line.find(" => ");
    if (arrow != std::string_view::npos) {
      const std::string name = fs::path(line.substr(0, arrow)).filename();
      contents["lib/" + name] = line.substr(arrow + 4);
    } else if (line.starts_with('/')) {
      contents[kLoader] = line;
    }
  }
}

Contents list_contents() {
  Contents contents = {{kAgentProgram, installed_file(kAgentProgram)},
                       {kRecorder, installed_file(kRecorder)}};
  for (const char* name : kPrograms) {
    contents[std::string("programs/") + name] = installed_file(name);
    add_libraries(installed_file(name), contents);
  }
  const fs::path system = contents["lib/libc.so.6"].parent_path();
  for (const char* name : kPartsOfLibc) {
    if (fs::exists(system / name)) contents.emplace(std::string("lib/") + name, system / name);
  }
  return contents;
}

std::string digest_of(const Contents& contents) {
  const std::hash<std::string> hash;
  std::string summary;
  for (const auto& [name, source] : contents) summary += name + std::to_string(hash(read_file(source)));
  return std::to_string(hash(summary));
}

/// In a folder that others can write to, somebody else could lay a payload ready.
bool is_ours_to_write(const fs::path& folder) {
  std::error_code failure;
  fs::create_directories(folder, failure);
  struct stat status{};
  return lstat(folder.c_str(), &status) == 0 && status.st_uid == geteuid() &&
         access(folder.c_str(), W_OK) == 0;
}

fs::path cache_folder() {
  const auto cache = environment_variable("XDG_CACHE_HOME");
  const auto home = environment_variable("HOME");
  if (cache || home) {
    fs::path usual = fs::absolute(cache ? fs::path(*cache) : fs::path(*home) / ".cache") / "paceline";
    if (is_ours_to_write(usual)) return usual;
  }
  fs::path temporary = fs::temp_directory_path() / ("paceline-cache-" + std::to_string(geteuid()));
  if (is_ours_to_write(temporary)) return temporary;
  throw RunError("there is nowhere to keep Paceline's payload; set XDG_CACHE_HOME to a folder of yours");
}

void assemble(const Contents& contents, const fs::path& payload) {
  constexpr auto kForAll = static_cast<fs::perms>(0755);
  const ScratchFolder draft(payload.parent_path() / "draft-");
  for (const auto& [name, source] : contents) {
    make_directories((draft.path() / name).parent_path());
    fs::copy_file(source, draft.path() / name);
  }
  for (const char* name : kPrograms) link_or_copy(draft.path() / kAgentProgram, draft.path() / name);
  fs::permissions(draft.path(), kForAll);
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(draft.path()))
    fs::permissions(entry, kForAll);
  // Another process may have been quicker.
  if (rename(draft.path().c_str(), payload.c_str()) != 0 && !fs::exists(payload / kLoader))
    throw RunError(with_errno("cannot make " + payload.string()));
}

fs::path find_or_make_payload() {
  if (fs::exists(own_folder() / kLoader)) return own_folder();
  try {
    const Contents contents = list_contents();
    fs::path payload = cache_folder() / ("kit-" + digest_of(contents));
    const auto is_there = [&](const auto& entry) { return fs::exists(payload / entry.first); };
    if (std::ranges::all_of(contents, is_there)) return payload;
    // A cleaner of old files may have deleted a part of the payload.
    if (fs::exists(payload) && !std::ranges::all_of(contents, is_there)) fs::remove_all(payload);
    assemble(contents, payload);
    return payload;
  } catch (const fs::filesystem_error& error) {
    throw RunError(std::string("cannot make Paceline's payload: ") + error.what());
  }
}

bool would_load(const SpawnRequest& request) {
  try {
    const Captured listing = list_libraries(request);
    const auto says = [&](const char* words) {
      return (listing.out + listing.err).find(words) != std::string::npos;
    };
    return listing.status.ok() && says("libc.so.6 =>") && !says("not found") && !says("undefined symbol");
  } catch (const RunError&) {
    return false;
  }
}

}  // namespace

fs::path payload_folder() {
  static const fs::path payload = find_or_make_payload();
  return payload;
}

void link_or_copy(const fs::path& file, const fs::path& twin) {
  std::error_code no_links;
  fs::create_hard_link(file, twin, no_links);
  if (no_links) fs::copy_file(file, twin);
}

fs::path local_helper(const std::string& name) {
  const fs::path installed = installed_file(name);
  return installed.string().find_first_of(" :") == std::string::npos ? installed : payload_folder() / name;
}

bool is_payload_program(const std::string& name) { return std::ranges::count(kPrograms, name) > 0; }

void start_payload_program(const std::string& name, const std::vector<std::string>& arguments) {
  const std::string program = own_folder() / "programs" / name;
  SpawnRequest request{.arguments = {program}};
  if (!would_load(request)) {
    const auto usual = environment_variable("LD_LIBRARY_PATH");
    const std::string folders = (own_folder() / "lib").string() + (usual ? ":" + *usual : "");
    request.arguments = {own_folder() / kLoader, "--library-path", folders, program};
  }
  request.arguments.insert(request.arguments.end(), arguments.begin(), arguments.end());
  std::vector<char*> words(request.arguments.size() + 1);
  std::ranges::transform(request.arguments, words.begin(), [](std::string& word) { return word.data(); });
  execv(words[0], words.data());
  throw RunError(with_errno("cannot start " + request.arguments[0]));
}

}  // namespace paceline::agent
