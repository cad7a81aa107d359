#include <algorithm>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "doors/madengine/job/parts.h"

namespace paceline::madengine {
namespace {

/// The files are a part of the stored experiment, which may be 8 MiB.
constexpr std::size_t kMostBytes = 4 * kMebibyte;

std::set<fs::path> files_below(const std::set<fs::path>& paths) {
  std::set<fs::path> files;
  for (const fs::path& path : paths) {
    if (!fs::is_directory(path)) {
      if (fs::exists(path)) files.insert(path.lexically_normal());
      continue;
    }
    for (fs::recursive_directory_iterator entry(path, fs::directory_options::follow_directory_symlink), end;
         entry != end; ++entry) {
      const std::string name = entry->path().filename();
      if (is_among(name, ".git __pycache__ paceline-runs credential.json")) {
        entry.disable_recursion_pending();
      } else if (entry->is_regular_file()) {
        files.insert(entry->path().lexically_normal());
      }
    }
  }
  return files;
}

}  // namespace

void ship_files(const std::set<fs::path>& paths, ModelJob& model, Warnings& warnings) {
  std::map<std::string, std::string>& files = model.job().files;
  std::string script;
  std::vector<std::string> left_out;
  std::size_t bytes = 0;
  for (const fs::path& path : files_below(paths)) {
    const bool is_huge = fs::file_size(path) > kMostBytes;
    std::string content = is_huge ? "" : read_file(path);
    if (is_huge || content.find('\0') != std::string::npos || valid_utf8(content) != content) {
      left_out.push_back(path);
      continue;
    }
    bytes += content.size();
    if (bytes > kMostBytes) {
      throw ModelError("its scripts are more than the " + format_bytes(kMostBytes) +
                       " that can be sent to a pod; put the rest in the image");
    }
    const bool is_program = (fs::status(path).permissions() & fs::perms::owner_exec) != fs::perms::none;
    const std::string name = "mad-file-" + std::to_string(files.size());
    files[name] = std::move(content);
    script += shell_command({"put", name, path, is_program ? "755" : "644"}) + "\n";
  }
  files["mad-shipped.sh"] = script;
  if (!left_out.empty())
    warnings.push_back("a pod gets only text files of up to 4 MiB, so not " +
                       shortened(join(left_out, ", "), 300));
}

}  // namespace paceline::madengine
