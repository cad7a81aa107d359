#include "engine/run_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "base/errors.h"
#include "base/json.h"
#include "base/units.h"
#include "job/job.h"
#include "job/workload_report.h"
#include "stats/random.h"

namespace paceline::engine {
namespace {

constexpr std::string_view kAttemptPrefix = "attempt-";
constexpr const char* kArtifactList = "artifacts.json";

/// The classes that the workload gave its own files.
std::map<fs::path, Retention> declared_classes(const fs::path& folder) {
  std::map<fs::path, Retention> classes;
  if (!fs::exists(folder / kArtifactList)) return classes;
  const Value list = parse_json(read_file(folder / kArtifactList), folder / kArtifactList);
  for (const Field& item : Field(list, folder / kArtifactList).at("artifacts").items()) {
    classes[fs::path(item.at("path").text()).lexically_normal()] =
        static_cast<Retention>(1 + item.at("class").choice({"log", "summary", "heavy"}));
  }
  return classes;
}

/// The lowest level that keeps the file.
Retention class_of(const fs::path& path, const std::map<fs::path, Retention>& declared) {
  const std::string name = path.filename();
  const bool at_top = !path.has_parent_path();
  const bool is_record = name == kJobFile || name == kWorkloadReportFile ||
                         (name.starts_with("node-") && name.ends_with(".json"));
  if (at_top && is_record) return Retention::kNone;
  if (const auto found = declared.find(path); found != declared.end()) return found->second;
  if (at_top && (name.ends_with(".out") || name.ends_with(".err") || name.ends_with(".env") ||
                 name.starts_with("kernel.node-") || name == kHangFile)) {
    return Retention::kLog;
  }
  if (path.parent_path() == kTraceFolder && name.starts_with("stacks.node-")) return Retention::kLog;
  return name.find(".summary.") != std::string::npos || name == kArtifactList ? Retention::kSummary
                                                                              : Retention::kFull;
}

}  // namespace

std::string folder_name(const std::string& name) {
  constexpr std::size_t kLongest = 100;
  const auto unsafe = [](unsigned char c) {
    return std::isalnum(c) == 0 &&
           std::string_view("_-.+=,").find(static_cast<char>(c)) == std::string_view::npos;
  };
  std::string safe = name.substr(0, kLongest);
  std::ranges::replace_if(safe, unsafe, '_');
  if (safe.starts_with('.') || safe.starts_with('-')) safe[0] = '_';
  return safe == name ? safe : fmt::format("{}-{:012x}", safe, stats::mix(0, name) >> 16);
}

fs::path trial_folder(const std::string& case_name, int number) {
  return fs::path(kTrialsFolder) / folder_name(case_name) / std::to_string(number);
}

fs::path trial_folder(const RunState& state, std::size_t trial) {
  const Trial& planned = state.trials()[trial];
  return trial_folder(state.case_at(planned.case_index).name, planned.number);
}

fs::path new_folder(const fs::path& wanted) {
  make_directories(fs::absolute(wanted).parent_path());
  for (int copy = 1;; ++copy) {
    fs::path folder = wanted.string() + (copy == 1 ? "" : "-" + std::to_string(copy));
    std::error_code error;
    if (fs::create_directory(folder, error)) return folder;
    if (error) throw RunError("cannot make the folder " + folder.string() + ": " + error.message());
  }
}

fs::path new_run_folder(const std::string& experiment_name, const fs::path& parent) {
  return new_folder(parent / (folder_name(experiment_name) + format_utc(unix_seconds(), "-%Y%m%d-%H%M%S")));
}

void refuse_to_overwrite(const fs::path& folder) {
  if (fs::exists(folder) && !fs::is_directory(folder))
    throw InputError(folder.string() + " is a file, not a folder");
  for (const char* name : {kExperimentFile, kResultFile, kReportFile, kPageFile, kTrialsFolder}) {
    if (!fs::exists(folder / name)) continue;
    throw InputError("a run would overwrite " + (folder / name).string() + "; choose a new or empty folder");
  }
}

void set_aside_earlier_attempt(const fs::path& folder) {
  std::vector<fs::path> leftovers = folder_entries(folder);
  const std::size_t attempts = std::erase_if(
      leftovers, [](const fs::path& path) { return path.filename().string().starts_with(kAttemptPrefix); });
  if (leftovers.empty()) return;
  // The job goes first: without it, a resumed run does not try to judge what is still here.
  std::ranges::partition(leftovers, [](const fs::path& path) { return path.filename() == kJobFile; });
  const fs::path aside = folder / (std::string(kAttemptPrefix) + std::to_string(attempts + 1));
  make_directories(aside);
  for (const fs::path& path : leftovers) fs::rename(path, aside / path.filename());
}

void prune_trial(const fs::path& folder, Retention level) {
  if (level == Retention::kFull || !fs::exists(folder)) return;
  const auto declared = declared_classes(folder);
  std::vector<fs::path> unwanted;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_symlink() || !entry.is_regular_file()) continue;
    if (class_of(entry.path().lexically_relative(folder), declared) <= level) continue;
    unwanted.push_back(entry.path());
  }
  for (const fs::path& path : unwanted) fs::remove(path);
}

}  // namespace paceline::engine
