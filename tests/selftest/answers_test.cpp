#include "selftest/answers.h"

#include <gmock/gmock.h>

#include "base/documents/yaml.h"

namespace paceline::selftest {
namespace {

using enum Grade;
using ::testing::HasSubstr;

Value yaml(const std::string& text) { return parse_yaml(text, "the sample"); }

TEST(SelftestAnswers, OnlyTheCulpritOrAnAllowedCannotTellIsRight) {
  struct Row {
    const char* diagnosis;
    Grade strict;
    Grade lenient;
  };
  for (const auto& [diagnosis, strict, lenient] : std::vector<Row>{
           {"findings: [{kind: hang, ranks: [1]}]", kPassed, kPassed},
           {"{findings: [], unmeasured: [straggler, hang]}", kWrong, kCannotTell},
           {"findings: [{kind: hang, ranks: []}]", kWrong, kCannotTell},
           {"{findings: [], unmeasured: []}", kWrong, kWrong},
           {"{findings: [], unmeasured: [straggler]}", kWrong, kWrong},
           {"{findings: [{kind: hang, ranks: [2]}], unmeasured: [hang]}", kWrong, kWrong},
           {"findings: [{kind: hang, ranks: [1, 2]}]", kWrong, kWrong},
           {"findings: [{kind: crash, ranks: [1]}]", kWrong, kWrong},
           {"findings: [{kind: crash, ranks: []}]", kWrong, kWrong},
           {"findings: [{kind: hang, ranks: [1]}, {kind: straggler, ranks: [0]}]", kWrong, kWrong}}) {
    EXPECT_EQ(judge_findings(yaml(diagnosis), "hang", false).grade, strict) << diagnosis;
    EXPECT_EQ(judge_findings(yaml(diagnosis), "hang", true).grade, lenient) << diagnosis;
  }
}

TEST(SelftestAnswers, AHealthyJobHasNoFinding) {
  EXPECT_EQ(judge_findings(yaml("{findings: [], unmeasured: [hang]}"), "", false).grade, kPassed);
  EXPECT_EQ(judge_findings(yaml("findings: [{kind: straggler, ranks: [1]}]"), "", false).text,
            "expected no finding, but got straggler by rank 1");
}

TEST(SelftestAnswers, TracingMustNotChangeResults) {
  const Value untraced = yaml("digests: {a: x, b: z}");
  EXPECT_EQ(judge_results({untraced}, {yaml("digests: {a: x}")}).grade, kPassed);
  EXPECT_THAT(judge_results({untraced, untraced}, {untraced, yaml("digests: {a: x, b: w}")}).text,
              HasSubstr("but got others on rank 1 in the step b"));
}

TEST(SelftestAnswers, CountsAreExactAndLeaveOutTheGpusRows) {
  const Value account = yaml("calls: [{operation: ncclAllReduce, bytes: 8, calls: 3}]");
  const auto with_calls = [&](const std::string& calls) {
    const std::string row = "{operation: ncclAllReduce, least_bytes: 8, most_bytes: 8, timing: ";
    const Value diagnosis =
        yaml("operations: [" + row + "enqueue, calls: " + calls + "}, " + row + "device, calls: 6}]");
    return judge_counts(diagnosis, {account, account}).grade;
  };
  EXPECT_EQ(with_calls("6"), kPassed);
  for (const char* calls : {"0", "5", "7"}) EXPECT_EQ(with_calls(calls), kWrong) << calls;
}

TEST(SelftestAnswers, TimesAreCloseOrOnAGpuWithheld) {
  // A call takes 15 ms on average, of which 10 ms move its 10 MB.
  const std::vector accounts = {yaml("times: [{when: plain, bytes: 10000000, seconds: [0.01, 0.02]}]"),
                                yaml("times: [{when: plain, bytes: 10000000, seconds: [0.02, 0.01]}]")};
  const auto grade = [&](const std::string& row, bool on_gpu = true) {
    const Value diagnosis =
        yaml("operations: [{least_bytes: 10000000, most_bytes: 10000000, calls: 4, " + row + "}]");
    return judge_times(diagnosis, accounts, on_gpu).grade;
  };
  EXPECT_EQ(grade("timing: device, seconds: 0.05, algbw_gbps: 1.2"), kPassed);
  EXPECT_EQ(grade("timing: device, seconds: 0.002, algbw_gbps: 1.0"), kWrong);
  EXPECT_EQ(grade("timing: device, seconds: 2.0, algbw_gbps: 1.0"), kWrong);
  EXPECT_EQ(grade("timing: device, seconds: 0.06, algbw_gbps: 30.0"), kWrong);
  EXPECT_EQ(grade("timing: device, seconds: null"), kCannotTell);
  EXPECT_EQ(grade("timing: enqueue, seconds: 0.06"), kCannotTell);
  EXPECT_EQ(grade("timing: blocking, seconds: null", false), kWrong);
}

TEST(SelftestAnswers, TelemetryMustSeeTheRanksAndAgreeWithTheVendor) {
  const auto grade = [](const std::string& more, const std::string& vendor_rows = "") {
    return judge_telemetry(yaml("[{rank: 0}, {rank: 1}, {rank: 2}, " + more + "]").items(), true, vendor_rows)
        .grade;
  };
  const std::string sample = "{gpu: 0, memory_bytes: 4294967296, temperature_celsius: 40}";
  EXPECT_EQ(grade(sample), kPassed);
  EXPECT_EQ(grade(sample, "0, 3700, 41\n1, 0, 90\n"), kPassed);
  EXPECT_EQ(grade(sample, "0, [N/A], 41\n"), kPassed);
  EXPECT_EQ(grade(sample, "0, 40000, 41\n"), kWrong);
  EXPECT_EQ(grade(sample, "0, 4096, 70\n"), kWrong);
  EXPECT_EQ(grade("{gpu: 0, memory_bytes: 4096}"), kWrong);
  EXPECT_EQ(grade("{gpu: 0, memory_bytes: 4294967296, power_watts: 412500}"), kWrong);
  EXPECT_EQ(grade("{warning: NVML does not start}"), kCannotTell);
  EXPECT_EQ(grade("{}"), kWrong);
  EXPECT_EQ(judge_telemetry({yaml("{rank: 0, memory_bytes: 4294967296}")}, false, "").grade, kWrong);
}

TEST(SelftestAnswers, DoctorMustFindWhatTheJobFinds) {
  const auto grade = [](const std::string& gpus, const std::string& nccl) {
    return judge_doctor(yaml("checks: [{name: kit, available: true}, {name: gpus, available: true, detail: " +
                             gpus + " usable}, {name: nccl, available: " + nccl + "}]"),
                        yaml("{gpus: 1, library: nccl, no_mpi: absent}"))
        .grade;
  };
  EXPECT_EQ(grade("1", "true"), kPassed);
  EXPECT_EQ(grade("16", "true"), kWrong);
  EXPECT_EQ(grade("1", "false"), kWrong);
}

}  // namespace
}  // namespace paceline::selftest
