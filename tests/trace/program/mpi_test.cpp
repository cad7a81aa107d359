#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "base/json.h"
#include "base/text.h"
#include "job/finding.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

struct Plant {
  std::string fault;
  std::string pattern;
  int ranks;
  int culprit;
  std::string kind;
};

/// A program of `test-bin` under `mpirun` under `paceline trace`.
class TracedJob {
 public:
  TracedJob(int ranks, const std::string& program, std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(),
                     {paceline_program(), "trace", "--out", folder_ / "trace", "--", "mpirun", "--timeout",
                      "300", "-n", std::to_string(ranks), build_dir() / "test-bin" / program});
    const Descriptor output = open_to_write(folder_ / "output");
    pid_ = spawn({.arguments = std::move(arguments),
                  .environment = open_mpi_environment(),
                  .output = output.get(),
                  .errors = output.get(),
                  .own_session = true});
  }
  explicit TracedJob(const Plant& plant, int steps = 30)
      : TracedJob(plant.ranks, "faulty_job",
                  {plant.fault, std::to_string(plant.culprit), plant.pattern, std::to_string(steps)}) {}
  TracedJob(const TracedJob&) = delete;
  TracedJob& operator=(const TracedJob&) = delete;
  ~TracedJob() { stop(); }

  std::string output() const { return read_file(folder_ / "output"); }
  bool gets_under_way() const {
    return eventually([&] { return output().find("under way") != std::string::npos; }, 120);
  }
  /// mpirun now and then deadlocks on its way out, after its ranks are gone.
  void wait(double seconds = 90) {
    const pid_t pid = std::exchange(pid_, 0);
    if (eventually([&] { return waitpid(pid, nullptr, WNOHANG) != 0; }, seconds)) return;
    kill(-pid, SIGKILL);
    wait_for(pid);
  }
  void stop() {
    if (pid_ == 0) return;
    kill(pid_, SIGTERM);
    wait(20);
  }

  std::string verdict(std::vector<std::string> options = {}) const {
    options.insert(options.begin(), {"diagnose", "--json", folder_ / "trace"});
    const Ran ran = run_paceline(options);
    if (ran.status > 1) return ran.err;
    const Value document = parse_json(ran.out, "stdout");
    std::vector<std::string> headlines;
    for (const Finding& finding : read_findings(Field(document, "stdout").at("findings")))
      headlines.push_back(headline(finding));
    EXPECT_EQ(ran.status, headlines.empty() ? 0 : 1);
    return join(headlines, "; ");
  }
  std::string story() const { return run_paceline({"diagnose", folder_ / "trace"}).out + output(); }

 private:
  TempDir folder_;
  pid_t pid_ = 0;
};

std::string expected(const Plant& plant) { return plant.kind + " by rank " + std::to_string(plant.culprit); }
std::string name_of(const ::testing::TestParamInfo<Plant>& info) {
  std::string name = info.param.fault + "_in_" + info.param.pattern;
  std::ranges::replace(name, '-', '_');
  return name;
}

using MpiJobThatEnds = ::testing::TestWithParam<Plant>;
TEST_P(MpiJobThatEnds, GetsExactlyItsCulprit) {
  TracedJob job(GetParam());
  job.wait();
  EXPECT_EQ(job.verdict(), expected(GetParam())) << job.story();
  EXPECT_THAT(job.story(), ::testing::HasSubstr("MPI_COMM_WORLD"));
}
INSTANTIATE_TEST_SUITE_P(
    Planted, MpiJobThatEnds,
    ::testing::Values(Plant{"segfault", "world", 4, 2, "crash"}, Plant{"kill", "split", 4, 1, "crash"},
                      Plant{"abort", "split", 4, 3, "crash"}, Plant{"exit", "request", 3, 0, "crash"},
                      Plant{"type", "world", 3, 1, "mismatch"}, Plant{"slow", "world", 4, 0, "straggler"},
                      Plant{"slow", "split", 6, 3, "straggler"}, Plant{"slow", "request", 4, 2, "straggler"},
                      Plant{"slow", "ring", 4, 1, "straggler"}),
    name_of);

