#include <gmock/gmock.h>

#include <future>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "experiment/goal.h"
#include "ranks.h"
#include "workloads/fleet_checks.h"

namespace paceline::race {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using Names = std::vector<std::string>;

/// Runs the checks, and race, as processes of the helper or in an experiment.
class Checks : public ::testing::Test {
 protected:
  /// Runs one rank on each of `hosts`. A host with a name is a namespace of its own.
  WorkloadReport run_on(const Names& hosts, const std::string& check, const std::string& config,
                        const std::vector<Environment>& own = {}) {
    const ReservedPort port;
    std::vector<std::future<testing::Ran>> running;
    for (int rank = 0; rank < std::ssize(hosts); ++rank) {
      Names command;
      if (!hosts[rank].empty())
        command = {"unshare", "-ru", "sh", "-c", R"(hostname "$0" && exec "$@")", hosts[rank]};
      command.push_back(testing::build_dir() / "libexec/paceline/paceline-race");
      if (check != "race") command.push_back(check);
      extend(command, {to_json(parse_yaml(config, "config")), "--json"});
      Environment variables = rank < std::ssize(own) ? own[rank] : Environment();
      variables.insert(variables_.begin(), variables_.end());
      variables.merge(port.variables(rank, static_cast<int>(hosts.size())));
      running.push_back(std::async(std::launch::async, [=] { return testing::run(command, variables); }));
    }
    std::string out;
    std::string err;
    statuses_.clear();
    for (auto& each : running) {
      const testing::Ran ran = each.get();
      statuses_.push_back(ran.status);
      out += ran.out;
      err += ran.err;
    }
    if (out.empty()) throw RunError("there is no report: " + err);
    return report_from(out);
  }

  testing::Ran run_experiment(const std::string& text) {
    return testing::run_paceline({"run", folder_.write("e.yaml", text), "--out", "out"}, variables_,
                                 folder_.path());
  }

  /// The stand-in's `libraries` are all that the node has.
  void have_gpus(const std::string& libraries, int count) {
    variables_ = stand_in_gpus(libraries, folder_);
    variables_["STAND_IN_GPUS"] = variables_["PACELINE_GPUS"] = std::to_string(count);
    variables_["STAND_IN_ANY_GPU"] = "1";
  }

  static Names verdicts(const WorkloadReport& report) {
    return mapped(report.findings, [](const Finding& each) {
      return headline(each) + (each.hosts.empty() ? "" : " on " + each.hosts.front());
    });
  }

  testing::TempDir folder_;
  Environment variables_ = {{"CUDA_VISIBLE_DEVICES", ""}, {"ROCR_VISIBLE_DEVICES", ""}};
  std::vector<int> statuses_;
};

/// The same, on hosts with names of their own.
class ChecksOnHosts : public Checks {
 protected:
  void SetUp() override {
    if (testing::run({"unshare", "-ru", "hostname", "a"}).status != 0) GTEST_SKIP() << "no user namespaces";
  }
};

/// A config for a run of a few milliseconds, with these further keys.
std::string brief(const std::string& more = "") { return "{duration: 50ms, size_kib: 128, " + more + "}"; }

std::string brief_race(const std::string& more) {
  return "{transport: best, iterations: 8, h2d_tensor_size: 999, alltoall_tensor_size: 301, "
         "allreduce_tensor_size: 301, "
         "gemm_size: 8, gemm_layers: 2, shared_layer_weights: true, " +
         more + "}";
}

TEST_F(Checks, TheFleetsChecksPassAndGiveEveryMeasure) {
  const Value& checks = workloads::fleet_checks();
  const testing::Ran ran = run_experiment(to_json(Value::map({{"cases", checks["cases"]}})));
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  std::map<std::string, double> metrics;
  for (const auto& [name, ranks] : {std::pair{"compute", 1}, {"network", 2}, {"corruption", 2}}) {
    WorkloadReport report = find_workload_report(folder_ / "out/trials" / name / "1").value();
    EXPECT_EQ(report.ranks, ranks) << name;
    metrics.merge(report.metrics);
  }
  EXPECT_EQ(metrics.at("gpus"), 0);
  const Value fleet = workloads::with_fleet_checks(Value::map({{"fleet", true}}), false)["fleet"];
  EXPECT_EQ(fleet["measures"].items().size(), 4U);
  for (const Field& measure : Field(fleet, "checks").at("measures").items()) {
    const Goal goal = read_goal(measure);
    EXPECT_GT(metrics[goal.metric], 0) << goal.metric;
    EXPECT_EQ(goal.direction, direction_of(goal.metric)) << goal.metric;
  }
  EXPECT_EQ(unit_of("memory_gb_s"), "GB/s");
  for (const Value& each : checks["cases"].items()) EXPECT_FALSE(each["timeout"].is_null());
}

TEST_F(Checks, BadSettingsAreRefusedBeforeAnythingStarts) {
  for (const auto& [text, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"node-check\nnodes: 2", "node-check runs on 1 node, not 2"},
           {"link-check\nnodes: 3", "link-check runs on 2 nodes, not 3"},
           {"link-check\nranks: 4", "takes no ranks or launcher"},
           {"node-check\nconfig: {duraton: 1s}", "did you mean \"duration\""},
           {"node-check\nconfig: {size_kib: 1}", "e.yaml:2"},
           {"node-check\nconfig: {inject: {kind: stale}}", "bit_flip"},
           {"node-check\nconfig: {inject: {kind: slow, measure: latency}}", "memory"},
           {"link-check\nconfig: {inject: {kind: slow, factor: 0.5}}", "above 1"},
           {"link-check\nconfig: {inject: {kind: hang, factor: 2}}", "only a fault of kind slow"},
           {"link-check\nconfig: {inject: {kind: slow, peer: b}}", "a pair is a host and another"},
           {"race\nconfig: {inject: {kind: stale, host: ''}}", "expected a host's name"}}) {
    const testing::Ran ran = run_experiment("workload: " + text);
    EXPECT_EQ(ran.status, 2) << text;
    EXPECT_THAT(ran.err, HasSubstr(complaint)) << text;
    EXPECT_FALSE(fs::exists(folder_ / "out")) << text;
  }
}

