// paceline-selftest: the job that `paceline selftest` traces. protocol.h has its command line.

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <thread>

#include "base/errors.h"
#include "base/gpu_libraries.h"
#include "base/json.h"
#include "base/text.h"
#include "selftest/job/protocol.h"
#include "selftest/job/rank.h"

namespace paceline::selftest {
namespace {

using namespace std::chrono_literals;
using race::Operation;

constexpr std::size_t kStepBytes = 64 << 10;
constexpr int kRounds = 3;
constexpr int kTimedCalls = 10;
constexpr int kLaggingSteps = 24;

/// Job does the steps that the command line names, on one rank.
class Job {
 public:
  Job(const std::string& transport, int culprit) : rank_(transport), is_culprit_(rank_.number() == culprit) {}

  void run(const std::vector<std::string>& names) {
    const std::map<std::string, void (Job::*)()> steps = {{"warm-up", &Job::warm_up},
                                                          {"collectives", &Job::collectives},
                                                          {"all-to-all", &Job::all_to_all},
                                                          {"graph", &Job::graph},
                                                          {"time-calls", &Job::time_calls},
                                                          {"time-replays", &Job::time_replays},
                                                          {"hold-memory", &Job::hold_memory},
                                                          {"sleep", &Job::sleep},
                                                          {"block-device", &Job::block_device},
                                                          {"stray", &Job::stray},
                                                          {"die", &Job::die},
                                                          {"lag", &Job::lag}};
    Value digests = Value::map();
    for (const std::string& name : names) {
      if (!steps.contains(name)) throw InputError("there is no step " + name);
      (this->*steps.at(name))();
      digests.set(name, std::to_string(digest_));
      previous_ = name;
    }
    rank_.leave();
    write_file_atomically(
        account_file(rank_.number()),
        to_pretty_json(Value::map({{"digests", digests}, {"calls", rank_.calls()}, {"times", times_}})));
  }

 private:
  void train() {
    training_step_();
    rank_.drain();
  }

  void keep_result() { digest_ = digest_ * 31 + rank_.digest(); }
  void arrive() { open_to_write(arrival_file(rank_.number())); }

  void warm_up() {
    for (int round = 0; round < kRounds; ++round) train();
  }

  void collectives() {
    for (int round = 0; round < kRounds; ++round) {
      for (const Operation operation :
           {Operation::kAllGather, Operation::kReduceScatter, Operation::kAllReduce}) {
        rank_.collective(operation, kStepBytes);
        keep_result();
      }
      rank_.rooted_collectives(kStepBytes);
      keep_result();
    }
  }

  void all_to_all() {
    rank_.all_to_all();
    keep_result();
  }

  /// Inference servers mix graphs and eager calls on one communicator like this.
  void graph() {
    training_step_ = rank_.capture_all_reduce(kStepBytes);
    rank_.collective(Operation::kAllReduce, kStepBytes);
    warm_up();
    keep_result();
  }

  /// Each series has a size, and so a row of the summary, to itself.
  std::size_t timed_bytes(std::size_t ahead = 0) const {
    return (rank_.has_gpu() ? 12 * kMebibyte : 3 * kMebibyte / 8) << (times_.items().size() + ahead);
  }

  /// A small call before each timed one lines the ranks up, and shows when a call is given another's times.
  void keep_times(const std::string& when, const Rank::Work& small, const Rank::Work& work) {
    const std::vector<double> seconds = rank_.time(small, work, kTimedCalls);
    times_.push(Value::map({{"when", when}, {"bytes", timed_bytes()}, {"seconds", seconds}}));
  }

  Rank::Work all_reduce(std::size_t bytes) {
    return [this, bytes] { rank_.collective(Operation::kAllReduce, bytes); };
  }

  void time_calls() {
    const std::size_t bytes = timed_bytes();
    rank_.reserve(bytes);
    const std::string when = previous_ == "all-to-all"     ? "after an all-to-all"
                             : previous_ == "time-replays" ? "eager after those"
                                                           : "plain";
    // NCCL connects at the first call that needs an algorithm, which must not be a timed one.
    rank_.collective(Operation::kAllReduce, bytes - 4096);
    keep_times(when, all_reduce(kStepBytes), all_reduce(bytes));
  }

