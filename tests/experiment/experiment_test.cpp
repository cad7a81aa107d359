#include "base/documents/yaml.h"
#include "base/json.h"
#include "experiment/experiment_file.h"
#include "experiment/expression.h"
#include "launch/make_job.h"
#include "support/expectations.h"
#include "support/places.h"

namespace paceline {
namespace {

using testing::has_text;
using testing::refusal;

Experiment read(const std::string& yaml, const Registry& registry = load_registry({})) {
  const Value document = parse_yaml(yaml, "e.yaml");
  Experiment experiment = read_experiment(Field(document, "e.yaml"), registry);
  for (const Case& each : experiment.cases) launch::check_case(each, experiment);
  return experiment;
}

std::string why_not(const std::string& yaml) {
  return refusal([&] { read(yaml); });
}

TEST(Experiment, MitigationsBeatSharedVariablesAndACasesOwnBeatBoth) {
  const Experiment experiment = read(R"(
command: [x]
env: {NCCL_PROTO: LL, HSA_XNACK: 0, KEPT: 1.10}
cases: [{name: a}, {name: b, mitigations: [nccl_proto_simple, xnack], env: {HSA_XNACK: 2}}])");
  EXPECT_EQ(to_json(to_value(experiment.cases[1].job.env)),
            R"({"NCCL_PROTO":"Simple","HSA_XNACK":"2","KEPT":"1.10"})");
}

TEST(Experiment, TheSavedFormReadsBackTheSameWithNoRegistry) {
  const Experiment first = read(R"yaml(
name: "a \"name\"\nwith lines"
command: [run, "--tp={tp}", {shell: $HOME}]
params: {tp: 2, version: 1.10, flag: on}
nodes: 2
ranks_per_node: auto
env: {A: "1", NCCL_PROTO: LL, P: {shell: "/src:$P"}, T: {secret: MY_TOKEN}}
mitigations: [nccl_no_ll128]
timeout: 30m
trace: {full: true}
hang_timeout: 20s
trials: 3
stop_after: {events: 2}
goal: {maximize: speed, tolerance: 5%}
retain: {passed: log}
before: [echo hi, {name: server, command: [serve], background: true, ready: {port: 80}}]
detectors: {disable: [Tier3], patterns: [{id: p, regex: "x(?P<n>\\d)", condition: "int(capture['n']) > 1"}]}
baseline: b
cases:
  - {name: a, trials: 5, timeout: null, mitigations: [nccl_proto_simple]}
  - {name: b, env: {A: "2"}, ranks: 4, params: {tp: 4}}
  - {name: c, workload: race, config: {mode: ddp}}
)yaml");
  const Experiment second = read(to_yaml(to_value(first)), {});
  EXPECT_EQ(to_json(to_value(second)), to_json(to_value(first)));
  ASSERT_EQ(second.cases.size(), 3U);
  for (std::size_t i = 0; i < 3; ++i) {
    EXPECT_EQ(to_json(to_value(launch::make_job(second.cases[i], second))),
              to_json(to_value(launch::make_job(first.cases[i], first))));
  }
  EXPECT_EQ(second.baseline, 1U);
  EXPECT_EQ(second.cases[0].job.timeout, std::nullopt);
  EXPECT_EQ(second.cases[1].job.timeout, 1800);
}

TEST(Experiment, OnlyDeclaredParametersAreReplaced) {
  const Value params = read("command: x\nparams: {tp: 2, v: 1.10, inner: '{tp}'}").cases[0].job.params;
  EXPECT_EQ(launch::with_params("{tp} ${tp} {other} {{v}} {inner} {", params),
            "2 ${tp} {other} {1.10} {tp} {");
}

TEST(Experiment, RaceGetsASizeThatItAllows) {
  const Experiment experiment = read("workload: race\nconfig: {inject: {kind: stale, rank: 4}}");
  const Job job = launch::make_job(experiment.cases[0], experiment);
  EXPECT_EQ(job.ranks_per_node, std::nullopt);
  EXPECT_EQ(job.fewest_ranks_per_node, 5);
}

TEST(Experiment, BadInputNamesLineKeyAndMend) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"command: x\ntrails: 3", "e.yaml:2: trails: unknown key (did you mean \"trials\"?)"},
      {"command: x\ntrials: 0", "e.yaml:2: trials: expected at least 1"},
      {"command: x\ntrials: many", "a whole number or auto"},
      {"command: x\ntimeout: soon", "e.yaml:2: timeout: expected a time"},
      {"command: x\ncases:\n- name: a\n  mitigations: [xnak]",
       "e.yaml:4: cases[0].mitigations[0]: unknown mitigation \"xnak\" (did you mean \"xnack\"?)"},
      {"command: x\nmitigations: [hsa_enable_cache, hsa_disable_cache]",
       "set HSA_DISABLE_CACHE to different values"},
      {"command: x\ncases: [{name: a}, {name: a}]", "an earlier case has this name"},
      {"command: x\nbaseline: bse\ncases: [{name: base}]", "did you mean \"base\""},
      {"command: x\nenv: {A B: 1}", "a variable's name"},
      {"command: x\nenv: {A: }", "a value is missing"},
      {"command: x\nenv: {RANK: 1}", "Paceline sets this"},
      {"command: [x, {tp}]", "put \"{tp}\" in quotes"},
      {"command: []", "the command is empty"},
      {"name: x", "nothing to run"},
      {"", "the file is empty"},
      {"command: x\nnodes: 2\nranks: 3", "cannot be shared evenly"},
      {"command: x\nhang_timeout: 5s", "needs trace: true"},
      {"workload: race\nranks: 1", "needs at least 2 ranks"},
      {"workload: race\nconfig:\n  mode: fsdb", "e.yaml:3: mode:"},
      {"format: 99\ncommand: x", "newer Paceline"}};
  for (const auto& [yaml, message] : cases) EXPECT_TRUE(has_text(why_not(yaml), message)) << yaml;
}

