#include "telemetry/follow_health.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <functional>
#include <mutex>
#include <thread>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "inspect/hardware/devices.h"
#include "telemetry/nvml_health.h"

namespace paceline::trace::telemetry {
namespace {

using Seconds = std::chrono::duration<double>;

/// A driver that leaves a question unanswered for this long has failed.
constexpr double kSilentDriverSeconds = 30;
/// NVML starts each sleeping GPU in turn, and may have to wait for the job, which does the same.
constexpr double kSilentStartSeconds = 120;

/// A HealthFollower takes readings in one thread, and reports on them in another.
class HealthFollower {
 public:
  HealthFollower(bool is_for_gpus, int output) : is_for_gpus_(is_for_gpus), output_(output) {}

  void take_readings() {
    if (!is_for_gpus_) return follow([](bool /*is_full*/) { return inspect::read_ports(); });
    inspect::GpuFiles files(current_environment());
    std::optional<NvmlHealth> nvml;
    if (files.is_nvidia()) {
      announce(files.read(true));
      nvml.emplace();
    }
    follow([&](bool is_full) {
      inspect::Health reading = files.read(is_full);
      if (nvml) nvml->add_to(reading, is_full);
      return reading;
    });
  }

  void report(double patience) {
    std::unique_lock lock(mutex_);
    const double length = age();
    should_end_ = true;
    changed_.notify_all();
    changed_.wait_for(lock, Seconds(patience), [&] { return has_ended_; });
    inspect::Health health = tally_.is_empty() ? listing_ : tally_.over(length);
    const std::string subject = is_for_gpus_ ? "the GPUs' " : "the ports' ";
    if (!has_ended_) {
      health.miss(subject + (tally_.is_empty() ? "health" : "last reading") + " (no answer in time)");
      if (asked_at_ && age() - *asked_at_ >= (tally_.is_empty() ? kSilentStartSeconds : kSilentDriverSeconds))
        health.silent_seconds = age() - *asked_at_;
    } else if (first_reading_at_ > length / 2) {
      health.miss(subject + "error counters (the trial was too short)");
    }
    print(health);
  }

 private:
  double age() const { return monotonic_seconds() - start_; }

  void print(const inspect::Health& health) const {
    const std::string line = to_json(to_value(health)) + "\n";
    send(output_, line.data(), line.size(), MSG_NOSIGNAL);
  }

  /// Should NVML crash, the agent still learns which GPUs are the job's.
  void announce(inspect::Health listing) {
    const std::scoped_lock lock(mutex_);
    listing_ = listing;
    listing.miss("throttling, ECC counts and remapped rows (their reader ended early)");
    print(listing);
  }

  void follow(const std::function<inspect::Health(bool is_full)>& read) {
    for (bool is_first = true, is_last = false;; is_first = false) {
      const inspect::Health reading = read(is_first || is_last);
      std::unique_lock lock(mutex_);
      tally_.add(reading, age(), is_first || is_last);
      asked_at_.reset();
      if (is_first) first_reading_at_ = age();
      has_ended_ = is_last || (is_first && should_end_);
      if (has_ended_) return changed_.notify_all();
      const auto should_end = [&] { return should_end_; };
      // Only throttling needs samples. They grow rarer, so that each stands for about a fiftieth of the
      // trial.
      if (is_for_gpus_) {
        changed_.wait_for(lock, Seconds(std::clamp(age() / 50, 0.2, 5.0)), should_end);
      } else {
        changed_.wait(lock, should_end);
      }
      is_last = should_end_;
      asked_at_ = age();
    }
  }

  const bool is_for_gpus_;
  const int output_;
  const double start_ = monotonic_seconds();
  std::mutex mutex_;
  std::condition_variable changed_;
  inspect::Health listing_;
  inspect::HealthTally tally_;
  /// When the reading that is under way began.
  std::optional<double> asked_at_ = 0;
  double first_reading_at_ = 0;
  bool should_end_ = false;
  bool has_ended_ = false;
};

/// Returns the seconds that there are for a last reading. There are none when the agent has died.
double await_end(int input) {
  constexpr double kSecondsAfterSignal = 0.1;
  constexpr double kMostSeconds = 60;
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  const Descriptor terminations(signalfd(-1, &signals, SFD_CLOEXEC));
  std::array<pollfd, 2> sources = {{{input, POLLIN, 0}, {terminations.get(), POLLIN, 0}}};
  while (poll(sources.data(), sources.size(), -1) <= 0) continue;
  if (sources[0].revents == 0) return kSecondsAfterSignal;
  std::array<char, 64> line{};
  if (read(input, line.data(), line.size() - 1) <= 0) return 0;
  return std::clamp(parse_number(trim(line.data())).value_or(0), 0.0, kMostSeconds);
}

}  // namespace

void follow_health(const std::string& subject, int socket) {
  // A scheduler sends the signals that are meant for the job to all of its processes.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  HealthFollower follower(subject == "gpus", socket);
  std::thread([&] {
    try {
      follower.take_readings();
    } catch (const std::exception&) {
      _exit(kExitCouldNotRun);
    }
  }).detach();
  follower.report(await_end(socket));
  // A thread that is stuck in a driver would keep the descriptor open even after the exit.
  shutdown(socket, SHUT_RDWR);
  _exit(kExitGood);
}

}  // namespace paceline::trace::telemetry
