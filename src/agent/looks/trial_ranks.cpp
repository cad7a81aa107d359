#include "agent/looks/trial_ranks.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <random>
#include <set>

#include "agent/looks/background_look.h"
#include "base/lists.h"
#include "base/process_table.h"
#include "base/text.h"
#include "base/units.h"
#include "inspect/ranks.h"
#include "inspect/ras.h"
#include "recorder/layout.h"

namespace paceline::agent {
namespace {

constexpr double kProfilePauseSeconds = 0.1;
/// Samples grow rarer, down to one a second, where they would take more than this share of one core.
constexpr double kProfileShareOfCore = 0.02;
/// A search for ranks reads all of /proc, so it grows rare. It must go on, as data loaders get new workers.
constexpr double kLongestSearchPauseSeconds = 10;
/// RAS itself waits five seconds for a rank that does not answer.
constexpr double kRasPatienceSeconds = 6;

/// The job's processes outside this agent's own line. Those above it carry the job into a container.
std::vector<int> marked_strangers(const Environment& marks) {
  const std::vector<pid_t> tree = with_descendants({getpid()});
  std::set<pid_t> kin(tree.begin(), tree.end());
  auto usage = usage_of(getpid());
  while (usage && kin.insert(usage->parent).second) usage = usage_of(usage->parent);
  const std::string names = join(names_in(marks), " ");
  return those(all_processes(),
               [&](pid_t pid) { return !kin.contains(pid) && variables_of(pid, names) == marks; });
}

inspect::FoundRanks ranks_of(const TrialRoots& trial) {
  std::vector<int> roots = trial.children;
  if (!trial.marks.empty()) extend(roots, marked_strangers(trial.marks));
  return roots.empty() ? inspect::FoundRanks{} : inspect::find_ranks(roots);
}

inspect::NodeLook with_shape(inspect::NodeLook look, const inspect::FoundRanks& found) {
  look.world_size = found.world_size;
  look.ranks_are_guessed = found.ranks_are_guessed;
  return look;
}

/// Returns false when it should end.
bool pause_for(double seconds, const std::function<bool()>& should_end) {
  constexpr double kSliceSeconds = 0.05;
  const double end = monotonic_seconds() + seconds;
  for (double left = seconds; left > 0 && !should_end(); left = end - monotonic_seconds())
    usleep(static_cast<useconds_t>(std::min(left, kSliceSeconds) * 1e6));
  return !should_end();
}

double own_cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

/// RAS is asked beside the samples, since a stopped rank delays its answer by seconds.
BackgroundLook begin_asking_ras(const std::vector<inspect::Subject>& subjects) {
  return {inspect::Purpose::kMoment, [subjects](const auto& /*should_end*/) {
            inspect::NodeLook answer;
            inspect::add_ras(inspect::ask_ras(subjects), subjects, answer);
            return answer;
          }};
}

/// Returns whether a report has come.
bool await_ras(const BackgroundLook& asking, const std::function<bool()>& should_end,
               inspect::NodeLook& look) {
  pause_for(kRasPatienceSeconds, [&] { return asking.is_done() || should_end(); });
  const inspect::NodeLook answer = asking.result();
  extend(look.ras_reports, answer.ras_reports);
  if (look.ras_reports.empty()) extend(look.notes, answer.notes);
  return !answer.ras_reports.empty();
}

}  // namespace

inspect::NodeLook look_at_trial(const TrialRoots& roots, const LookPlan& plan,
                                const std::function<bool()>& should_end) {
  const inspect::FoundRanks found = ranks_of(roots);
  if (found.subjects.empty()) return {};
  const auto sample = [&] {
    const auto is_over = [&] { return should_end() || monotonic_seconds() >= plan.deadline; };
    inspect::NodeLook look = with_shape(inspect::look_at(found.subjects, plan.seconds, is_over), found);
    look.absent_ranks = found.absent_ranks;
    inspect::add_ras({}, found.subjects, look);
    return look;
  };
  if (!plan.asks_ras || !inspect::offers_ras(found.subjects)) return sample();
  const BackgroundLook first = begin_asking_ras(found.subjects);
  inspect::NodeLook look = sample();
  if (await_ras(first, should_end, look) && !should_end())
    await_ras(begin_asking_ras(found.subjects), should_end, look);
  return look;
}

inspect::NodeLook profile_trial(const TrialRoots& roots, const fs::path& trace_folder,
                                const std::function<bool()>& should_end) {
  const auto is_trace = [](const fs::path& file) { return file.extension() == recorder::kFileExtension; };
  while (std::ranges::none_of(folder_entries(trace_folder), is_trace)) {
    if (!pause_for(5 * kProfilePauseSeconds, should_end)) return {};
  }
  inspect::Sampler sampler(inspect::Purpose::kProfile);
  inspect::FoundRanks found;
  // Even pauses could keep step with the job, and see only one part of each of its steps.
  std::minstd_rand random(std::random_device{}());
  std::uniform_real_distribution<double> jitter(0.5, 1.5);
  const double began = monotonic_seconds();
  for (double next_search = began, pause = 0; pause_for(pause * jitter(random), should_end);) {
    if (const double now = monotonic_seconds(); now >= next_search) {
      if (inspect::FoundRanks fresh = ranks_of(roots); !fresh.subjects.empty()) found = std::move(fresh);
      next_search = now + std::clamp(now - began, 1.0, kLongestSearchPauseSeconds);
    }
    const double before = own_cpu_seconds();
    sampler.sample(found.subjects);
    // The first samples of a process load its symbols, which says nothing of what the next will cost.
    pause = std::clamp((own_cpu_seconds() - before) / kProfileShareOfCore, kProfilePauseSeconds, 1.0);
  }
  return with_shape(sampler.look(), found);
}

}  // namespace paceline::agent