TEST(Experiment, TooManyCasesAreRefused) {
  Value document = Value::map({{"command", "x"}, {"cases", Value::List(kMaxCases + 1)}});
  EXPECT_TRUE(has_text(refusal([&] { read_experiment(Field(document, "e"), {}); }), "limit of 10000"));
  document.set("cases", Value::List(kMaxCases)).set("command", std::string(100'000, 'x'));
  EXPECT_TRUE(has_text(refusal([&] { read_experiment(Field(document, "e"), {}); }), "limit of 64 MiB"));
}

TEST(Experiment, LiteralSecretsLeaveTheSavedForm) {
  Experiment experiment = read(
      "command: x\nenv: {HF_TOKEN: first-value}\ncases: [{name: a}, {name: b, env: {HF_TOKEN: "
      "other-value}}]");
  EXPECT_EQ(hide_literal_secrets(experiment), (std::vector<std::string>{"HF_TOKEN", "HF_TOKEN_2"}));
  EXPECT_FALSE(has_text(to_json(to_value(experiment)), "-value"));
  EXPECT_EQ(launch::make_job(experiment.cases[1], experiment).secrets,
            (Environment{{"HF_TOKEN_2", "other-value"}}));
}

TEST(Registry, AFileMayReusePacelinesNamesButNotAortas) {
  const testing::TempDir dir;
  const auto with = [&](const char* name) {
    return load_registry({dir.write(
        "m.json", std::string(R"({"version": 1, "mitigations": {")") + name + R"(": {"A": "1"}}})")});
  };
  EXPECT_EQ(to_json(to_value(with("nccl_p2p_disable").mitigation("nccl_p2p_disable", "").variables)),
            R"({"A":"1"})");
  EXPECT_TRUE(has_text(refusal([&] { with("xnack"); }), "already defined by aorta"));
}

TEST(Registry, TryingAllLeavesOutWhatOnlyRestatesDefaults) {
  std::string names;
  for (const Case& each : read("command: x\ntry: all").cases) names += " " + each.name;
  EXPECT_TRUE(has_text(names, " hsa_disable_cache"));
  EXPECT_FALSE(has_text(names, " hsa_enable_cache"));
  EXPECT_FALSE(has_text(names, " none"));
}

TEST(Expression, EvaluatesAsPythonDoes) {
  const Expression::Names names = {{"n", 7.0}, {"c.loss", "nan"}, {"c.count", " 12"}};
  const auto holds = [&](const char* text) { return Expression(text, {"n"}, {"c"}).holds(names); };
  for (const char* truth :
       {"1 < n <= 7 != 8", "-n // 2 == -4", "n - 2 - 3 == 2", "1 + 2 * 3 == n", "not n == 1 and (0 or 'x')",
        "math.isnan(float(c['loss']))", "int(c[\"count\"]) / 8 == 1.5", "len(c['loss']) == 3 if n else False",
        "c['loss'] + 's' == 'nans'", "n > 1 or c['absent']"}) {
    EXPECT_TRUE(holds(truth)) << truth;
  }
  for (const char* falsehood :
       {"1 < n < 5", "n / 0 or True", "not c['absent']", "c['loss'] > 1", "int(c['loss']) or 1", "''"}) {
    EXPECT_FALSE(holds(falsehood)) << falsehood;
  }
  for (const char* bad : {"", "n +", "open('x')", "n ** 2", "c[0]", "n in c", "(n", "'open", "n.real"}) {
    EXPECT_THROW(holds(bad), InputError) << bad;
  }
}

}  // namespace
}  // namespace paceline
