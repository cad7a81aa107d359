#include "inspect/sampler.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <ctime>
#include <future>
#include <random>
#include <set>
#include <thread>

#include "base/process.h"
#include "base/units.h"
#include "inspect/thread_tally.h"

namespace paceline::inspect {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr double kSampleInterval = 0.025;
constexpr double kNativeInterval = 0.15;
/// A reading that uses no CPU time for this long is left to itself, as is any after the longer time.
constexpr Seconds kStalledReading{0.25};
constexpr double kLongestReading = 10;
/// What is left over gets this long at the end.
constexpr Seconds kLastChance{1};
/// Beyond so many, the processes that have ended are forgotten, the briefest first.
constexpr std::size_t kMostEndedProcesses = 1024;

double clock_seconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

/// Reads on a thread of its own, and waits for as long as that gets on. The thread takes no signals.
std::future<ProcessReading> read_aside(std::packaged_task<ProcessReading()> task) {
  std::future<ProcessReading> result = task.get_future();
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread;
  try {
    thread = std::thread(std::move(task));
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the result then holds an error.
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (!thread.joinable()) return result;
  const double end = monotonic_seconds() + kLongestReading;
  for (double used = 0; result.wait_for(kStalledReading) != std::future_status::ready;) {
    clockid_t clock{};
    const double now = pthread_getcpuclockid(thread.native_handle(), &clock) == 0 ? clock_seconds(clock) : 0;
    if (now - std::exchange(used, now) < 1e-3 || monotonic_seconds() > end) {
      thread.detach();
      return result;
    }
  }
  thread.join();
  return result;
}

}  // namespace

/// A ProcessTally is all that is kept of a process between samples.
struct ProcessTally {
  Subject subject;
  std::string start_time;
  int first_sample = 0;
  int last_sample = 0;
  std::map<int, ThreadTally> threads;
  /// The reader serves this thread and program.
  std::pair<int, std::string> reader_for;
  std::shared_ptr<ProcessReader> reader;
  /// A reading that has not come back. It has the reader to itself.
  std::future<ProcessReading> pending;
  double native_due = 0;
  std::string note;

  void collect(StackTable& table, Seconds patience = {}) {
    if (!pending.valid() || pending.wait_for(patience) != std::future_status::ready) return;
    try {
      const ProcessReading reading = pending.get();
      for (const ThreadReading& thread : reading.threads) threads.at(thread.id).add(thread, table);
      note = reading.note;
    } catch (const std::exception& error) {
      note = std::string("Some stacks could not be read: ") + error.what() + ".";
    }
  }

  ProcessLook look(int samples) const {
    const ThreadTally& main = threads.at(subject.pid);
    ProcessLook process{.pid = subject.pid,
                        .inner_pid = main.status().inner_id,
                        .rank = subject.rank,
                        .is_helper = subject.is_helper,
                        .name = main.status().name,
                        .is_fleeting = first_sample > 1 || last_sample < samples,
                        .threads = {main.look()}};
    for (const auto& [id, thread] : threads) {
      if (id != subject.pid) process.threads.push_back(thread.look());
    }
    return process;
  }
};

struct Sampler::State {
  Purpose purpose;
  std::shared_ptr<native::Binaries> binaries = std::make_shared<native::Binaries>();
  StackTable table;
  /// By pid and the number of their first sample, since a pid may be used again.
  std::map<std::pair<int, int>, ProcessTally> processes;
  int samples = 0;
  double first_time = 0;
  double last_time = 0;

