#include "engine/simulation.h"

#include <algorithm>

namespace paceline::testing {

Experiment cases_to_try(int count) {
  Experiment experiment{.name = "simulated", .cases = {{.name = "baseline"}}, .design = Triage{}};
  for (int i = 1; i <= count; ++i) {
    const std::string name = "m" + std::to_string(i);
    experiment.cases.push_back({.name = name, .job = {.env = {{name, "1"}}}});
  }
  return experiment;
}

bool sets(const Case& of, const std::string& variable) {
  return find_variable(of.job.env, variable) != nullptr;
}

Outcome passes_unless(bool fails, double seconds) {
  return {.status = fails ? TrialStatus::kFailed : TrialStatus::kPassed,
          .cause = fails ? Cause::kUnknown : Cause::kNone,
          .metrics = {{kWallTimeMetric, seconds}}};
}

World failing(const std::function<double(const Case&, std::size_t)>& rate) {
  return [rate](const Case& of, std::size_t tick, stats::Random& random) {
    const bool fails = random.uniform() < rate(of, tick);
    return passes_unless(fails, 1 + 0.02 * random.normal());
  };
}

engine::RunState simulate(Experiment experiment, std::uint64_t seed, const World& world,
                          const Planner& planner) {
  experiment.seed = seed;
  engine::RunState state(std::move(experiment));
  stats::Random random(stats::mix(seed, "world"));
  while (const auto round = planner(state)) {
    state.plan(*round);
    for (std::size_t trial = state.ended_count(); trial < state.trials().size(); ++trial) {
      state.end(trial, world(state.case_at(state.trials()[trial].case_index), trial, random));
    }
  }
  return state;
}

World hindered_cure(double rate, const Hindrances& hindrances) {
  const World usual = failing([=](const Case& of, std::size_t) {
    return sets(of, "m7") && !sets(of, hindrances.antidote) ? 0 : rate;
  });
  return [=](const Case& of, std::size_t tick, stats::Random& random) {
    const bool is_harmed = sets(of, "m12") || (sets(of, "m3") && sets(of, "m16"));
    return is_harmed && hindrances.harm.status != TrialStatus::kPassed ? hindrances.harm
                                                                       : usual(of, tick, random);
  };
}

Scorecard score_triage(const Experiment& experiment, const World& world, const std::vector<std::string>& cure,
                       int runs) {
  Scorecard card;
  for (int run = 0; run < runs; ++run) {
    const engine::RunState state = simulate(experiment, run, world);
    const std::vector<engine::Judgement> judgements = engine::judge_cases(state);
    bool found = false;
    bool wrong = false;
    for (std::size_t index = 0; index < judgements.size(); ++index) {
      const engine::Verdict verdict = judgements[index].verdict;
      if (verdict != engine::Verdict::kBetter && verdict != engine::Verdict::kMasked) continue;
      const Case& each = state.case_at(index);
      const bool cures = !cure.empty() &&
                         std::ranges::all_of(cure, [&](const std::string& name) { return sets(each, name); });
      found |= cures && each.job.env.size() == cure.size() && verdict == engine::Verdict::kBetter;
      wrong |= !cures;
    }
    card.cure_found += found ? 1.0 / runs : 0;
    card.false_better += wrong ? 1.0 / runs : 0;
    card.mean_trials += static_cast<double>(state.ended_count()) / runs;
  }
  return card;
}

}  // namespace paceline::testing
