#include <algorithm>
#include <array>

#include "base/errors.h"
#include "base/unicode.h"
#include "cli/options.h"
#include "doors/aorta/command/aorta.h"
#include "doors/cloudai/command/cloudai.h"
#include "doors/madengine/command/madengine.h"
#include "driver/driver.h"
#include "report/junit.h"

namespace paceline::cli {
namespace {

/// A Resumer finishes the runs of one door, and writes that door's files.
struct Resumer {
  std::string_view door;
  /// Recognises the door's runs among those of release 0.1.0, which recorded no door.
  bool (*started_run)(const fs::path& folder, const engine::StoredRun& run);
  int (*resume_run)(const fs::path& folder, const driver::Options& options);
};

int resume_native_run(const fs::path& folder, const driver::Options& options) {
  return driver::Run::reopen(folder).finish(options).exit_status();
}

constexpr std::array kResumers = {
    Resumer{"aorta", aorta::started_run, aorta::resume_run},
    Resumer{"cloudai", cloudai::started_run, cloudai::resume_run},
    Resumer{"madengine", madengine::started_run, madengine::resume_run},
    Resumer{"paceline", [](const fs::path&, const engine::StoredRun&) { return true; }, resume_native_run},
};

const Resumer& resumer_for(const fs::path& folder) {
  const engine::StoredRun run = engine::read_run(folder);
  const std::string& door = run.identity.door.name;
  const auto* const found = std::ranges::find_if(kResumers, [&](const Resumer& each) {
    return door.empty() ? each.started_run(folder, run) : each.door == door;
  });
  if (found != kResumers.end()) return *found;
  throw InputError(folder.string() + " was started by `" + printable(door) +
                   "`, which this Paceline does not have");
}

int resume(const Arguments& arguments) {
  const auto outer = driver::OuterRanks::find(false);
  if (outer.is_follower()) return driver::OuterRanks::follow();
  const fs::path folder = *arguments.value("DIR");
  const std::optional<fs::path> junit = junit_file(arguments);
  const fs::path here = fs::current_path();
  const Resumer& resumer = resumer_for(folder);
  const int status =
      resumer.resume_run(folder, {.live_output = arguments.has("--live-output"), .ranks = outer.lead()});
  if (!junit) return status;
  // A door may have moved to the directory in which its run began.
  fs::current_path(here);
  const engine::StoredRun run = engine::read_run(folder);
  report::write_junit(report::test_suite(engine::make_result(run.state, folder), run.state), *junit);
  return status;
}

}  // namespace

Command resume_command() {
  return {.name = "resume",
          .summary = "Finish a run that was interrupted, and rebuild its reports",
          .options = {{"DIR", "", "The run's folder", true}, live_output_option(), junit_option()},
          .run = resume};
}

}  // namespace paceline::cli