TEST_F(Checks, AWrongResultFailsTheTrialAndNamesTheHost) {
  EXPECT_EQ(run_experiment("workload: node-check\nconfig: " + brief("inject: {kind: bit_flip}")).status, 1);
  const Value result = testing::read_json(folder_ / "out/result.json")["cases"].items().at(0);
  EXPECT_EQ(result["causes"].items().at(0)["cause"].text(), "wrong-results");
  EXPECT_THAT(texts_of(result["findings"].items().at(0)["hosts"]), ElementsAre(host_name()));
}

TEST_F(Checks, AFlakyFaultFollowsTheTrialsSeed) {
  int failures = 0;
  for (int seed = 0; seed < 12; ++seed) {
    variables_[kTrialSeedVariable] = std::to_string(seed);
    const std::string config = "{duration: 1ms, size_kib: 128, inject: {kind: bit_flip, probability: 0.5}}";
    const Names first = verdicts(run_on({""}, "node-check", config));
    EXPECT_EQ(verdicts(run_on({""}, "node-check", config)), first);
    failures += static_cast<int>(first.size());
  }
  EXPECT_GT(failures, 0);
  EXPECT_LT(failures, 12);
}

// The factors are far beyond what a busy machine does to the fastest repeats.
TEST_F(ChecksOnHosts, ASlowNodeIsSlowOnlyWhereItIsAimed) {
  const std::string config = brief("inject: {kind: slow, host: b, measure: memory, factor: 50}");
  const WorkloadReport spared = run_on({"bb"}, "node-check", config);
  const WorkloadReport struck = run_on({"b.example"}, "node-check", config);
  EXPECT_LT(struck.metrics.at("memory_gb_s") * 10, spared.metrics.at("memory_gb_s"));
  EXPECT_GT(struck.metrics.at("compute_gflops") * 10, spared.metrics.at("compute_gflops"));
  EXPECT_THAT(struck.notes, Contains(HasSubstr("is planted in the memory on b.example")));
  EXPECT_THAT(spared.notes, Not(Contains(HasSubstr("planted"))));
}

