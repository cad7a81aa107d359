#include <gmock/gmock.h>

#include <map>

#include "base/json.h"
#include "base/text.h"
#include "support/places.h"
#include "support/programs.h"
#include "support/source_lines.h"

namespace paceline::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using Words = std::vector<std::string>;

/// One traced run of faulty_job.py.
class Job {
 public:
  /// `job` is the script's arguments, and `launcher` what Python runs it with.
  Job(Words paceline, const std::string& job, const Words& launcher = {}) {
    paceline.insert(paceline.end(), {"--out", "out", "--", conda_prefix("pytorch") / "bin/python"});
    paceline.insert(paceline.end(), launcher.begin(), launcher.end());
    paceline.push_back(source_dir() / "tests/recorder/torch/faulty_job.py");
    for (const std::string_view word : split(job, ' ')) paceline.emplace_back(word);
    ran_ = run_paceline(paceline, {{"GLOO_SOCKET_IFNAME", "lo"}, {"OMP_NUM_THREADS", "1"}}, folder_.path());
  }

  const Ran& ran() const { return ran_; }
  fs::path out() const { return folder_ / "out"; }

  Value diagnosis(const fs::path& part = ".") const {
    return parse_json(run_paceline({"diagnose", "--json", out() / part}).out, "the diagnosis");
  }

  /// The status, the run's own findings if it has a result, and those of `diagnose` afterwards.
  std::string verdict() const {
    std::string text = "exit " + std::to_string(ran_.status);
    if (fs::exists(out() / "result.json"))
      text += findings_of(read_json(out() / "result.json")["cases"].items().front());
    return text + findings_of(diagnosis());
  }

  static std::string findings_of(const Value& holder) {
    std::string text;
    for (const Value& each : holder["findings"].items())
      text += ", " + each["kind"].text() + " " + to_json(each["ranks"]);
    return text;
  }

 private:
  TempDir folder_;
  Ran ran_;
};

std::string verdict_on(const std::string& job, const std::string& hang_timeout = "60s") {
  return Job({"run", "--hang-timeout", hang_timeout}, job).verdict();
}

std::string place_of(std::string_view code) {
  return first_place(source_dir() / "tests/recorder/torch/faulty_job.py", code);
}

TEST(TracedGloo, AWaitThatEndsIsNoFinding) {
  const Job job({"run", "--hang-timeout", "60s"}, "all_reduce late");
  EXPECT_EQ(job.verdict(), "exit 0");
  EXPECT_EQ(job.diagnosis()["ranks"].integer(), 3);
  EXPECT_EQ(verdict_on("requests late"), "exit 0");
}

TEST(TracedGloo, LeavesEveryKindOfCallAsItWasAndCountsIt) {
  const Job job({"trace"}, "everything none");
  ASSERT_EQ(job.verdict(), "exit 0") << job.ran().err;
  std::map<std::string, std::int64_t> calls;
  const Value diagnosis = job.diagnosis();
  for (const Value& row : diagnosis["operations"].items()) {
    calls[row["operation"].text()] += row["calls"].integer();
    if (row["operation"].text() != "gloo:scatter") continue;
    EXPECT_EQ(row["most_bytes"].integer(), 3 * 8);
    EXPECT_TRUE(row["sent_bytes"].is_null());
  }
  for (const char* name : {"gather", "scatter", "all_to_all", "sparse_all_reduce", "reduce", "barrier"})
    EXPECT_EQ(calls[std::string("gloo:") + name], 3) << name;
  EXPECT_EQ(calls["gloo:recv"], 4);
  EXPECT_FALSE(calls.contains("gloo:collective"));
  // PyTorch's own account is kept beside the tracer's.
  EXPECT_EQ(job.diagnosis("gloo")["ranks"].integer(), 3);
}

TEST(TracedGloo, NamesTheRankThatHangs) {
  EXPECT_EQ(verdict_on("all_reduce freezes", "5s"), "exit 1, hang [1], hang [1]");
  EXPECT_EQ(verdict_on("all_reduce times-out"), "exit 1, hang [1], hang [1]");
}

TEST(TracedGloo, NamesTheRankThatDies) {
  EXPECT_EQ(verdict_on("all_reduce segfaults"), "exit 1, crash [1], crash [1]");
  EXPECT_EQ(verdict_on("all_reduce raises"), "exit 1, crash [1], crash [1]");
  EXPECT_EQ(verdict_on("pipeline raises 4 2"), "exit 1, crash [2], crash [2]");
  EXPECT_EQ(verdict_on("overlapped aborts"), "exit 1, crash [1], crash [1]");
  const Job job({"trace"}, "all_reduce aborts");
  EXPECT_EQ(job.verdict(), "exit 1, crash [1]");
  EXPECT_THAT(to_json(job.diagnosis()["findings"]), HasSubstr("SIGABRT after gloo:all_reduce #4 on group 1"));
}

TEST(TracedGloo, NamesTheRankOutOfStepAndNotThePeerThatAborts) {
  EXPECT_EQ(verdict_on("loss skips"), "exit 1, mismatch [1], mismatch [1]");
  EXPECT_EQ(Job({"trace"}, "loss skips 4 0").verdict(), "exit 1, mismatch [0]");
  EXPECT_EQ(Job({"trace"}, "loss wrong-size 5 4").verdict(), "exit 1, mismatch [4]");
  EXPECT_EQ(Job({"trace"}, "loss wrong-type 3 2").verdict(), "exit 1, mismatch [2]");
}

