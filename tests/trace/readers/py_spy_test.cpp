#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"
#include "support/places.h"
#include "trace/analysis/diagnose.h"

namespace paceline::trace {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using testing::TempDir;

constexpr const char* kWaiting =
    "    barrier (torch/distributed/distributed_c10d.py:4881)\n    main (train.py:30)\n";
constexpr const char* kLoading = "    load (my data (old)/input.py:7)\n    main (train.py:28)\n";

std::string dump(int pid, const std::string& frames, int parent = 0) {
  return fmt::format(
      "Process {0}: python3 train.py --token=hunter2\nPython v3.12.3 (/usr/bin/python3.12)\n{1}\n"
      "Thread {0} (idle): \"MainThread\"\n{2}Thread {3} (idle): \"Thread-1\"\n    wait (threading.py:359)\n",
      pid, parent == 0 ? "" : fmt::format("Parent Process {}: python3\n", parent), frames, pid + 50);
}

Diagnosis of_dumps(const std::map<std::string, std::string>& files) {
  const TempDir folder;
  for (const auto& [name, text] : files) folder.write(name, text);
  return diagnose_path(folder.path());
}

std::vector<std::string> headlines(const Diagnosis& diagnosis) {
  return mapped(diagnosis.findings, headline);
}

TEST(PySpyDumps, TheRankThatDoesNotWaitIsNamedAndNoVariableIsKept) {
  const std::string with_locals =
      "    read (libc.so.6)\n    load (my data (old)/input.py:7)\n        Arguments:\n            key: "
      "\"hunter2 (a:1)\"\n"
      "    main (train.py:28)\n";
  const Diagnosis diagnosis =
      of_dumps({{"rank_0.txt", "\xEF\xBB\xBF" + replaced(dump(10, kWaiting), "\n", "\r\n")},
                {"rank_1.txt", dump(11, with_locals)},
                {"rank_2.txt", replaced(dump(12, kWaiting), "hunter2", std::string(5000, 'x'))}});
  ASSERT_THAT(headlines(diagnosis), ElementsAre("hang by rank 1"));
  EXPECT_EQ(
      to_json(diagnosis.findings[0].details["culprits"][0]["stack"]),
      R"([{"function":"load","file":"my data (old)/input.py","line":7},{"function":"main","file":"train.py","line":28}])");
  EXPECT_THAT(diagnosis.findings[0].evidence, HasSubstr("The other 2 wait in `barrier` (train.py:30)"));
  EXPECT_THAT(to_json(to_value(diagnosis)), Not(HasSubstr("hunter2")));
}

TEST(PySpyDumps, JsonReadsLikeText) {
  const std::string json =
      R"([{"pid": 11, "thread_id": 2, "thread_name": null, "os_thread_id": 61, "active": false,
      "owns_gil": false, "frames": [{"name": "wait", "filename": "/usr/lib/python3.12/threading.py", "line": 359}]},
     {"pid": 11, "thread_id": 1, "thread_name": "MainThread", "os_thread_id": null, "active": true, "owns_gil": true,
      "frames": [{"name": "load", "filename": "/job/input.py", "line": 7}]}])";
  const Diagnosis diagnosis = of_dumps({{"rank0.txt", dump(10, kWaiting)}, {"rank1.json", json}});
  ASSERT_THAT(headlines(diagnosis), ElementsAre("hang by rank 1"));
  EXPECT_THAT(diagnosis.findings[0].evidence, HasSubstr("holds the GIL in `load` (input.py:7)"));
}

TEST(PySpyDumps, ALaunchersTreeIsCountedAndSaidToBe) {
  const std::string tree = dump(9, "    launch_agent (torch/distributed/launcher/api.py:268)\n") +
                           dump(10, kWaiting, 9) + dump(20, "    select (selectors.py:415)\n", 10) +
                           dump(12, kWaiting, 9) + dump(11, kLoading, 9);
  const Diagnosis diagnosis = of_dumps({{"node.txt", tree}});
  EXPECT_EQ(diagnosis.ranks, 3);
  ASSERT_THAT(headlines(diagnosis), ElementsAre("hang by rank 1"));
  EXPECT_THAT(diagnosis.findings[0].evidence, HasSubstr("Rank 1 (process 11)"));
  EXPECT_THAT(diagnosis.findings[0].evidence, HasSubstr("these numbers only count them"));
}

TEST(PySpyDumps, AMomentOfAHealthyJobIsNoFinding) {
  EXPECT_THAT(of_dumps({{"rank0", dump(10, kWaiting)}, {"rank1", dump(11, kWaiting)}}).findings, IsEmpty());
  EXPECT_THAT(
      of_dumps({{"rank0", dump(10, kWaiting)}, {"rank1", dump(11, kLoading)}, {"rank2", dump(12, kLoading)}})
          .findings,
      IsEmpty());
  const Diagnosis twice = of_dumps({{"rank0", dump(10, kWaiting) + dump(10, kWaiting)},
                                    {"rank1", dump(11, kLoading) + dump(11, kWaiting)}});
  EXPECT_THAT(twice.findings, IsEmpty());
  EXPECT_THAT(twice.notes.front(), HasSubstr("The job moves"));
}

TEST(PySpyDumps, PodsWithOnePidAreNotTakenForOneRank) {
  EXPECT_THAT([] { of_dumps({{"all.txt", dump(7, kWaiting) + dump(7, kLoading)}}); },
              ::testing::ThrowsMessage<InputError>(HasSubstr("process 7 more than once")));
}

TEST(PySpyDumps, TwoFilesOfOneRankAreRefused) {
  EXPECT_THAT([] { of_dumps({{"a/rank0.txt", dump(7, kWaiting)}, {"b/rank0.txt", dump(8, kLoading)}}); },
              ::testing::ThrowsMessage<InputError>(HasSubstr("several files are dumps of rank 0")));
}

TEST(PySpyDumps, TheCorpusHasItsKnownAnswer) {
  SKIP_WITHOUT_CORPUS();
  EXPECT_THAT(headlines(diagnose_path(testing::corpus_dir() / "reports/pyspy-dumps")),
              ElementsAre("hang by rank 3"));
}

}  // namespace
}  // namespace paceline::trace