TEST_F(ChecksOnHosts, ASlowPairIsSlowOnlyTogether) {
  const std::string config = brief("inject: {kind: slow, host: a, peer: b, factor: 50}");
  const WorkloadReport spared = run_on({"a", "c"}, "link-check", config);
  EXPECT_THAT(spared.notes, Contains(HasSubstr("over TCP between a and c")));
  EXPECT_THAT(spared.notes, Not(Contains(HasSubstr("planted"))));
  for (const Names& hosts : {Names{"a", "b"}, {"b", "a"}}) {
    const WorkloadReport struck = run_on(hosts, "link-check", config);
    EXPECT_LT(struck.metrics.at("bandwidth_gb_s") * 5, spared.metrics.at("bandwidth_gb_s"));
    EXPECT_GT(struck.metrics.at("latency_us"), 5 * spared.metrics.at("latency_us"));
    EXPECT_THAT(struck.notes, Contains(HasSubstr("is planted on a with b")));
  }
}

TEST_F(ChecksOnHosts, ALinksFaultyEndIsNamed) {
  for (const auto& [kind, verdict] :
       {std::pair{"bit_flip", "corruption"}, {"hang", "hang"}, {"crash", "crash"}}) {
    const WorkloadReport report =
        run_on({"a", "b"}, "link-check",
               brief(std::string("transport: tcp, timeout: 2s, inject: {host: b, kind: ") + kind + "}"));
    EXPECT_THAT(verdicts(report), ElementsAre(std::string(verdict) + " by rank 1 (planted) on b"));
    EXPECT_THAT(report.metrics, IsEmpty());
    EXPECT_EQ(statuses_[0], 1);
  }
}

TEST_F(ChecksOnHosts, RaceNamesTheCorruptingHostOfTwo) {
  for (const std::string side : {"sender", "link", "receiver"}) {
    for (const std::string kind : {"bit_flip", "stale"}) {
      std::string fault = "inject: {host: b, kind: " + kind;
      fault += ", side: " + side + "}";
      EXPECT_THAT(verdicts(run_on({"a", "b"}, "race", brief_race(fault))),
                  ElementsAre("corruption by rank 1 (planted) on b"))
          << fault;
      EXPECT_THAT(verdicts(run_on({"b", "a"}, "race", brief_race(fault))),
                  ElementsAre("corruption by rank 0 (planted) on b"))
          << fault;
    }
  }
}

TEST_F(ChecksOnHosts, RacesRankCountsWithinTheHostAndOtherJobsAreSpared) {
  const std::string config = brief_race("inject: {kind: bit_flip, host: b, rank: 1, peer: a}");
  EXPECT_THAT(verdicts(run_on({"a", "a", "b", "b"}, "race", config)),
              ElementsAre("corruption by rank 3 (planted) on b"));
  EXPECT_THAT(verdicts(run_on({"a", "c"}, "race", config)), IsEmpty());
  EXPECT_THAT(verdicts(run_on({"b", "b", "c"}, "race", config)), IsEmpty());
  EXPECT_THAT([&] { run_on({"a", "b"}, "race", config); },
              ::testing::ThrowsMessage<RunError>(HasSubstr("which has only 1 rank")));
}

TEST_F(Checks, EachGpuIsMeasuredAndTheSlowestIsNamed) {
  for (const char* libraries : {"driver-only", "amd"}) {
    have_gpus(libraries, 3);
    const WorkloadReport report =
        run_on({""}, "node-check", brief("inject: {kind: slow, gpu: 1, measure: compute, factor: 10}"));
    EXPECT_THAT(verdicts(report), IsEmpty()) << libraries;
    EXPECT_EQ(report.metrics.at("gpus"), 3);
    EXPECT_GT(report.metrics.at("memory_gb_s"), 0);
    EXPECT_THAT(report.notes,
                Contains(AllOf(HasSubstr("compute: GPU 1 (Stand-in, 0000:01:00.0) is the slowest of 3"),
                               ContainsRegex("% below the others"))));
  }
}

TEST_F(Checks, TheKernelsFindOneBadBitOfAGpusMemory) {
  for (const char* libraries : {"driver-only", "amd"}) {
    have_gpus(libraries, 2);
    const WorkloadReport report =
        run_on({""}, "node-check", "{duration: 1ms, size_kib: 300}", {{{"STAND_IN_BAD_MEMORY_ON_GPU", "1"}}});
    ASSERT_THAT(verdicts(report), ElementsAre("corruption by rank 0 on " + host_name())) << libraries;
    EXPECT_THAT(report.findings[0].evidence, AllOf(HasSubstr("GPU 1"), HasSubstr("memory check: word 511")));
    EXPECT_FALSE(report.metrics.contains("memory_gb_s"));
  }
}

