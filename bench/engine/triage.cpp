// What a triage costs and how often it errs, in seeded simulation, beside fixed numbers of trials; and the
// same of a screen, beside a triage that tries each case alone.

#include <fmt/core.h>

#include <cmath>
#include <cstdio>

#include "engine/simulation.h"
#include "support/benchmark.h"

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

/// A ScreenRow is a world in which a screen is measured, with the targets that it must meet there.
struct ScreenRow {
  const char* label;
  World world;
  std::vector<std::string> cure;
  double least_found = 0;
  double most_trials = INFINITY;
  int cases = 21;
};

std::vector<ScreenRow> screen_rows() {
  const Outcome usual = passes_unless(true);
  const Outcome crash{.status = TrialStatus::kFailed, .cause = Cause::kCrash};
  const Outcome no_start{.status = TrialStatus::kError, .cause = Cause::kUserError};
  const auto always = [](double rate) { return failing([rate](const Case&, std::size_t) { return rate; }); };
  const World one_cure = hindered_cure(kRate, {});
  return {
      {"1 cure among 21", one_cure, {"m7"}, 0.95, 70},
      {"a case and a pair fail as the baseline does", hindered_cure(kRate, {usual}), {"m7"}, 0.9},
      {"a case and a pair crash", hindered_cure(kRate, {crash}), {"m7"}, 0.9},
      {"a case and a pair cannot start", hindered_cure(kRate, {no_start}), {"m7"}, 0.9},
      {"as the baseline does, and one undoes the cure", hindered_cure(kRate, {usual, "m20"}), {"m7"}, 0.9},
      {"1 cure among 10", one_cure, {"m7"}, 0.95, INFINITY, 10},
      {"1 cure among 60", one_cure, {"m7"}, 0.95, INFINITY, 60},
      {"1 cure among 21, 10% of trials fail", hindered_cure(0.1, {}), {"m7"}},
      {"2 of 21 cure together",
       failing([](const Case& of, std::size_t) { return sets(of, "m4") && sets(of, "m13") ? 0 : kRate; }),
       {"m4", "m13"},
       0.9},
      {"no cure", always(kRate)},
      {"no cure, 10% of trials fail", always(0.1)},
      {"no cure, the rate decays from 90%", failing([](const Case&, std::size_t tick) {
         return 0.9 * std::exp(-static_cast<double>(tick) / 60);
       })},
      {"nothing fails", always(0)}};
}

/// Returns whether the screen meets its targets.
bool measure_screen() {
  constexpr int kScreenRuns = 1000;
  fmt::print("\n{:<46} {:^24} {:^24}\n", "1,000 experiments, 35% of trials fail", "screen: true",
             "each case alone");
  fmt::print("{0:<46} {1:>7} {2:>7} {3:>8} {1:>7} {2:>7} {3:>8}\n", "", "found", "false", "trials");
  bool meets_targets = true;
  for (const ScreenRow& row : screen_rows()) {
    fmt::print("{:<46}", row.label);
    for (const bool screen : {true, false}) {
      Experiment experiment = cases_to_try(row.cases);
      experiment.design = Triage{.screen = screen};
      const Scorecard card = score_triage(experiment, row.world, row.cure, kScreenRuns);
      fmt::print(" {:>7} {:>6.1f}% {:>8.1f}",
                 row.cure.empty() ? "" : fmt::format("{:.1f}%", card.cure_found * 100),
                 card.false_better * 100, card.mean_trials);
      meets_targets &= card.false_better <= 0.05;
      if (screen) meets_targets &= card.cure_found >= row.least_found && card.mean_trials <= row.most_trials;
    }
    fmt::print("\n");
    std::fflush(stdout);
  }
  return meets_targets;
}

}  // namespace
}  // namespace paceline::testing

int main() {
  return paceline::testing::benchmark_status([] {
    paceline::testing::measure();
    return paceline::testing::measure_screen();
  });
}