TEST(TracedGloo, NamesTheRankOutOfStepUnderALauncher) {
  const Words torchrun = {"-m",
                          "torch.distributed.run",
                          "--nproc-per-node=3",
                          "--rdzv-backend=c10d",
                          "--rdzv-endpoint=127.0.0.1:0",
                          "--local-addr=127.0.0.1"};
  EXPECT_EQ(Job({"trace"}, "loss skips", torchrun).verdict(), "exit 1, mismatch [1]");
  EXPECT_EQ(Job({"run", "--trace", "--ranks", "3"}, "loss skips").verdict(),
            "exit 1, mismatch [1], mismatch [1]");
}

TEST(TracedGloo, NamesNeitherOfTwoRanksThatDisagree) {
  EXPECT_EQ(verdict_on("loss skips 2 1"), "exit 1, mismatch [], mismatch []");
  const Job job({"trace"}, "pipeline wrong-size");
  EXPECT_EQ(job.verdict(), "exit 1, crash []");
  EXPECT_THAT(to_json(job.diagnosis()["findings"]), HasSubstr("on a peer's message"));
}

TEST(TracedGloo, NamesTheStalledStageOfAPipeline) {
  const Job job({"run", "--hang-timeout", "5s"}, "pipeline stalls 4 2");
  EXPECT_EQ(job.verdict(), "exit 1, hang [2], hang [2]");
  EXPECT_THAT(to_json(job.diagnosis()["findings"]), HasSubstr("in gloo:recv from rank 2"));
  EXPECT_THAT(job.ran().out, HasSubstr(place_of("time.sleep(600)")));
  EXPECT_THAT(job.ran().out + job.ran().err, Not(HasSubstr("from outside")));
  EXPECT_EQ(verdict_on("pipeline times-out"), "exit 1, hang [1], hang [1]");
}

TEST(TracedGloo, NamesTheLineOfAMismatchThatHangs) {
  const Job job({"run", "--ranks", "3", "--hang-timeout", "5s"}, "all_reduce strays");
  EXPECT_EQ(job.verdict(), "exit 1, mismatch [1], mismatch [1]");
  EXPECT_THAT(job.ran().out, HasSubstr(place_of("# strays")));
}

TEST(TracedGloo, NamesAStragglerWithTheLineOfItsDataLoaderAndNotARankThatSaves) {
  const Job job({"run", "--ranks", "3", "--trace"}, "training starves");
  EXPECT_EQ(Job::findings_of(job.diagnosis()), ", straggler [1]");
  EXPECT_THAT(job.ran().out, HasSubstr(place_of("# reads slowly")));
  EXPECT_EQ(Job({"run", "--ranks", "3", "--trace"}, "training saves").verdict(), "exit 0");
}

TEST(UntracedGloo, NamesTheRankAndTheLineAtTheTimeLimit) {
  const Job job({"run", "--timeout", "25s"}, "pipeline stalls 4 2");
  EXPECT_EQ(job.verdict(), "exit 1, hang [2], hang [2]");
  EXPECT_THAT(job.ran().out, HasSubstr(place_of("time.sleep(600)")));
}

TEST(TracedGloo, BlamesNoRankThatWaitsInAnyKindOfMessage) {
  EXPECT_EQ(verdict_on("requests stalls 3 0", "5s"), "exit 1, hang [0], hang [0]");
  EXPECT_EQ(verdict_on("any_source stalls 3 2", "5s"), "exit 1, hang [2], hang [2]");
  // Rank 1 waits in a send to rank 3, and holds up rank 0's all-reduce.
  EXPECT_EQ(verdict_on("replicas stalls 4 3", "5s"), "exit 1, hang [3], hang [3]");
}

TEST(TracedGloo, ACollectiveThatIsUnderWayIsNoWait) {
  EXPECT_EQ(verdict_on("early none", "5s"), "exit 0");
  EXPECT_EQ(verdict_on("overlapped_stages stalls", "5s"), "exit 1, hang [1], hang [1]");
  EXPECT_EQ(verdict_on("overlapped_stages stalls 4 0", "5s"), "exit 1, hang [0], hang [0]");
  EXPECT_EQ(verdict_on("overlapped_stages times-out"), "exit 1, hang [1], hang [1]");
}

TEST(TracedGloo, ARankThatMayBeBlockedElsewhereMakesNoDeadlock) {
  const Job job({"run", "--hang-timeout", "5s"}, "overlapped_stages blocks");
  EXPECT_EQ(job.verdict(), "exit 1, hang [1], hang [1]");
  // Only the stacks show that it is blocked.
  fs::remove(job.out() / "trials/baseline/1/trace/stacks.node-0.json");
  EXPECT_EQ(Job::findings_of(job.diagnosis()), ", hang []");
  EXPECT_THAT(to_json(job.diagnosis()["findings"]), HasSubstr("unless rank 1 is blocked"));
}

}  // namespace
}  // namespace paceline::testing
