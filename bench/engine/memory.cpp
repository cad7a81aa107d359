// Paceline's memory on long runs and huge output, and how its time grows with a job ten times the size.

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <functional>

#include "base/errors.h"
#include "base/text.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

constexpr double kMostMegabytes = 200;
/// For ten times the job; linear is 10 and quadratic 100.
constexpr double kMostGrowth = 15;

struct Cost {
  double megabytes = 0;
  double cpu_seconds = 0;
};

/// The peak is that of the largest process, and the time is of all together.
Cost cost_of(const std::vector<std::string>& arguments, const fs::path& folder) {
  const Descriptor log = open_to_write(folder / "log");
  const pid_t child = spawn({.arguments = arguments,
                             .environment = {{"PACELINE_HISTORY", folder / "history.db"}},
                             .directory = folder,
                             .output = log.get(),
                             .errors = log.get()});
  int status = 0;
  rusage usage{};
  if (wait4(child, &status, 0, &usage) != child ||
      ExitStatus::from_wait_status(status).shell_code() > kExitBadNews) {
    throw RunError(shell_command(arguments) + " failed: " + read_file_end(folder / "log", 1000));
  }
  const auto seconds = [](timeval time) {
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
  };
  return {static_cast<double>(usage.ru_maxrss) * 1024 / 1e6,
          seconds(usage.ru_utime) + seconds(usage.ru_stime)};
}

struct Load {
  std::string name;
  std::int64_t size;
  /// The experiment for a size, and how many trials it has.
  std::function<std::pair<std::string, std::int64_t>(std::int64_t)> experiment;
};

Cost run_load(const Load& load, std::int64_t size) {
  const TempDir dir;
  const auto [yaml, trials] = load.experiment(size);
  const Cost cost =
      cost_of({paceline_program(), "run", dir.write("e.yaml", yaml), "--out", "run"}, dir.path());
  // Reading the result here would raise this process's own peak, with which each child starts.
  const std::string count = "\"trials\": " + std::to_string(trials) + ",";
  if (run({"grep", "-q", "-m1", "^  " + count, dir / "run/result.json"}).status != 0)
    throw RunError(load.name + ": trials are missing");
  return cost;
}

Load printing(const std::string& name, const std::string& source) {
  return {name, 2'000'000'000, [source](std::int64_t bytes) {
            return std::pair{fmt::format("trials: 1\ncommand: |\n  {} | head -c {}; true\n", source, bytes),
                             1};
          }};
}

std::pair<std::string, std::int64_t> many_trials(std::int64_t trials) {
  return {fmt::format("trials: {}\ncommand: [seq, -f, 'performance: 1.5 m%g_per_second', '20']\n", trials),
          trials};
}

std::pair<std::string, std::int64_t> many_cases(std::int64_t trials) {
  std::string yaml =
      "trials: 10\ncommand: 'echo \"performance: $$ per_second\"; echo \"RuntimeError: $$\" >&2; exit $(($$ "
      "% 3 == 0))'\ncases:\n";
  for (int i = 0; i < trials / 10; ++i) yaml += fmt::format("  - {{name: c{0}, env: {{X: '{0}'}}}}\n", i);
  return {yaml, trials};
}

bool measure() {
  const std::vector<Load> loads = {
      {"10,000 trials of 20 metrics", 10'000, many_trials},
      {"1,000 cases of 10 trials, a third failing", 10'000, many_cases},
      printing("2 GB of training steps",
               "seq -f ' iteration %.0f/ 99999999 | elapsed time per iteration (ms): 12.5 | lm loss: 2.5E+00 "
               "|' 99999999"),
      printing("2 GB of error lines", "yes 'RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB'"),
      printing("2 GB in one line", "cat /dev/zero | tr '\\0' x")};
  {
    const TempDir dir;
    const Cost bare =
        cost_of({"sh", "-c", "cat /dev/zero | tr '\\0' x | head -c 2000000000 > out"}, dir.path());
    fmt::print("{:42} {:6.1f} MB {:6.1f} s of CPU\n", "2 GB in one line, without Paceline", bare.megabytes,
               bare.cpu_seconds);
  }
  bool met = true;
  for (const Load& load : loads) {
    const Cost tenth = run_load(load, load.size / 10);
    const Cost whole = run_load(load, load.size);
    const double growth = whole.cpu_seconds / tenth.cpu_seconds;
    fmt::print("{:42} {:6.1f} MB {:6.1f} s of CPU, {:4.1f} times a tenth's ({:.1f} MB)\n", load.name,
               whole.megabytes, whole.cpu_seconds, growth, tenth.megabytes);
    std::fflush(stdout);
    met = met && whole.megabytes < kMostMegabytes && growth < kMostGrowth;
  }
  fmt::print("Targets: under {} MB, and under {} times\n", kMostMegabytes, kMostGrowth);
  return met;
}

}  // namespace
}  // namespace paceline::testing

int main() try { return paceline::testing::measure() ? 0 : 1; } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