using MpiJobThatMayHang = ::testing::TestWithParam<Plant>;
TEST_P(MpiJobThatMayHang, GetsExactlyItsCulpritWhileItRunsAndAfter) {
  TracedJob job(GetParam());
  ASSERT_TRUE(job.gets_under_way()) << job.output();
  const auto is_found = [&] { return job.verdict({"--hang-after", "2s"}) == expected(GetParam()); };
  ASSERT_TRUE(eventually(is_found, 60)) << job.story();
  job.stop();
  EXPECT_TRUE(is_found()) << job.story();
}
INSTANTIATE_TEST_SUITE_P(
    Planted, MpiJobThatMayHang,
    ::testing::Values(Plant{"sleep", "split", 6, 3, "hang"}, Plant{"sleep", "request", 4, 0, "hang"},
                      Plant{"sleep", "ring", 4, 2, "hang"}, Plant{"stray-receive", "split", 4, 1, "hang"},
                      Plant{"finalize", "world", 3, 2, "hang"}, Plant{"operation", "world", 4, 3, "mismatch"},
                      Plant{"size", "split", 6, 4, "mismatch"}, Plant{"root", "world", 4, 2, "mismatch"}),
    name_of);

TEST(HealthyMpiJob, HasNoFindingWhileItRunsOrOnceItIsStopped) {
  TracedJob job({"none", "split", 4, 0}, 10'000'000);
  ASSERT_TRUE(job.gets_under_way()) << job.output();
  for (int look = 0; look < 3; ++look) EXPECT_EQ(job.verdict(), "") << job.story();
  job.stop();
  EXPECT_EQ(job.verdict(), "") << job.story();
}

TEST(HealthyMpiJob, HasNoFindingInTwentyRunsOnABusyMachine) {
  const std::jthread load([](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
    }
  });
  const std::vector<std::string> patterns = {"world", "split", "request", "ring"};
  for (std::size_t run = 0; run < 20; ++run) {
    TracedJob job({"none", patterns[run % patterns.size()], 3 + static_cast<int>(run % 3), 0});
    job.wait();
    EXPECT_EQ(job.verdict(), "") << job.story();
  }
}

TEST(HealthyMpiJob, HasNoFindingWhenTwoRanksSleepARandomTime) {
  for (int seed = 1; seed <= 10; ++seed) {
    TracedJob job(2, "paced_job", {"60", "work=0", "spread=20", "seed=" + std::to_string(seed)});
    job.wait();
    EXPECT_EQ(job.verdict(), "") << job.story();
  }
}

struct Pacing {
  std::string name;
  int ranks;
  std::vector<std::string> arguments;
  std::string verdict;
  /// A regular expression for the whole text.
  std::string story;
};

using PacedMpiJob = ::testing::TestWithParam<Pacing>;
TEST_P(PacedMpiJob, IsCalledWhatItIs) {
  TracedJob job(GetParam().ranks, "paced_job", GetParam().arguments);
  job.wait();
  EXPECT_EQ(job.verdict(), GetParam().verdict) << job.story();
  EXPECT_THAT(job.story(), ::testing::ContainsRegex(GetParam().story));
  EXPECT_THAT(job.story(), ::testing::Not(::testing::HasSubstr("unevenly")));
}
INSTANTIATE_TEST_SUITE_P(
    Planted, PacedMpiJob,
    ::testing::Values(
        Pacing{"checkpoint",
               3,
               {"80", "pause=300", "saver=0", "every=10"},
               "",
               "Rank 0 paused 8 times.*checkpoint"},
        Pacing{"checkpoint_between_barriers",
               2,
               {"80", "pause=300", "saver=1", "every=10", "barriers=1"},
               "",
               "Rank 1 paused 8 times.*checkpoint"},
        Pacing{"checkpoint_by_all",
               3,
               {"80", "pause=300", "every=10"},
               "",
               "Ranks 0-2 paused 8 times.*checkpoint"},
        Pacing{"collection_in_turn", 4, {"60", "pause=100", "turns=2"}, "", "rotate over ranks 0-3.*garbage"},
        Pacing{
            "collection_at_random", 4, {"60", "pause=100", "chance=8"}, "", "rotate over ranks 0-3.*garbage"},
        Pacing{"straggler_beside_checkpoint",
               3,
               {"60", "pause=300", "saver=0", "every=10", "slow=2", "extra=30"},
               "straggler by rank 2",
               "Rank 0 paused 6 times"},
        Pacing{"straggler_beside_collection",
               4,
               {"60", "pause=150", "chance=10", "slow=1", "extra=30"},
               "straggler by rank 1",
               "garbage"},
        Pacing{"straggler_of_two",
               2,
               {"40", "work=0", "spread=20", "slow=1", "extra=40"},
               "straggler by rank 1",
               "was late"},
        Pacing{"too_short", 2, {"4"}, "", "too few steps"}),
    [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace paceline::testing
