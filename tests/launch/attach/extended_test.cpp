#include <gmock/gmock.h>

#include <csignal>

#include "base/json.h"
#include "base/lists.h"
#include "base/process_table.h"
#include "base/text.h"
#include "inspect/ranks.h"
#include "inspect/ras.h"
#include "launch/attach/faulty_job.h"
#include "testbeds/container_bed.h"
#include "testbeds/pretend_gpu/bed.h"

namespace paceline::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

std::vector<std::string> torchrun_of(const FaultyJob& job, int ranks) {
  return {conda_prefix("pytorch") / "bin/torchrun",
          "--nproc_per_node=" + std::to_string(ranks),
          "--master_addr=127.0.0.1",
          "--master_port=" + std::to_string(agent::reserve_port().number),
          job.source(),
          kJobsSecret};
}

std::vector<int> culprits_in(const Ran& ran) {
  const Value findings = parse_json(ran.out, "the answer")["findings"];
  EXPECT_THAT(findings.items(), SizeIs(::testing::Le(1))) << to_json(findings);
  return findings.items().empty() ? std::vector<int>{} : integers_of(findings.items().front()["ranks"]);
}

TEST(AttachToTorchrun, NamesEachFaultAndLeavesAHealthyJobAlone) {
  FaultyJob job("faulty_job.py", 4);
  const Started torchrun(torchrun_of(job, 4), job.variables());
  job.reach_by({std::to_string(torchrun.pid())});
  job.expect_healthy("data", 10);
  job.expect_healthy("pipeline", 10);

  const std::vector<inspect::Subject> subjects = inspect::find_ranks({torchrun.pid()}).subjects;
  ASSERT_TRUE(subjects.back().is_helper);
  job.reach_by({std::to_string(subjects.back().pid)});
  job.order("data");
  job.expect_each_named(kPyTorchFaults);

  job.order("leave");
  job.expect_right_results();
  ASSERT_TRUE(eventually([&] { return !inspect::find_ranks({torchrun.pid()}).absent_ranks.empty(); }));
  job.reach_by({std::to_string(torchrun.pid())});
  EXPECT_THAT(culprits_in(job.look()), ElementsAre(3));
}

TEST(AttachToDocker, NamesEachFaultFromTheHostAndFetchesDumps) {
  const Environment& bed = container_bed().variables;
  FaultyJob job("faulty_job.py", 3);
  std::vector<std::string> words = {"docker",         "run", "--rm", "--network=none", "--env=SERVE_DUMPS=1",
                                    "--env=USER=root"};
  for (const auto& [name, value] : job.variables()) extend(words, {"--env", join({name, value}, "=")});
  for (const std::string& folder :
       std::vector<std::string>{conda_prefix("pytorch"), job.source(), "/lib", "/lib64"})
    extend(words, {"--volume", join({folder, folder, "ro"}, ":")});
  extend(words, {"--volume=" + job.marks().string() + ":" + job.marks().string(), "localhost/busybox"});
  extend(words, torchrun_of(job, 3));
  const Started docker(words, bed);
  job.order("data");

  // `docker inspect` would give a pid of the bed's own namespace.
  const fs::path folder = fs::path(bed.at("DOCKER_CONFIG")).parent_path();
  const auto launchers = those(descendants(std::stoi(read_file(folder / "pid/engine"))), [](int pid) {
    return usage_of(pid).value_or(ProcessUsage{}).name == "pt_elastic";
  });
  job.reach_by({std::to_string(launchers.at(0))});
  job.expect_healthy("data", 1);
  EXPECT_THAT(folder_entries(job.evidence() / "flight-recorder"), SizeIs(3));
  job.expect_each_named(kPyTorchFaults);
  job.expect_healthy("pipeline", 1);
  job.order("end");
  job.expect_right_results();
}

TEST(FindingRanks, ThoseThatSpawnOrLightningStartHaveTheirOwnNumbers) {
  for (const std::string way : {"spawn", "lightning"}) {
    const TempDir folder;
    const Started job({conda_prefix("pytorch") / "bin/python3",
                       source_dir() / "tests/launch/attach/programs/self_started.py", way},
                      {{"GLOO_SOCKET_IFNAME", "lo"}, {"OMP_NUM_THREADS", "1"}}, folder.path());
    std::vector<inspect::Subject> ranks;
    for (int rank = 0; rank < 3; ++rank) {
      const fs::path file = folder / ("pid." + std::to_string(rank));
      ASSERT_TRUE(eventually([&] { return size_or_zero(file) > 0; }, 240)) << way;
      ranks.push_back({std::stoi(read_file(file)), rank});
    }
    for (const int pid : {job.pid(), ranks.back().pid}) {
      const auto jobs = inspect::find_jobs_around({pid});
      ASSERT_EQ(jobs.size(), 1U) << way;
      EXPECT_EQ(inspect::without_helpers(jobs[0].ranks.subjects), ranks) << way;
      EXPECT_EQ(jobs[0].ranks.ranks_are_guessed, way == "spawn");
    }
  }
}

