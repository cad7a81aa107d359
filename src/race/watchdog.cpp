#include "race/watchdog.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "base/json.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"

namespace paceline::race {
namespace {

using namespace std::chrono_literals;

constexpr auto kLookInterval = 200ms;
constexpr double kRollCallSeconds = 3;

bool is_behind_all(const std::vector<std::optional<Answer>>& answers, const Answer& own) {
  return std::ranges::count_if(answers, [&](const auto& other) {
           return other->collectives_issued <= own.collectives_issued;
         }) == 1;
}

}  // namespace

Finding judge_roll_call(const std::vector<std::optional<Answer>>& answers, double timeout_seconds) {
  std::vector<int> silent;
  std::vector<int> busy;
  std::vector<int> failed;
  std::int64_t iteration = INT64_MAX;
  for (int rank = 0; const std::optional<Answer>& answer : answers) {
    if (answer) iteration = std::min(iteration, answer->iteration);
    if (!answer) {
      silent.push_back(rank);
    } else if (!answer->error.empty()) {
      failed.push_back(rank);
    } else if (!answer->waiting) {
      busy.push_back(rank);
    }
    ++rank;
  }
  const auto answer_of = [&](int rank) { return *answers[static_cast<std::size_t>(rank)]; };
  Finding finding{.kind = failed.empty() ? FindingKind::kHang : FindingKind::kCrash};
  finding.evidence = failed.empty() ? "no progress for " + format_duration(timeout_seconds)
                                    : "rank " + std::to_string(failed[0]) + ": " + answer_of(failed[0]).error;

  // Several silent ranks may have been killed by their launcher on account of one, and an error may be the
  // echo of another rank's.
  if (silent.size() == 1) {
    finding.ranks = silent;
    finding.evidence += ". Rank " + range_list(silent) + " no longer answers, and all others do.";
  } else if (!silent.empty()) {
    finding.evidence += ". Ranks " + range_list(silent) + " no longer answer; which went first is unknown.";
  } else if (failed.empty() && busy.size() == 1 && is_behind_all(answers, answer_of(busy[0]))) {
    finding.ranks = busy;
    finding.evidence += ". Rank " + range_list(busy) + " stopped after " +
                        count_of(answer_of(busy[0]).collectives_issued, "collective") +
                        ", and all others have issued more and wait for it.";
  } else {
    finding.evidence += ". All ranks still answer, and the evidence singles out none.";
  }
  finding.details = Value::map({{"iteration", iteration}, {"silent", silent}, {"failed", failed}});
  return finding;
}

Watchdog::Watchdog(const rendezvous::Team& team, Pulse& pulse, Settings settings)
    : team_(team),
      pulse_(pulse),
      settings_(std::move(settings)),
      store_(settings_.store, settings_.patience),
      thread_([this](const std::stop_token& closing) { watch(closing); }) {}

void Watchdog::fail(const std::string& error) {
  {
    const std::lock_guard lock(mutex_);
    error_ = error;
  }
  changed_.notify_all();
  while (true) pause();
}

bool Watchdog::await_trouble(const std::stop_token& closing) {
  std::int64_t beats = -1;
  double stalled = 0;
  while (true) {
    if (std::unique_lock lock(mutex_);
        changed_.wait_for(lock, closing, kLookInterval, [&] { return !error_.empty(); }))
      return true;
    if (closing.stop_requested()) return false;
    // Counting looks and not reading the clock, a job that was suspended is not taken for a hung one.
    const std::int64_t before = std::exchange(beats, pulse_.beats);
    stalled = beats == before ? stalled + std::chrono::duration<double>(kLookInterval).count() : 0;
    if (stalled >= (pulse_.running ? settings_.timeout_seconds : settings_.patience)) return true;
    if (store_.has(team_.key("alarm"))) return true;
  }
}

bool Watchdog::await_key(const std::string& name, double deadline) {
  while (!store_.has(team_.key(name))) {
    if (monotonic_seconds() > deadline) return false;
    std::this_thread::sleep_for(20ms);
  }
  return true;
}

std::vector<std::optional<Answer>> Watchdog::collect_answers() {
  const double deadline = monotonic_seconds() + kRollCallSeconds;
  std::vector<std::optional<Answer>> answers;
  for (int rank = 0; rank < team_.size(); ++rank) {
    const std::string name = "answer/" + std::to_string(rank);
    std::optional<Answer>& answer = answers.emplace_back();
    if (!await_key(name, deadline)) continue;
    const Value value = parse_json(store_.get(team_.key(name)), name);
    answer = {value["iteration"].integer(), value["issued"].integer(), value["waiting"].boolean(),
              value["error"].text()};
  }
  return answers;
}

void Watchdog::roll_call() {
  std::unique_lock lock(mutex_);
  const Value answer = Value::map({{"iteration", pulse_.iteration.load()},
                                   {"issued", pulse_.collectives_issued.load()},
                                   {"waiting", pulse_.waiting.load()},
                                   {"error", error_}});
  lock.unlock();
  store_.set(team_.key("answer/" + std::to_string(team_.rank())), to_json(answer));
  store_.set(team_.key("alarm"), "raised");

  if (team_.rank() != 0) await_key("answer/0", monotonic_seconds() + kRollCallSeconds);
  const bool eligible = team_.rank() == 0 || !store_.has(team_.key("answer/0"));
  if (eligible && store_.add(team_.key("reporter"), 1) == 1) {
    const double limit = pulse_.running ? settings_.timeout_seconds : settings_.patience;
    const Finding finding = judge_roll_call(collect_answers(), limit);
    try {
      settings_.report(finding);
    } catch (const RunError& error) {
      std::fprintf(stderr, "race: %s\n", printable(error.what()).c_str());
    }
    store_.set(team_.key("reported"), "yes");
  } else {
    await_key("reported", monotonic_seconds() + 10 * kRollCallSeconds);
  }
  // Rank 0 may take the store with it, so it goes last.
  const double deadline = monotonic_seconds() + 0.5;
  if (store_.add(team_.key("leaving"), 1) == team_.size()) store_.set(team_.key("left"), "yes");
  if (team_.rank() == 0) await_key("left", deadline);
}

void Watchdog::watch(const std::stop_token& closing) {
  try {
    if (!await_trouble(closing)) return;
    roll_call();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "race: rank %d stops: %s%s\n", team_.rank(), printable(error.what()).c_str(),
                 settings_.rank_0_serves_store && team_.rank() != 0 ? ", which rank 0 serves" : "");
    // The launcher should hear first of the rank that took the store with it.
    std::this_thread::sleep_for(500ms);
  }
  std::fflush(nullptr);
  _exit(pulse_.running ? kExitBadNews : kExitCouldNotRun);
}

}  // namespace paceline::race
