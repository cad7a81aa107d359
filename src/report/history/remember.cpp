#include "report/history/remember.h"

#include <fmt/core.h>

#include <future>
#include <thread>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "report/history/database.h"

namespace paceline::report {
namespace {

constexpr double kPatience = 2.5;
constexpr std::chrono::seconds kLongestWait{3};

/// A home on a file server that is down never answers, so the writer is a thread that can be left behind.
/// SQLite undoes a write that was cut short.
void store_in_time(const fs::path& file, RunRecord run) {
  std::packaged_task<void()> task(
      [file, runs = std::vector{std::move(run)}] { store_runs(file, runs, kPatience); });
  std::future<void> stored = task.get_future();
  std::thread writer(std::move(task));
  if (stored.wait_for(kLongestWait) == std::future_status::timeout) {
    writer.detach();
    throw RunError(file.string() + " does not answer");
  }
  writer.join();
  stored.get();
}

}  // namespace

void remember_run(const engine::Journal& journal, const engine::Result& result) {
  try {
    if (const std::optional<fs::path> file = history_file())
      store_in_time(*file, make_record(journal.identity(), journal.state(), result, journal.folder()));
  } catch (const std::exception& error) {
    const std::string warning = fmt::format(
        "Warning: this run is not in the history ({}). Add it later with: paceline history add {}\n",
        printable(error.what()), printable(shell_quote(journal.folder().string())));
    std::fputs(warning.c_str(), stderr);
  }
}

}  // namespace paceline::report