/// An NcclJob runs the real NCCL on pretend GPUs, with RAS on the given port.
class NcclJob {
 public:
  NcclJob(const std::string& release, int port, const std::string& actions)
      : job_({"sh", "-fc", R"(exec "$0" "$1" 3 $2)", plain_python(),
              source_dir() / "tests/recorder/programs/real_nccl_job.py", actions},
             variables(release, port)) {
    EXPECT_TRUE(eventually([&] { return folder_entries(marks_.path()).size() == 3; }, 120));
  }

  std::vector<inspect::Subject> ranks() const { return inspect::find_ranks({job_.pid()}).subjects; }
  Ran look(const fs::path& out) const {
    return run_paceline({"attach", "--json", "--for", "2s", "--out", out, std::to_string(job_.pid())});
  }

 private:
  Environment variables(const std::string& release, int port) const {
    Environment all = {{"MARKS", marks_.path()},
                       {"NCCL_RAS_ENABLE", "1"},
                       {"NCCL_RAS_ADDR", "127.0.0.1:" + std::to_string(port)}};
    all.merge(pretend_gpu_environment(release));
    return all;
  }

  TempDir marks_;
  Started job_;
};

constexpr const char* kEndless = "all_reduce sync mark all_reduce+sync+sleep:20*100000";

class AttachToNccl : public ::testing::TestWithParam<std::string> {
 protected:
  std::vector<std::string> reports_in(const fs::path& name) const {
    return texts_of(read_json(out / name / "stacks.node-0.json")["ras_reports"]);
  }

  const TempDir out;
  const int port = agent::reserve_port().number;
};
INSTANTIATE_TEST_SUITE_P(Ras, AttachToNccl, ::testing::Values("2.27", "2.30"),
                         [](const auto& each) { return replaced(each.param, ".", "_"); });

TEST_P(AttachToNccl, NamesTheRankThatSkipsACollective) {
  const NcclJob job(GetParam(), port, "all_reduce+sync*5 mark 1@sleep:600000 all_reduce sync");
  EXPECT_THAT(culprits_in(job.look(out / "skip")), ElementsAre(1));
  const auto is_report = HasSubstr(GetParam() == "2.27" ? "MISMATCH" : "\"AllReduce\": 5");
  EXPECT_THAT(reports_in("skip"), ElementsAre(is_report, is_report));
}

TEST_P(AttachToNccl, FindsNothingUntilARankIsStopped) {
  const NcclJob job(GetParam(), port, kEndless);
  EXPECT_THAT(culprits_in(job.look(out / "healthy")), IsEmpty());
  EXPECT_THAT(reports_in("healthy"), SizeIs(2));
  kill(job.ranks().at(2).pid, SIGSTOP);
  EXPECT_THAT(culprits_in(job.look(out / "stopped")), ElementsAre(2));
  EXPECT_THAT(reports_in("stopped"),
              ::testing::Contains(HasSubstr(GetParam() == "2.27" ? "INCOMPLETE" : "unresponsive")));
}

TEST_P(AttachToNccl, NeverTakesTheAnswerOfAJobThatSharesThePort) {
  const NcclJob job(GetParam(), port, "all_reduce sync 1@all_reduce mark sleep:600000");
  const NcclJob other(GetParam(), port, "all_reduce sync 1@all_reduce mark sleep:600000");
  int reports = 0;
  for (int count = 0; count < 12; ++count) {
    const inspect::RasAnswer answer = inspect::ask_ras(job.ranks());
    reports += static_cast<int>(!answer.report.empty());
    if (answer.report.empty()) continue;
    EXPECT_THAT(answer.report, HasSubstr(" " + std::to_string(job.ranks().at(1).pid)));
  }
  EXPECT_GT(reports, 0);
}

}  // namespace
}  // namespace paceline::testing
