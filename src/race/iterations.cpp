#include "race/iterations.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"

namespace paceline::race {
namespace {

/// Bounds what a rank that sees nothing but damage sends to rank 0.
constexpr std::size_t kMaxSightings = 1024;

/// What all ranks saw. Only rank 0 has it.
struct Testimony {
  std::vector<Damage> seen;
  /// Tasks and ranks, for marking findings as planted.
  std::set<std::pair<int, int>> struck;
};

void hear_all(const Rank& rank, std::int64_t iteration, std::vector<Damage> own, Testimony& testimony) {
  // The judge takes silence for health, so a task is reported by all who saw it damaged or by none.
  int cut = static_cast<int>(rank.plan.tasks.size());
  if (own.size() > kMaxSightings) cut = own[kMaxSightings].place.task + 1;
  Value list = Value::list();
  for (const Damage& damage : own) {
    if (damage.place.task < cut) list.push(to_value(damage));
  }
  const Value message =
      Value::map({{"seen", list}, {"cut", cut}, {"struck", rank.stepper.injector().struck(iteration)}});

  std::vector<Damage> seen;
  int from = 0;
  for (const std::string& text : rank.team.gather(to_json(message))) {
    const Value heard = parse_json(text, "the report of rank " + std::to_string(from));
    for (const Value& item : heard["seen"].items()) seen.push_back(damage_from(item));
    for (const Value& task : heard["struck"].items()) testimony.struck.emplace(task.integer(), from);
    cut = std::min(cut, static_cast<int>(heard["cut"].integer()));
    ++from;
    ++rank.pulse.beats;
  }
  std::ranges::copy_if(seen, std::back_inserter(testimony.seen),
                       [&](const Damage& damage) { return damage.place.task < cut; });
}

/// One letter an operation.
std::string operations_in_doubt(const Plan& plan, const std::vector<Verdict>& verdicts) {
  std::set<char> operations;
  for (const Verdict& verdict : verdicts) {
    const Operation operation = plan.task(verdict.damage.place.task).operation;
    if (verdict.culprits.empty() || verdict.presumed)
      operations.insert(static_cast<char>('a' + static_cast<int>(operation)));
  }
  return {operations.begin(), operations.end()};
}

bool is_planted(const Verdict& verdict, const Testimony& testimony) {
  const auto has_struck = [&](const std::vector<int>& ranks) {
    return std::ranges::any_of(
        ranks, [&](int rank) { return testimony.struck.contains({verdict.damage.place.task, rank}); });
  };
  return has_struck(verdict.culprits) || has_struck(verdict.suspects) ||
         has_struck({verdict.damage.place.rank});
}

void investigate(const Rank& rank, std::int64_t iteration, std::vector<Damage> own) {
  Testimony testimony;
  std::string doubts;
  {
    const Waiting waiting(rank.pulse);
    hear_all(rank, iteration, std::move(own), testimony);
    doubts = rank.team.broadcast(operations_in_doubt(rank.plan, judge(rank.plan, testimony.seen)));
  }
  for (const char letter : doubts) {
    rank.stepper.follow_up(iteration, static_cast<Operation>(letter - 'a'), rank.transport);
    std::vector<Damage> found = rank.stepper.checker().collect();
    const Waiting waiting(rank.pulse);
    hear_all(rank, iteration, std::move(found), testimony);
  }
  for (const Verdict& verdict : judge(rank.plan, testimony.seen)) {
    const std::optional<Finding> news = rank.tally.add(verdict, is_planted(verdict, testimony));
    if (news && !rank.plan.config.stop_on_first_corruption) {
      rank.say("iteration " + std::to_string(iteration) + ": " + headline(*news));
    }
  }
}

}  // namespace

bool run_iterations(const Rank& rank) {
  const Config& config = rank.plan.config;
  const auto any = [&](bool yes) {
    const Waiting waiting(rank.pulse);
    return rank.team.any(yes);
  };
  any(false);
  rank.pulse.running = true;

  std::int64_t damaged = 0;
  for (std::int64_t iteration = 0; iteration < rank.plan.iterations; ++iteration) {
    rank.pulse.iteration = iteration;
    const double seconds = rank.stepper.step(iteration, rank.transport);
    std::vector<Damage> own = rank.stepper.checker().collect();
    rank.tally.count_iteration(seconds, rank.stepper.checker().bytes_checked());
    if (any(!own.empty())) {
      ++damaged;
      investigate(rank, iteration, std::move(own));
      if (config.stop_on_first_corruption) break;
    }
    if (config.log_interval > 0 && (iteration + 1) % config.log_interval == 0) {
      rank.say(std::to_string(iteration + 1) + " of " + count_of(rank.plan.iterations, "iteration") +
               " checked, " + std::to_string(damaged) + " with corruption");
    }
  }
  return damaged == 0;
}

}  // namespace paceline::race
