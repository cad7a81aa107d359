#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "support/places.h"
#include "trace/analysis/diagnose.h"

namespace paceline::trace {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::TempDir;
using ::testing::ThrowsMessage;

/// A report on 8 ranks, with a communicator of all in group 0 and two of 4 in group 1.
std::string text_report(const std::string& errors, const std::string& warnings) {
  return "NCCL version 2.27.3 compiled with CUDA 12.9\n\nJob summary\n===========\n\n"
         "  Nodes  Processes         GPUs  Processes     GPUs\n(total)   per node  per process    (total)  "
         "(total)\n"
         "      2          4            1          8        8\n\nCommunicators... (0.00s)\n=============\n\n"
         "    0         1         2         4         8         8   RUNNING  MISMATCH\n"
         "    1         2         1       3-4         4         8   RUNNING  MISMATCH\n\nErrors\n======\n\n" +
         errors + "\nWarnings\n========\n\n" + warnings;
}

std::string gap(const std::string& block, int leaders, int position, int pid, int count = 9) {
  return fmt::format(
      "{} MISMATCH\n  Communicator ranks have different AllReduce operation counts\n"
      "  {} ranks have launched up to operation {}\n"
      "  Rank {} has launched up to operation {} -- GPU 1 managed by process {} on node 192.0.2.7\n\n",
      block, leaders, count + 1, position, count, pid);
}

std::string json_communicator(const std::string& hash,
                              const std::vector<std::pair<int, int>>& pids_and_counts) {
  std::vector<std::string> ranks;
  ranks.reserve(pids_and_counts.size());
  for (const auto& [pid, count] : pids_and_counts) {
    ranks.push_back(fmt::format(
        R"({{"rank": {}, "host": "192.0.2.7", "pid": {}, "collective_counts": {{"AllReduce": {}}},)"
        R"( "status": {{"init_state": 0, "async_error": 0}}}})",
        ranks.size(), pid, count));
  }
  return fmt::format(R"({{"hash": "{}", "size": {}, "ranks": [{}], "missing_ranks": []}})", hash,
                     ranks.size(), join(ranks, ", "));
}

std::string json_report(const std::vector<std::string>& communicators) {
  return R"({"nccl_version": "2.30.7", "communicators": [)" + join(communicators, ", ") + "]}";
}

Diagnosis of_reports(const std::vector<std::string>& reports) {
  const TempDir folder;
  for (int number = 9; const std::string& report : reports)
    folder.write(fmt::format("ras-{}", number++), report);
  return diagnose_path(folder.path());
}

std::vector<std::string> headlines(const Diagnosis& diagnosis) {
  return mapped(diagnosis.findings, headline);
}

TEST(RasReports, TheRankThatIsBehindIsNamedHoweverTheFileWasSaved) {
  const std::string report = text_report("", gap("#0-0 (00ab)", 7, 5, 75));
  for (const std::string& saved :
       {report, "\xEF\xBB\xBF" + replaced(report, "\n", "\r\n"), fmt::format("OK\n{0}{0}", report)}) {
    const Diagnosis diagnosis = of_reports({saved});
    ASSERT_THAT(headlines(diagnosis), ElementsAre("hang by rank 5"));
    EXPECT_THAT(diagnosis.findings[0].hosts, ElementsAre("192.0.2.7"));
  }
  EXPECT_THAT([&] { of_reports({report.substr(0, report.find("Warnings"))}); },
              ThrowsMessage<InputError>(HasSubstr("cut short")));
}

TEST(RasReports, CountsThatMoveAreNoHang) {
  const Diagnosis diagnosis = of_reports(
      {text_report("", gap("#0-0 (00ab)", 7, 5, 75)), text_report("", gap("#0-0 (00ab)", 7, 5, 75, 30))});
  EXPECT_THAT(diagnosis.findings, IsEmpty());
  EXPECT_THAT(diagnosis.notes.front(), HasSubstr("The job moves"));
}

TEST(RasReports, OneMomentInBothFormsIsNoMovement) {
  const std::string json = json_report(
      {json_communicator("0xab",
                         {{70, 10}, {71, 10}, {72, 10}, {73, 10}, {74, 10}, {75, 9}, {76, 10}, {77, 10}}),
       json_communicator("0xcd", {{70, 3}, {71, 3}})});
  EXPECT_THAT(headlines(of_reports({json, text_report("", gap("#0-0 (00ab)", 7, 5, 75))})),
              ElementsAre("hang by rank 5"));
}

TEST(RasReports, APlaceInASmallerCommunicatorIsNotTakenForTheRank) {
  const Diagnosis diagnosis = of_reports({text_report("", gap("#1-1 (00cd)", 3, 1, 75))});
  ASSERT_THAT(headlines(diagnosis), ElementsAre("hang, rank unknown"));
  EXPECT_THAT(diagnosis.findings[0].evidence, HasSubstr("process 75 on 192.0.2.7"));
}

TEST(RasReports, ARankThatWaitsInAnotherCommunicatorIsAVictim) {
  const std::string report = json_report({json_communicator("0xa", {{70, 5}, {71, 5}, {72, 4}, {73, 4}}),
                                          json_communicator("0xb", {{72, 8}, {73, 7}})});
  EXPECT_THAT(headlines(of_reports({"OK\n" + report})), ElementsAre("hang by rank 3"));
}

TEST(RasReports, UnlistedLaggardsAreNotGuessed) {
  const std::string report = text_report(
      "",
      "#0-0 (00ab) MISMATCH\n  Communicator ranks have different AllReduce operation counts\n"
      "  Rank 2 has launched up to operation 10 -- GPU 2 managed by process 72 on node 192.0.2.7\n"
      "  7 ranks have launched up to operation 9\n");
  EXPECT_THAT(of_reports({report}).findings, IsEmpty());
  EXPECT_THAT(headlines(of_reports({report, report})), ElementsAre("hang, rank unknown"));
}

TEST(RasReports, ADeadProcessIsNamedOnce) {
  const Diagnosis diagnosis = of_reports({text_report(
      "DEAD\n  1 job process is considered dead (unreachable via the RAS network)\n"
      "  Process 76 on node 192.0.2.7 managing GPU 2\n\n#0-0 (00ab) INCOMPLETE\n"
      "  Missing communicator data from 1 rank\n  Rank 6 -- GPU 2 managed by process 76 on node 192.0.2.7\n",
      gap("#0-0 (00ab)", 6, 5, 75))});
  ASSERT_THAT(headlines(diagnosis), ElementsAre("hang by rank 6"));
  EXPECT_THAT(diagnosis.findings[0].evidence, HasSubstr("no answer from rank 6 on 192.0.2.7, as"));
}

TEST(RasReports, TheCorpusHasItsKnownAnswers) {
  SKIP_WITHOUT_CORPUS();
  const auto answer = [](const char* file) {
    return join(headlines(diagnose_path(testing::corpus_dir() / file)), "; ");
  };
  EXPECT_EQ(answer("reports/ras-mismatch.log"), "hang by rank 12");
  EXPECT_EQ(answer("tracing/ras/rccl_v2283_text_degraded.txt"), "hang by rank 6");
  // Rank 7 is missing, and rank 6 reports the error that a lost peer causes.
  EXPECT_EQ(answer("tracing/ras/rccl_v2289_json_degraded.json"), "hang by rank 7");
  EXPECT_EQ(answer("tracing/ras/rccl_v2283_text_healthy.txt"), "");
  EXPECT_EQ(answer("tracing/ras/rccl_v2289_json_healthy.json"), "");
}

}  // namespace
}  // namespace paceline::trace