TEST_F(Checks, GpusThatCannotBeUsedFailTheNode) {
  have_gpus("driver-only", 2);
  for (const auto& [variable, value, evidence] : std::vector<std::array<std::string, 3>>{
           {"STAND_IN_BROKEN_GPU", "1", "GPU 1 (Stand-in, 0000:01:00.0) cannot be used: cuModuleLoadData"},
           {"STAND_IN_GPUS", "1", "shows 2 GPUs, but the driver offers only 1"},
           {"STAND_IN_GPUS", "0", "NVIDIA: the driver sees no GPU"},
           {"STAND_IN_DRIVER_FAILS", "1", "cuInit: unknown error"},
           {"LD_LIBRARY_PATH", "", "no GPU can be used"}}) {
    const WorkloadReport report = run_on({""}, "node-check", brief(), {{{variable, value}}});
    ASSERT_THAT(verdicts(report), ElementsAre("crash by rank 0 on " + host_name())) << variable;
    EXPECT_THAT(report.findings[0].evidence, HasSubstr(evidence));
    EXPECT_FALSE(report.metrics.contains("compute_gflops"));
    EXPECT_THAT(statuses_, ElementsAre(1));
  }
}

TEST_F(ChecksOnHosts, ALinkIsMeasuredBetweenEachPairOfGpus) {
  for (const auto& [libraries, name] : {std::pair{"nvidia", "NCCL"}, {"amd", "RCCL"}}) {
    have_gpus(libraries, 2);
    const WorkloadReport report = run_on(
        {"a", "b"}, "link-check", brief("inject: {kind: slow, gpu: 1, measure: bandwidth, factor: 100}"));
    EXPECT_THAT(statuses_, ElementsAre(0, 0));
    EXPECT_GT(report.metrics.at("latency_us"), 0);
    EXPECT_THAT(report.notes,
                Contains(HasSubstr(std::string("through ") + name + " between a and b, on 2 pairs")));
    EXPECT_THAT(report.notes, Contains(HasSubstr("from a's GPU 1 to b's GPU 1")));
  }
}

TEST_F(ChecksOnHosts, DamageInTransitBlamesNeitherEnd) {
  have_gpus("nvidia", 1);
  variables_["STAND_IN_LOSES_DATA_ON_RANK"] = "1";
  const WorkloadReport report = run_on({"a", "b"}, "link-check", brief());
  ASSERT_THAT(verdicts(report), ElementsAre("corruption, rank unknown"));
  EXPECT_THAT(report.findings[0].evidence, HasSubstr("from a's GPU 0 reached b's GPU 0"));
}

TEST_F(ChecksOnHosts, BothEndsFallBackToTcpWhenOneLacksTheLibraries) {
  have_gpus("nvidia", 2);
  const std::vector<Environment> own = {{}, {{"STAND_IN_GPUS", "0"}}};
  EXPECT_THAT(run_on({"a", "b"}, "link-check", brief(), own).notes,
              Contains(HasSubstr("over TCP between a and b, and not between GPUs: on b")));
  EXPECT_THAT(run_on({"a", "b"}, "link-check", brief("transport: nccl"), own).findings.at(0).evidence,
              HasSubstr("transport nccl cannot be used: on b"));
  EXPECT_THAT(run_on({"a", "b"}, "race", brief_race(""), own).notes,
              Contains(HasSubstr("no GPU is tested: on b")));
  EXPECT_THAT(statuses_, ElementsAre(0, 0));
}

TEST_F(Checks, RacesBestTransportUsesTheGpusWithOrWithoutBlas) {
  have_gpus("nvidia", 2);
  EXPECT_THAT(run_on({"", ""}, "race", brief_race("")).notes, IsEmpty());
  const fs::path libraries = variables_["LD_LIBRARY_PATH"];
  for (const char* name : {"libcublas.so.13", "libcublas.so.12", "libcublas.so"})
    folder_.write(fs::path("lib") / name, "");
  const Environment without_blas = {
      {"LD_LIBRARY_PATH", (folder_ / "lib").string() + ":" + libraries.string()}};
  EXPECT_THAT(run_on({"", ""}, "race", brief_race(""), {{}, without_blas}).notes,
              Contains(HasSubstr("no compute load")));
  EXPECT_THAT(statuses_, ElementsAre(0, 0));
}

}  // namespace
}  // namespace paceline::race