  void time_replays() {
    rank_.reserve(timed_bytes(1));
    const Rank::Work small = rank_.capture_all_reduce(kStepBytes);
    const Rank::Work first = rank_.capture_all_reduce(timed_bytes());
    const Rank::Work second = rank_.capture_all_reduce(timed_bytes(1));
    keep_times("replayed", small, first);
    rank_.collective(Operation::kAllReduce, kStepBytes);
    keep_times("replayed after an eager call", small, second);
  }

  void hold_memory() {
    rank_.hold_memory(kHeldBytes);
    arrive();
    while (true) pause();
  }

  void sleep() {
    arrive();
    while (is_culprit_) pause();
    train();
  }

  void block_device() {
    if (is_culprit_) rank_.block_stream();
    arrive();
    train();
  }

  void stray() {
    rank_.reserve(kMebibyte);
    arrive();
    rank_.collective(is_culprit_ ? Operation::kAllGather : Operation::kAllReduce, kStepBytes);
    rank_.drain();
  }

  void die() {
    // The pause lets the peers finish the last step, and come to wait in the next.
    if (is_culprit_) std::this_thread::sleep_for(200ms);
    if (is_culprit_) raise(SIGKILL);
    train();
  }

  void lag() {
    for (int step = 0; step < kLaggingSteps; ++step) {
      std::this_thread::sleep_for(is_culprit_ ? 80ms : 5ms);
      train();
    }
  }

  Rank rank_;
  bool is_culprit_;
  std::string previous_;
  /// It is a replay once the step `graph` has been.
  Rank::Work training_step_ = all_reduce(kStepBytes);
  std::size_t digest_ = 0;
  Value times_ = Value::list();
};

/// The error that `load` throws, or nothing.
std::optional<std::string> failure_of(const std::function<void()>& load) {
  try {
    load();
    return std::nullopt;
  } catch (const RunError& error) {
    return error.what();
  }
}

Value probe() {
  Value found = Value::map({{"gpus", 0}});
  std::optional<race::Runtime> runtime;
  const auto no_runtime = failure_of([&] { runtime = race::find_runtime(); });
  if (race::has_gpu_driver()) found.set("no_runtime", no_runtime);
  found.set("no_mpi", failure_of([] { race::load_mpi(); }));
  if (!runtime) return found;

  const Hardware hardware = runtime->hardware;
  found.set("gpus", runtime->gpus).set("library", hardware == Hardware::kAmd ? "rccl" : "nccl");
  found.set("no_blas", failure_of([&] { race::open_gpu(0, /*with_blas=*/true); }));
  found.set("no_library", failure_of([&] {
              const SharedLibrary library = load_library(hardware, Library::kCollectives);
              const auto get_version = library.find<int(int*)>("ncclGetVersion");
              if (int version = 0; get_version != nullptr && get_version(&version) == 0)
                found.set("version", version);
            }));
  return found;
}

int run(const std::vector<std::string>& arguments) {
  if (arguments == std::vector<std::string>{"probe"}) return std::puts(to_json(probe()).c_str()) < 0 ? 1 : 0;
  const auto culprit = arguments.size() > 2 ? parse_integer(arguments[1]) : std::nullopt;
  if (!culprit) throw InputError("run this through `paceline selftest`");
  std::signal(SIGPIPE, SIG_IGN);
  Job job(arguments[0], static_cast<int>(*culprit));
  const int status = exit_status_of([&] {
    job.run({arguments.begin() + 2, arguments.end()});
    return kExitGood;
  });
  // After a failure the destructors would wait for streams that never end.
  if (status != kExitGood) _exit(status);
  return status;
}

}  // namespace
}  // namespace paceline::selftest

int main(int argc, char** argv) {
  return paceline::exit_status_of([&] { return paceline::selftest::run({argv + 1, argv + argc}); });
}
