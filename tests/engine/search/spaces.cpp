#include "engine/search/spaces.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/documents/yaml.h"
#include "experiment/experiment_file.h"
#include "experiment/space.h"

namespace paceline::testing {
namespace {

double square(double x) { return x * x; }
double bump(double distance, double width) { return std::exp(-square(distance / width)); }

}  // namespace

Landscape parallel_layout() {
  return {
      "sweep: {TP: [1, 2, 4, 8], PP: [1, 2, 4, 8], MBS: [1, 2, 4, 8], RECOMPUTE: [none, selective, full], "
      "CP: [1, 2, 4]}\n"
      "where: TP * PP * CP <= 64\n",
      [](const Value& params) -> std::optional<double> {
        const double tp = params["TP"].number();
        const double pp = params["PP"].number();
        const double cp = params["CP"].number();
        const double mbs = params["MBS"].number();
        const std::string recompute = params["RECOMPUTE"].text();
        const double kept = recompute == "none" ? 1 : recompute == "selective" ? 0.55 : 0.15;
        if (130 / (tp * pp) + 90 * kept * mbs / (tp * cp) > 76) return std::nullopt;
        const double replicas = 64 / (tp * pp * cp);
        const double work = recompute == "none" ? 1 : recompute == "selective" ? 1.06 : 1.32;
        const double compute = work * (1 + 0.12 * tp * cp / mbs);
        const double traffic = 0.05 * (tp - 1) + 0.04 * (cp - 1) + 0.3 / (tp * pp);
        const double bubble = (pp - 1) * replicas * mbs / 512;
        return 800 / ((compute + traffic) * (1 + bubble));
      }};
}

Landscape collective_tuning() {
  return {
      "sweep: {ALGO: [Ring, Tree, NVLS], PROTO: [Simple, LL, LL128], CHANNELS: {from: 2, to: 64, times: 2},\n"
      "        BUCKET: {from: 16, to: 512, times: 2}, OVERLAP: [false, true]}\n",
      [](const Value& params) -> std::optional<double> {
        const std::string algorithm = params["ALGO"].text();
        const std::string protocol = params["PROTO"].text();
        const double channels = params["CHANNELS"].number();
        const double bucket = params["BUCKET"].number();
        const bool overlap = params["OVERLAP"].boolean();
        if (algorithm == "NVLS" && protocol != "Simple") return std::nullopt;
        if (bucket * (overlap ? 2 : 1) + 6 * channels > 700) return std::nullopt;
        const double peak = (algorithm == "Ring"   ? 1
                             : algorithm == "Tree" ? 0.85
                                                   : 1.25) *
                            (protocol == "Simple" ? 1
                             : protocol == "LL"   ? 0.5
                                                  : 0.93);
        const double latency = (algorithm == "Tree" ? 12 : 30) * (protocol == "Simple" ? 1 : 0.35);
        const double transfer = 0.6 * (1 + 8 / channels) / peak * (1 + latency / bucket);
        const double compute = 1 + (overlap ? 0.006 * channels : 0);
        return 1000 / (compute + transfer * (overlap ? 0.35 + bucket / 900 : 1));
      }};
}

Landscape ridge_and_hill() {
  return {"sweep: {X: {from: 0, to: 11}, Y: {from: 0, to: 11}, Z: {from: 0, to: 5}}\n",
          [](const Value& params) -> std::optional<double> {
            const double x = params["X"].number();
            const double y = params["Y"].number();
            const double z = params["Z"].number();
            if (x + y + z > 21) return std::nullopt;
            const double ridge = bump(x - y - 1, 2.5) * bump(x + y - 17, 9) * bump(z - 3, 6);
            const double hill = 0.84 * bump(x - 2, 5) * bump(y - 9, 5) * bump(z - 1, 6);
            return 200 * (1 + std::max(ridge, hill));
          }};
}

Landscape drawn_landscape(std::uint64_t seed) {
  constexpr std::size_t kFactors = 5;
  using Row = std::array<double, kFactors>;
  stats::Random random(stats::mix(seed, "landscape"));
  Row peak;
  Row steepness;
  Row memory;
  std::array<Row, kFactors> coupling{};
  for (std::size_t i = 0; i < kFactors; ++i) {
    peak[i] = 1.4 * random.uniform() - 0.2;
    steepness[i] = 0.15 + 0.7 * random.uniform();
    // What is fast tends to take memory.
    memory[i] = random.uniform() * (peak[i] > 0.5 ? 1 : -1);
    for (std::size_t j = 0; j < i; ++j) coupling[i][j] = random.below(2) == 0 ? 0.3 * random.normal() : 0;
  }
  return {"sweep: {A: [0, 1, 2, 3], B: [0, 1, 2, 3], C: [0, 1, 2, 3], D: [0, 1, 2], E: [0, 1, 2]}\n",
          [=](const Value& params) -> std::optional<double> {
            Row at;
            double used = 0;
            double slowdown = 0;
            for (std::size_t i = 0; i < kFactors; ++i) {
              at[i] = params.entries()[i].value.number() / (i < 3 ? 3 : 2);
              used += memory[i] * (at[i] - 0.5);
              slowdown += steepness[i] * square(at[i] - peak[i]);
              for (std::size_t j = 0; j < i; ++j) slowdown += coupling[i][j] * (at[i] - 0.5) * (at[j] - 0.5);
            }
            return used > 0.25 ? std::nullopt : std::optional(500 * std::exp(-slowdown));
          }};
}

Landscape vast_landscape(std::uint64_t seed, double hill_height) {
  constexpr std::size_t kFactors = 8;
  constexpr int kTop = 7;
  using Row = std::array<double, kFactors>;
  stats::Random random(stats::mix(seed, "vast"));
  Row peak;
  Row hill;
  Row steepness;
  Row slant;
  std::string sweep = "sweep:\n";
  for (std::size_t i = 0; i < kFactors; ++i) {
    peak[i] = static_cast<double>(random.below(kTop + 1));
    hill[i] = static_cast<double>(random.below(kTop + 1));
    steepness[i] = 0.15 + 0.7 * random.uniform();
    slant[i] = random.normal();
    sweep += fmt::format("  X{}: {{from: 0, to: {}}}\n", i, kTop);
  }
  return {sweep, [=](const Value& params) -> std::optional<double> {
            double used = 0;
            double from_peak = 0;
            double from_hill = 0;
            double previous = 0;
            for (std::size_t i = 0; i < kFactors; ++i) {
              const double level = params.entries()[i].value.number();
              const double off = (level - peak[i]) / kTop;
              used += peak[i] > kTop / 2.0 ? off : -off;
              from_peak += steepness[i] * (square(off) + square(off + slant[i] * previous));
              from_hill += steepness[i] * square((level - hill[i]) / kTop) * 2;
              previous = off;
            }
            if (used > 0.2) return std::nullopt;
            return kVastBest * std::max(std::exp(-from_peak), hill_height * std::exp(-from_hill));
          }};
}

Experiment search_of(const std::string& keys) {
  const Value document = parse_yaml("command: [train]\ngoal: {maximize: speed}\n" + keys, "e.yaml");
  return read_experiment(Field(document, "e.yaml"), {});
}

World world_of(const Landscape& landscape, double noise) {
  return [=](const Case& of, std::size_t, stats::Random& random) -> Outcome {
    const auto speed = landscape.speed(of.job.params);
    if (!speed) return {.status = TrialStatus::kFailed, .cause = Cause::kOutOfMemory};
    return {.metrics = {{"speed", *speed * (1 + noise * random.normal())}}};
  };
}

SearchScore score_search(const Landscape& landscape, const std::string& method, std::uint64_t seed,
                         int parallel) {
  const Experiment grid = search_of(landscape.sweep);
  const Space space(grid.cases, *grid.search());
  SearchScore score{.points = space.listed()->size()};
  double best = 0;
  for (const Point& point : *space.listed()) {
    const auto speed = landscape.speed(space.case_at(point, grid.cases).job.params);
    best = std::max(best, speed.value_or(0));
    score.failing_share += speed ? 0 : 1.0 / static_cast<double>(score.points);
  }
  const std::string keys =
      fmt::format("{}search: {{method: {}, budget: {}}}\ntarget: {{local: {{parallel: {}}}}}",
                  landscape.sweep, method, score.points / 10, parallel);
  const engine::Result result =
      engine::make_result(simulate(search_of(keys), seed, world_of(landscape)), "run");
  score.trials = result.trials;
  for (const engine::CaseResult& each : result.cases) score.failed_trials += each.failed;
  score.shortfall = shortfall_of(result, landscape, best);
  return score;
}

double shortfall_of(const engine::Result& result, const Landscape& landscape, double best) {
  return result.best ? 1 - *landscape.speed(result.cases[*result.best].params) / best : 1;
}

PointVerdicts score_verdicts(int points, const std::string& keys, double noise, double lead, int seeds) {
  const Landscape flat{
      fmt::format("sweep: {{N: {{from: 1, to: {}}}}}\n", points),
      [lead](const Value& params) { return 100 * (params["N"].integer() == 1 ? 1 + lead : 1); }};
  const Experiment experiment = search_of(flat.sweep + keys);
  PointVerdicts shares;
  int worse = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    const engine::Result result =
        engine::make_result(simulate(experiment, seed, world_of(flat, noise)), "run");
    bool false_slower = false;
    bool false_same = false;
    bool missed = false;
    for (const engine::CaseResult& each : result.cases) {
      const auto& [verdict, needed, ratio] = each.judgement;
      if (!ratio || !ratio->interval) continue;
      const double truth = *flat.speed(each.params) / *flat.speed(result.cases[*result.best].params);
      false_slower |= verdict == engine::Verdict::kSlower && truth >= 1;
      false_same |= verdict == engine::Verdict::kSame && std::abs(truth - 1) > experiment.goal()->tolerance;
      missed |= truth < ratio->interval->low || truth > ratio->interval->high;
      worse += truth < 1 ? 1 : 0;
      shares.found_slower += truth < 1 && verdict == engine::Verdict::kSlower ? 1 : 0;
    }
    shares.false_slower += false_slower ? 1.0 / seeds : 0;
    shares.false_same += false_same ? 1.0 / seeds : 0;
    shares.missed += missed ? 1.0 / seeds : 0;
  }
  shares.found_slower /= std::max(worse, 1);
  return shares;
}

}  // namespace paceline::testing
