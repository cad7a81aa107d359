#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <thread>

#include "base/errors.h"
#include "base/json.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "telemetry/follow_health.h"
#include "telemetry/samplers.h"

namespace paceline::trace::telemetry {
namespace {

constexpr const char* kUsage = "usage: paceline-telemetry TRACE_DIR [--interval SECONDS]";

constexpr double kShortestInterval = 0.001;
constexpr double kLongestInterval = 3600;
/// How often the parent's life is checked.
constexpr double kWatchSeconds = 0.25;
/// NVML takes several seconds to start on a node whose GPUs sleep.
constexpr double kPatienceSeconds = 30;

/// Settings is the command line.
struct Settings {
  fs::path folder;
  std::optional<double> interval;

  /// Left to itself the sampler slows as the job ages, so that a short job gets enough samples and a week's
  /// job a small file.
  double interval_at(double age) const { return interval.value_or(std::clamp(age / 1000, 0.1, 10.0)); }
};

Settings parse_arguments(const std::vector<std::string>& words) {
  if (words.empty() || words[0].starts_with('-')) throw InputError(kUsage);
  if (words.size() == 1) return {words[0], std::nullopt};
  if (words.size() != 3 || words[1] != "--interval") throw InputError(kUsage);
  const std::optional<double> interval = parse_duration(words[2]);
  if (!interval || *interval < kShortestInterval || *interval > kLongestInterval) {
    throw InputError("--interval must be from 0.001 to 3600 seconds, not \"" + words[2] + "\"");
  }
  return {words[0], interval};
}

/// TelemetryFile is this sampler's file, to which both of its threads append.
class TelemetryFile {
 public:
  explicit TelemetryFile(const fs::path& folder) {
    make_directories(folder);
    const std::string stem = host_name() + "-" + std::to_string(getpid()) + "-";
    for (int number = 0; !file_.is_open(); ++number) {
      path_ = (folder / (stem + std::to_string(number) + std::string(kFileExtension))).string();
      file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666));
      if (!file_.is_open() && errno != EEXIST) throw RunError(with_errno("cannot write " + path_));
    }
    append(to_json(Value::map({{"paceline", "telemetry"}, {"format", kFormat}, {"host", host_name()}})) +
           "\n");
  }

  void append(const std::string& lines) {
    const std::scoped_lock lock(mutex_);
    write_all(file_.get(), lines, path_);
  }

 private:
  std::string path_;
  Descriptor file_;
  std::mutex mutex_;
};

/// Vendors' libraries print banners and errors, which must not mix with the job's output. Returns the real
/// standard error.
int silence_libraries() {
  const int errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3);
  const Descriptor nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere.get(), stream);
  return errors;
}

/// An agent starts this mode, with a socket as standard input.
[[noreturn]] void serve_health(const std::string& subject) {
  // A reader that is stuck in a driver must not keep a launcher's descriptors open.
  for (const fs::path& entry : folder_entries("/proc/self/fd")) {
    const std::int64_t descriptor = parse_integer(entry.filename().string()).value_or(0);
    if (descriptor > STDERR_FILENO) close(static_cast<int>(descriptor));
  }
  silence_libraries();
  follow_health(subject, STDIN_FILENO);
}

/// Sampler samples the ranks and the GPUs until it is stopped or its parent is gone.
class Sampler {
 public:
  explicit Sampler(const Settings& settings) : settings_(settings), file_(settings.folder) {}

  /// A sick GPU can hold a call for ever, so GPUs have a thread of their own that nobody waits for. For the
  /// same reason the process ends without running the libraries' exit handlers.
  [[noreturn]] void run(const sigset_t& stop_signals, pid_t parent) {
    errors_ = silence_libraries();
    std::thread([this] { guarded([this] { sample_gpus(); }); }).detach();
    guarded([&] { sample_ranks(stop_signals, parent); });
    _exit(kExitGood);
  }

 private:
  template <typename Work>
  void guarded(const Work& work) {
    try {
      work();
    } catch (const std::exception& error) {
      dprintf(errors_, "paceline-telemetry: %s\n", error.what());
      _exit(kExitCouldNotRun);
    }
  }

  double age() const { return monotonic_seconds() - start_; }

  void sample_gpus() {
    Round setup;
    std::vector<GpuSampler> samplers = start_gpu_samplers(setup);
    file_.append(setup.lines());
    while (!samplers.empty()) {
      const double began = age();
      gpu_answer_due_ = began + kPatienceSeconds;
      Round round;
      for (GpuSampler& sampler : samplers) sampler.sample(round);
      gpu_answer_due_ = INFINITY;
      file_.append(round.lines());
      std::this_thread::sleep_for(
          std::chrono::duration<double>(began + settings_.interval_at(began) - age()));
    }
    gpu_answer_due_ = INFINITY;
  }

  void sample_ranks(const sigset_t& stop_signals, pid_t parent) {
    RankSampler ranks(settings_.folder);
    double next_sample = 0;
    double next_search = 0;
    bool warned_of_silence = false;
    while (getppid() == parent) {
      const double now = age();
      Round round;
      if (now >= next_search) {
        ranks.look_for_ranks();
        // Listing a folder on a shared file system is not free.
        next_search = now + std::clamp(now / 10, 0.05, 10.0);
      }
      if (now >= next_sample) {
        ranks.sample(round);
        next_sample = now + settings_.interval_at(now);
      }
      if (now > gpu_answer_due_ && !std::exchange(warned_of_silence, true)) {
        round.warn("the GPU management library has not answered for " + format_duration(kPatienceSeconds) +
                   ", which often means that a GPU has failed");
      }
      file_.append(round.lines());
      const timespec pause{.tv_sec = 0,
                           .tv_nsec = std::lround(1e9 * std::clamp(next_sample - age(), 0.0, kWatchSeconds))};
      if (sigtimedwait(&stop_signals, nullptr, &pause) > 0) return;
    }
  }

  const Settings& settings_;
  TelemetryFile file_;
  int errors_ = STDERR_FILENO;
  const double start_ = monotonic_seconds();
  std::atomic<double> gpu_answer_due_ = kPatienceSeconds;
};

}  // namespace
}  // namespace paceline::trace::telemetry

int main(int argc, char** argv) {
  using namespace paceline;
  using namespace trace::telemetry;
  const pid_t parent = getppid();
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&stop_signals, signal);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words.size() == 2 && words[0] == "--health" && is_among(words[1], "gpus ports"))
      serve_health(words[1]);
    const Settings settings = parse_arguments(words);
    Sampler(settings).run(stop_signals, parent);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "paceline-telemetry: %s\n", error.what());
    return dynamic_cast<const InputError*>(&error) != nullptr ? kExitBadInput : kExitCouldNotRun;
  }
}
