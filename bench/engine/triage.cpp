// What a triage costs and how often it errs, in seeded simulation, beside fixed numbers of trials.

#include <fmt/core.h>

#include <cmath>

#include "engine/simulation.h"

namespace paceline::testing {
namespace {

constexpr int kRuns = 2000;
constexpr double kRate = 0.35;

void show(const char* label, const Experiment& experiment, const World& world,
          const std::vector<std::string>& cure) {
  const Scorecard card = score_triage(experiment, world, cure, kRuns);
  fmt::print("{:<44} {:>10} {:>11.2f}% {:>12.0f}\n", label,
             cure.empty() ? "" : fmt::format("{:.1f}%", card.cure_found * 100), card.false_better * 100,
             card.mean_trials);
}

void measure() {
  fmt::print("{:<44} {:>10} {:>12} {:>12}\n", "2,000 experiments, 35% of trials fail", "cure found",
             "false better", "mean trials");
  const World one_cure = failing([](const Case& of, std::size_t) { return sets(of, "m7") ? 0 : kRate; });
  Experiment experiment = cases_to_try(21);
  show("1 cure among 21, auto", experiment, one_cure, {"m7"});
  for (const int trials : {6, 36}) {
    Experiment fixed = experiment;
    fixed.design = Fixed{.trials = trials};
    show(fmt::format("1 cure among 21, {} trials each", trials).c_str(), fixed, one_cure, {"m7"});
  }
  show("no cure among 20, auto", cases_to_try(20), failing([](const Case&, std::size_t) { return kRate; }),
       {});
  show("no cure, the rate swings from 2% to 78%", cases_to_try(20),
       failing([](const Case&, std::size_t tick) {
         return 0.4 + 0.38 * std::sin(static_cast<double>(tick) / 5);
       }),
       {});
  show("2 of 16 cure together, auto", cases_to_try(16),
       failing([](const Case& of, std::size_t) { return sets(of, "m4") && sets(of, "m13") ? 0 : kRate; }),
       {"m4", "m13"});
  experiment.design = Triage{.partial_cures = true};
  show("1 of 21 cuts it to 5%, cures: partial", experiment,
       failing([](const Case& of, std::size_t) { return sets(of, "m7") ? 0.05 : kRate; }), {"m7"});
}

}  // namespace
}  // namespace paceline::testing

int main() try { paceline::testing::measure(); } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