  /// Null when the process is gone. `living` gets the threads that have not ended.
  ProcessTally* read_statuses(const Subject& subject, std::vector<ThreadTally*>& living);
  void read_stacks(ProcessTally& process, const std::vector<ThreadTally*>& living);
  void forget_ended();
};

ProcessTally* Sampler::State::read_statuses(const Subject& subject, std::vector<ThreadTally*>& living) {
  const int pid = subject.pid;
  const auto after = processes.upper_bound({pid, samples});
  ProcessTally* process = after != processes.begin() && std::prev(after)->first.first == pid
                              ? &std::prev(after)->second
                              : nullptr;
  if (process != nullptr && process->last_sample == samples) return nullptr;
  if (process != nullptr) process->collect(table);
  for (const int id : purpose == Purpose::kMoment ? thread_ids(pid) : std::vector{pid}) {
    const bool is_known = process != nullptr && process->threads.contains(id);
    auto status = read_thread_status(pid, id, is_known ? &process->threads.at(id).status() : nullptr);
    if (!status && id == pid) return nullptr;
    if (!status) continue;
    if (id == pid && (process == nullptr || process->start_time != status->start_time)) {
      process = &processes[{pid, samples}];
      process->start_time = status->start_time;
      process->first_sample = samples;
    }
    // A reading that is late may be holding the thread just now.
    if (status->state == 't' && process->pending.valid()) status->state = 'R';
    ThreadTally& thread = process->threads.try_emplace(id, *status).first->second;
    thread.add(*status);
    if (!status->has_ended()) living.push_back(&thread);
  }
  process->subject = subject;
  if (living.empty()) return nullptr;
  const std::set<const ThreadTally*> alive(living.begin(), living.end());
  for (auto& [id, thread] : process->threads) {
    if (!alive.contains(&thread)) thread.end();
  }
  process->last_sample = samples;
  return process;
}

void Sampler::State::read_stacks(ProcessTally& process, const std::vector<ThreadTally*>& living) {
  if (process.pending.valid()) return;
  const ThreadStatus& first = living.front()->status();
  if (const std::pair program(first.id, first.program_mark); program != process.reader_for) {
    process.reader_for = program;
    process.reader = std::make_shared<ProcessReader>(process.subject.pid, first.id, purpose, binaries);
  }
  const bool wants_native = purpose == Purpose::kProfile || monotonic_seconds() >= process.native_due;
  std::vector<StackRequest> requests;
  std::vector<int> inner_ids;
  for (ThreadTally* thread : living) {
    inner_ids.push_back(thread->status().inner_id);
    StackRequest request = thread->request(wants_native);
    if (request.wants_python || request.wants_native) requests.push_back(std::move(request));
  }
  if (!requests.empty()) {
    process.pending = read_aside(std::packaged_task<ProcessReading()>(
        [reader = process.reader, requests, inner_ids] { return reader->read(requests, inner_ids); }));
    process.collect(table);
  }
  if (wants_native) process.native_due = monotonic_seconds() + kNativeInterval;
}

void Sampler::State::forget_ended() {
  std::vector<std::pair<int, std::pair<int, int>>> ended;
  for (auto& [key, process] : processes) {
    if (process.last_sample == samples) continue;
    process.reader = nullptr;
    process.reader_for = {};
    ended.emplace_back(process.last_sample - process.first_sample, key);
  }
  if (ended.size() <= kMostEndedProcesses) return;
  std::ranges::sort(ended, std::greater());
  for (std::size_t index = kMostEndedProcesses; index < ended.size(); ++index)
    processes.erase(ended[index].second);
}

Sampler::Sampler(Purpose purpose) : state_(new State{.purpose = purpose}) {}

Sampler::~Sampler() = default;

void Sampler::sample(const std::vector<Subject>& subjects) {
  State& state = *state_;
  state.last_time = monotonic_seconds();
  if (++state.samples == 1) state.first_time = state.last_time;
  // All counters are read before any stack, since the first stacks must wait for symbols.
  std::vector<std::pair<ProcessTally*, std::vector<ThreadTally*>>> present;
  for (const Subject& subject : subjects) {
    std::vector<ThreadTally*> living;
    if (ProcessTally* process = state.read_statuses(subject, living)) present.emplace_back(process, living);
  }
  for (const auto& [process, living] : present) state.read_stacks(*process, living);
  state.forget_ended();
}

NodeLook Sampler::look() const {
  State& state = *state_;
  NodeLook look{.purpose = state.purpose, .host = host_name(), .seconds = state.last_time - state.first_time};
  std::set<std::string> notes;
  const Seconds end = Seconds(monotonic_seconds()) + kLastChance;
  for (auto& [key, process] : state.processes) {
    process.collect(state.table, end - Seconds(monotonic_seconds()));
    ProcessLook& seen = look.processes.emplace_back(process.look(state.samples));
    notes.insert(process.note);
    for (const auto& [id, thread] : process.threads) notes.insert(thread.note());
    if (!process.pending.valid()) continue;
    notes.insert(
        "Reading a process's stacks did not return. It may be stuck in the kernel, as in a driver or on a "
        "file "
        "server.");
    // Nothing is known of its frames since then.
    for (ThreadLook& thread : seen.threads) thread.python.still_frames = thread.native.still_frames = 0;
  }
  notes.erase("");
  look.notes.assign(notes.begin(), notes.end());
  look.stacks = state.table;
  std::ranges::stable_sort(look.processes, {}, [](const ProcessLook& process) {
    return std::pair(process.rank, process.is_helper);
  });
  return look;
}

NodeLook look_at(const std::vector<Subject>& subjects, double seconds,
                 const std::function<bool()>& should_end) {
  Sampler sampler(Purpose::kMoment);
  sampler.sample(subjects);
  // The time counts from here, so that loading symbols takes none of it.
  const double end = monotonic_seconds() + seconds;
  std::minstd_rand random(std::random_device{}());
  std::uniform_real_distribution jitter(0.5, 1.5);
  double cost = 0;
  for (double now = end - seconds; now < end && !(should_end && should_end());) {
    // A pause as long as the last sample's CPU time keeps the looking to half a core.
    std::this_thread::sleep_for(
        Seconds(std::min(std::max(kSampleInterval, cost) * jitter(random), end - now)));
    now = monotonic_seconds();
    const double before = clock_seconds(CLOCK_PROCESS_CPUTIME_ID);
    sampler.sample(subjects);
    cost = clock_seconds(CLOCK_PROCESS_CPUTIME_ID) - before;
  }
  return sampler.look();
}

}  // namespace paceline::inspect
