#include "base/documents/yaml.h"
#include "base/json.h"
#include "base/text.h"
#include "engine/search/spaces.h"
#include "experiment/experiment_file.h"
#include "experiment/space.h"
#include "launch/backend.h"
#include "launch/targets.h"
#include "support/expectations.h"

namespace paceline::testing {
namespace {

Experiment read(const std::string& yaml) {
  const Value document = parse_yaml(yaml, "e.yaml");
  Experiment experiment = read_experiment(Field(document, "e.yaml"), {});
  launch::check_target(experiment);
  return experiment;
}

std::string names_of_points(const Experiment& experiment) {
  const Space space(experiment.cases, *experiment.search());
  std::vector<std::string> names;
  for (const Point& point : *space.listed()) names.push_back(space.case_at(point, experiment.cases).name);
  return join(names, " ");
}

TEST(Sweep, VariesParametersVariablesAndNodesWithinItsConditions) {
  const Experiment experiment = read(R"(
command: [train, "--tp={tp}"]
params: {gpus: 4}
sweep: {tp: {from: 2, to: 8, times: 2}, env.proto: [1.10], nodes: [2, 1]}
where: [tp <= gpus * nodes and nodes >= 1, tp > 2 or nodes == 1]
goal: tokens_per_second)");
  EXPECT_EQ(
      names_of_points(experiment),
      "tp=2,proto=1.10,nodes=1 tp=4,proto=1.10,nodes=1 tp=4,proto=1.10,nodes=2 tp=8,proto=1.10,nodes=2");
  const Case last = Space(experiment.cases, *experiment.search()).case_at({2, 0, 1}, experiment.cases);
  EXPECT_EQ(last.job.nodes, 2);
  EXPECT_EQ(to_json(to_value(last.job.env)), R"({"proto":"1.10"})");
  EXPECT_EQ(experiment.goal()->direction, Direction::kHigherIsBetter);
  const std::string saved = to_yaml(to_value(experiment));
  EXPECT_EQ(to_yaml(to_value(read(saved))), saved);
  EXPECT_EQ(names_of_points(read(saved)), names_of_points(experiment));
}

TEST(Sweep, CasesAreOneMoreDimensionAndNamesNeverCollide) {
  EXPECT_EQ(names_of_points(search_of(
                "cases: [{name: a}, {name: b}]\nsweep: {A: ['1,B=2', x]}\nwhere: case == 'a' or A == 'x'")),
            R"(a,A="1,B=2" a,A=x b,A=x)");
}

TEST(Sweep, ConditionsReadSizesAndQuotedNumbersAsNumbers) {
  const auto points = [](const std::string& where) {
    return names_of_points(search_of("sweep: {X: [1G, 512K, 8M], P: ['0', '1']}\nwhere: \"" + where + "\""));
  };
  EXPECT_EQ(points("X <= '8M' and P != '1'"), "X=512K,P=0 X=8M,P=0");
  EXPECT_EQ(points("X == 8388608 and P in [1, 2]"), "X=8M,P=1");
  EXPECT_EQ(points("X not in ('8M', '1G') and 1 / P > 0"), "X=512K,P=1");
}

TEST(Sweep, WithoutAGoalItsPointsAreOrdinaryCases) {
  const Experiment experiment = read("command: [x]\nsweep: {N: [1, 2, 3]}\nwhere: N != 2\nbaseline: N=3");
  EXPECT_FALSE(experiment.search());
  ASSERT_EQ(experiment.cases.size(), 2U);
  EXPECT_EQ(experiment.baseline, 1U);
}

TEST(Sweep, MistakesAreNamed) {
  const std::string huge = "sweep: {A: {from: 1, to: 1000}, B: {from: 1, to: 1000}}\n";
  const std::pair<std::string, std::string> rows[] = {
      {"sweep: {tp: [1, 2]}", "e.yaml:2: sweep.tp: the job has no {tp}"},
      {"sweep: {A: [1, 1]}", "already in the list"},
      {"sweep: {A: 4}", "expected a list"},
      {"sweep: {A: []}", "1 to 1024 values"},
      {"sweep: {A: {from: 1, to: 1000000000000}}", "1 to 1024 values"},
      {"sweep: {nodes: [0]}", "whole numbers"},
      {"sweep: {HF_TOKEN: [abcdefgh]}", "secret"},
      {"sweep: {A: [1]}\nwhere: AA > 0", "e.yaml:3: where: unknown name AA"},
      {"sweep: {A: [1]}\nwhere: A > 1", "no point"},
      {"sweep: {A: [1, auto]}\nwhere: A < 2", "where: text is used as a number"},
      {"sweep: {A: [1]}\ncases: [{name: a}, {name: b, env: {A: 2}}]", "sets this too"},
      {"seed: '1'", "leave out the quotes"},
      {"where: A > 1", "there is none"},
      {"sweep: {A: [1]}\nsearch: {method: adaptive, budget: 5}", "needs a goal"},
      {"sweep: {A: [1]}\nsearch: adaptive", "budget: 40"},
      {"sweep: {A: [1]}\ngoal: score", "does not say whether more is better"},
      {huge + "goal: {maximize: x}", "more points than the limit"},
      {"sweep: {nodes: [1, 3]}\ngoal: {maximize: x}\ntarget: {ssh: {hosts: [a, b]}}",
       "at nodes=3: needs 3 nodes"},
      {"cases: [{name: a, depends: {start_after_end: b}}, {name: b, depends: {start_after_start: [c]}},\n"
       "  {name: c, depends: {start_after_end: b}}]",
       "no case can start: b waits for c waits for b"},
      {"cases: [{name: ring, depends: {stop_after_end: rign}}]", "no case has that name"},
      {"cases: [{name: a, depends: {stop_after_end: a}}]", "on itself"},
      {"stop_on_failure: true\ntrials: auto", "a fixed number"},
      {"cases: [{name: a, target: slurm}]", "a case's own target is local"}};
  for (const auto& row : rows)
    EXPECT_TRUE(has_text(refusal([&] { read("command: [x]\n" + row.first); }), row.second));
}

TEST(Dependencies, AreSavedAndMakeRoomForCasesThatOverlap) {
  const Experiment experiment = read(R"(
command: [x]
target: {slurm: {partition: p}}
cases:
  - {name: a, target: local}
  - {name: b, depends: {stop_after_end: a}, target: {slurm: {partition: q, time: 5m}}}
  - {name: c, depends: {start_after_end: [a, b]}})");
  EXPECT_EQ(trials_at_once(experiment), 2);
  const Experiment again = read(to_yaml(to_value(experiment)));
  EXPECT_TRUE(std::holds_alternative<Listed>(again.design));
  EXPECT_EQ(to_json(to_value(again.cases[2].depends)), R"({"start_after_end":["a","b"]})");
  EXPECT_TRUE(again.cases[0].target->is_local());
  Job job{.id = "j", .target = to_value(*again.cases[1].target)};
  const std::string script = launch::describe_submission(again, {"id", "run", "."}, job, "run");
  EXPECT_TRUE(has_text(script, "--partition=q"));
  EXPECT_TRUE(has_text(script, "--time=00:05:00"));
}

}  // namespace
}  // namespace paceline::testing
