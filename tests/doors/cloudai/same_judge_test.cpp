// The door, the journal and a native run of the stored experiment must agree on each trial.
#include <gtest/gtest.h>

#include "base/documents/csv.h"
#include "base/json.h"
#include "base/text.h"
#include "project.h"
#include "support/expectations.h"

namespace paceline::testing {
namespace {

/// Lists the outcomes in a run's journal, in the order in which the trials ended.
Value::List outcomes_in(const fs::path& run) {
  Value::List outcomes;
  const std::string journal = read_file(run / "journal.jsonl");
  for (const std::string_view line : split(trim(journal), '\n')) {
    if (const Value event = parse_json(line, "journal"); event["event"] == "ended")
      outcomes.push_back(event["outcome"]);
  }
  return outcomes;
}

/// A project whose PATH starts with programs of the test's own.
class CloudaiJudge : public ::testing::Test {
 protected:
  void install(const std::string& name, const std::string& script) const {
    fs::permissions(programs_.write(name, "#!/bin/bash\n" + script), fs::perms::owner_all);
  }

  Ran run_again(const CloudProject& project, const char* file = "experiment.yaml") const {
    fs::remove_all(project / "again");
    return run_paceline({"run", project.root() / file, "--out", "again"}, variables_, project / "");
  }

  TempDir programs_;
  Environment variables_ = {
      {"PATH", programs_.path().string() + ":" + environment_variable("PATH").value_or("")}};
};

constexpr const char* kNccl = "docker_image_url = '', subtest_name = 'all_reduce_perf'";
constexpr const char* kNcclHeading =
    "echo '#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong'\n";
constexpr const char* kNcclRest =
    "echo \"2048 512 float sum -1 20.00 0.10 0.15 0 ${T:-10}.00 0.20 0.30 0\"\n"
    "printf '# Out of bounds values : 0 OK\\n# Avg bus bandwidth : 0.2\\n'\n";

TEST_F(CloudaiJudge, TheDoorTheJournalAndANativeRunAgree) {
  const CloudProject project("scheduler = 'standalone'", variables_);
  for (const bool passes : {true, false}) {
    install("all_reduce_perf", std::string(kNcclHeading) + (passes ? kNcclRest : ""));
    const Ran door = project.run("run", inline_case("a", "NcclTest", kNccl));
    EXPECT_EQ(door.status, passes ? 0 : 1) << door.out << door.err;
    EXPECT_TRUE(has_text(row_of(door, "a"), passes ? "PASSED" : "FAILED"));
    const Value first = outcomes_in(project.root()).at(0);
    EXPECT_EQ(first["status"].text(), passes ? "passed" : "failed");
    EXPECT_TRUE(first["exit_code"].is_null());
    EXPECT_TRUE(has_text(row_of(door, "a"), first["evidence"].text()));

    EXPECT_EQ(run_again(project).status, door.status);
    const Value second = outcomes_in(project / "again").at(0);
    EXPECT_EQ(second["status"], first["status"]);
    EXPECT_EQ(second["evidence"].text(), first["evidence"].text());
    EXPECT_EQ(second["metrics"]["cloudai_latency_in_place"].number(), passes ? 10 : 0);
  }
}

TEST_F(CloudaiJudge, ANativeRunOfASweepGivesTheSameScores) {
  const CloudProject project;
  const Ran door = project.run(
      "run",
      bash_case("a",
                "echo performance: $X ttft_ms; echo performance: 2 tpot_ms; echo performance: 50 tokens/s",
                "extra_env_vars.X = ['3', '1', '0']\nagent_metrics = ['ttft_ms', 'tpot_ms', 'tokens/s']\n"
                "agent_reward_function = 'ai_dynamo_weighted_normalized'"));
  ASSERT_EQ(door.status, 0) << door.out << door.err;
  const CsvTable trajectory = read_csv(project.root() / "a/0/trajectory.csv");
  EXPECT_DOUBLE_EQ(std::stod(trajectory.rows.at(1).cells[2]), 0.45 * 0.3 + 0.1 * 0.01 + 0.45);
  EXPECT_EQ(trajectory.rows.at(2).cells[2], "-1.0");

  const Ran native = run_again(project);
  ASSERT_EQ(native.status, 0) << native.out << native.err;
  const Value result = read_json(project / "again/result.json");
  EXPECT_EQ(result["best"].text(), "a.step-2");
  for (const Value& each : result["cases"].items()) {
    const auto step = static_cast<std::size_t>(each["name"].text().back() - '1');
    const Value& reward = each["metrics"]["cloudai_reward"]["median"];
    EXPECT_DOUBLE_EQ(reward.is_null() ? -1 : reward.number(), std::stod(trajectory.rows.at(step).cells[2]));
  }
}

TEST_F(CloudaiJudge, ARunWhoseExperimentHasNoRuleResumesWithTheWorkloads) {
  const CloudProject project("scheduler = 'standalone'", variables_);
  // The second point interrupts Paceline, the grandparent of its shell. Later the third prints no table.
  install("all_reduce_perf", std::string(kNcclHeading) + R"sh(
if [[ $T == 5 && ! -e again ]]; then touch again; kill -INT "$(cut -d' ' -f4 /proc/$PPID/stat)"; sleep 60; fi
[[ $T != 1 ]] || exit 0
)sh" + kNcclRest);
  const std::string cases = inline_case("a", "NcclTest", kNccl, "extra_env_vars.T = ['9', '5', '1']");
  ASSERT_EQ(project.run("run", cases).status, 130);
  // Release 0.1.0 stored neither key.
  const std::string journal = project.read("journal.jsonl");
  Value start = parse_json(journal.substr(0, journal.find('\n')), "journal");
  Value experiment = start["experiment"];
  for (const char* key : {"pass", "metrics"}) {
    ASSERT_FALSE(experiment[key].is_null());
    experiment.erase(key);
  }
  write_file_atomically(
      project.root() / "journal.jsonl",
      std::string(trim(to_json(start.set("experiment", experiment)))) + journal.substr(journal.find('\n')));

  for (const Ran& ran : {project.run("run", cases, {"--resume", project.root()}),
                         project.run("generate-report", cases, {"--result-dir", project.root()})}) {
    EXPECT_TRUE(has_text(row_of(ran, "a step=1"), "PASSED"));
    EXPECT_TRUE(has_text(row_of(ran, "a step=3"), "FAILED"));
    EXPECT_TRUE(has_text(ran.out, "step 2, {'extra_env_vars.T': '5'}, with latency-in-place 5."));
  }
  EXPECT_EQ(read_json(project.root() / "result.json")["best"].text(), "a.step-2");
}

TEST(CloudaiScripts, ATrialOfAnotherRunWorksOnACopy) {
  const TempDir dir;
  const fs::path root = dir / "first";
  dir.write("first/a/0/env_vars.sh", "OUT=" + (root / "a/0").string());
  dir.write("first/cloudai_sbatch_script.sh",
            "source " + root.string() + "/$1/env_vars.sh; echo ran >$OUT/r.json; exit 7");
  const auto start = [&](const fs::path& trial, const char* folder) {
    make_directories(dir / trial);
    return run(
        {"bash", source_dir() / "data/cloudai_start_script.sh", root, folder, "shared", "r.json", "absent"},
        {{"PACELINE_TRIAL_DIR", dir / trial}});
  };
  EXPECT_EQ(start("second/trials/a/2", "a/1").status, 7);
  EXPECT_EQ(read_file(dir / "second/trials/a/2/r.json"), "ran\n");
  const Ran refused = start("third run/trials/a/1", "a/0");
  EXPECT_EQ(refused.status, 126);
  EXPECT_TRUE(has_text(refused.err, "need no quotes"));
  EXPECT_FALSE(fs::exists(root / "a/0/r.json"));

  for (const char* own : {"first/trials/a/1", "first/searches/b/trials/b/1"}) {
    EXPECT_EQ(start(own, "a/0").status, 7);
    EXPECT_EQ(read_file(dir / own / "r.json"), "ran\n");
    EXPECT_TRUE(fs::remove(root / "a/0/r.json"));
  }
}

}  // namespace
}  // namespace paceline::testing
