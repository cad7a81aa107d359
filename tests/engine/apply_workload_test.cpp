#include "engine/apply_workload.h"

#include <gtest/gtest.h>

#include "base/documents/yaml.h"
#include "support/expectations.h"
#include "support/places.h"

namespace paceline::testing {
namespace {

JobSpec workload_from(const std::string& yaml) {
  const Value document = parse_yaml(yaml, "w.yaml");
  JobSpec spec;
  read_job_keys(Field(document, "w.yaml"), {}, spec);
  return spec;
}

/// Judges a trial that ended as `ended` says, and whose nodes printed `printed`. The rules are stored first.
class WorkloadRules : public ::testing::Test {
 protected:
  Outcome judge(const std::string& yaml, const std::vector<std::string>& printed, Outcome ended = {}) const {
    engine::TrialOutput output{dir_.path()};
    for (int node = 0; const std::string& text : printed) {
      output.files.push_back({{dir_.write(std::to_string(node) + ".out", text)}, node, "stdout"});
      ++node;
    }
    output.files.push_back({{dir_.write("0.err", "on stderr\n")}, 0, "stderr"});
    output.files.push_back({{dir_.write("before.out", "in a step\n")}, 0, "", true});
    const JobSpec spec = workload_from(yaml);
    const JobSpec stored = workload_from(to_yaml(without_empty(job_keys_value(spec).entries())));
    EXPECT_TRUE(stored == spec);
    engine::apply_workload(stored, output, ended);
    const Value record = to_value(ended);
    return read_outcome(Field(record, "journal"));
  }

  static std::string steps(int count, int slow = 0) {
    std::string log;
    for (int step = 1; step <= count; ++step) {
      log += " iteration " + std::to_string(step) +
             "/ 100 | consumed samples: 1 | elapsed time per iteration (ms): " +
             (step <= slow ? "9000.0" : "100.0") + " | lm loss: 1.3E+01 |\n";
    }
    return log;
  }

  static Outcome timed_out() {
    return {.status = TrialStatus::kFailed,
            .cause = Cause::kTimeLimit,
            .evidence = "too late",
            .detectors = {{"tier1:timeout"}}};
  }

  TempDir dir_;
};

TEST_F(WorkloadRules, AForbiddenLineFailsATrialUnlessItIsExempt) {
  const std::string rule = "pass: {forbid: [{line: 'Error', unless: harmless, message: 'it said: {line}'}]}";
  EXPECT_EQ(judge(rule, {"a harmless Error\n"}).status, TrialStatus::kPassed);
  const Outcome outcome = judge(rule, {"a harmless Error\n", "a real Error\n"});
  EXPECT_EQ(outcome.status, TrialStatus::kFailed);
  EXPECT_EQ(outcome.cause, Cause::kUnknown);
  EXPECT_EQ(outcome.detectors.failures, std::vector<std::string>{"meta:pass_rule"});
  EXPECT_EQ(outcome.evidence, "it said: a real Error");
}

TEST_F(WorkloadRules, ACheckThatCannotBeMadeIsNotPassedInSilence) {
  const auto notes = [&](const std::string& sign) {
    return judge("pass: {forbid: [" + sign + "]}", {"done\n"}, {.metrics = {{"speed", 5}}}).notes;
  };
  EXPECT_TRUE(has_text(notes("{condition: sped > 9}").at(0), "that sped > 9, which was not checked"));
  EXPECT_TRUE(has_text(notes("{line: ERROR, file: stderror}").at(0), "has no file stderror"));
  dir_.write("a.log", "fine\n");
  dir_.write("b.log", "PK\3\4 an archive, which may hold the line\n");
  EXPECT_TRUE(has_text(notes("{line: ERROR, file: '*.log'}").at(0), "b.log, the data is an archive"));
  EXPECT_TRUE(notes("{condition: speed > 9}, {line: ERROR, file: stderr}, {file: core}").empty());
  EXPECT_EQ(judge("pass: {require: [{condition: sped > 1}]}", {"done\n"}).evidence,
            "the pass rule requires that sped > 1, but a metric that it names has no value");
}

TEST_F(WorkloadRules, AGroupNamedUnlessExcusesALineOnlyInTheFirstMatch) {
  const std::string rule = "pass: {forbid: [{line: 'ERROR|(?P<unless>expected)'}]}";
  std::string excused;
  for (int line = 0; line < 20; ++line) excused += "expected an ERROR\nas expected\n";
  EXPECT_EQ(judge(rule, {excused}).status, TrialStatus::kPassed);
  EXPECT_TRUE(has_text(judge(rule, {excused + "ERROR, expected no ERROR\n"}).evidence, "ERROR, expected no"));
}

TEST_F(WorkloadRules, AnExpressionMayNameANumericParameter) {
  const auto judged = [&](const std::string& params) {
    return judge("params: {" + params +
                     "}\nmetrics: {n: {pattern: 'did (\\d+)'}, share: {formula: n / params.n}}\n"
                     "pass: {require: [{condition: n >= params.n}]}",
                 {"did 4\n"});
  };
  EXPECT_EQ(judged("n: 4").status, TrialStatus::kPassed);
  EXPECT_EQ(judged("n: '2'").metric("share"), 2);
  EXPECT_EQ(judged("n: 5").evidence, "the pass rule requires that n >= params.n");
  EXPECT_TRUE(has_text(judged("n: all").evidence, "has no value"));
}

TEST_F(WorkloadRules, DamageThatIsAlreadyNotedIsNotNotedAgain) {
  const std::string rule = "pass: {forbid: [{line: ERROR}]}";
  const std::vector<std::string> printed = {"PK\3\4 an archive\n"};
  const std::vector<std::string> notes = judge(rule, printed).notes;
  ASSERT_EQ(notes.size(), 1U);
  EXPECT_EQ(judge(rule, printed, {.notes = notes}).notes, notes);
}

TEST_F(WorkloadRules, AnEarlierValueDoesNotStandInForALastOneThatIsNan) {
  const std::string rule = "metrics: {t: {pattern: 't (\\S+)', reduce: last}}";
  const Outcome ended_badly = judge(rule, {"t 5\nt nan\n"});
  EXPECT_EQ(ended_badly.metric("t"), std::nullopt);
  EXPECT_EQ(ended_badly.notes.size(), 2U);
  const Outcome recovered = judge(rule, {"t nan\nt 5\n"});
  EXPECT_EQ(recovered.metric("t"), 5);
  EXPECT_TRUE(has_text(recovered.notes.at(0), "not finite"));
  EXPECT_TRUE(has_text(judge(rule, {"t 900ms\n"}).notes.at(0), "no value for the metric t"));
}

TEST_F(WorkloadRules, EachKindOfSignIsLookedForWhereItSays) {
  dir_.write("node-1/results.csv", "a,b\n");
  const auto shows = [&](const std::string& sign) {
    return judge("pass: {require: [" + sign + "]}", {"done\n"}, {.metrics = {{"speed", 5}}}).evidence.empty();
  };
  for (const char* sign :
       {"{line: on stderr}", "{line: done, file: stdout}", "{line: in a step, file: every-step}",
        "{file: 'node-*/results.csv'}", "{line: '^a,', file: '*/*.csv'}", "{metric: speed}",
        "{condition: speed > 4}", "{any: [{metric: other}, {line: done}]}"})
    EXPECT_TRUE(shows(sign)) << sign;
  for (const char* sign : {"{line: on stderr, file: stdout}", "{line: in a step}", "{file: results.csv}",
                           "{line: done, file: absent.log}", "{metric: other}", "{condition: speed > 5}",
                           "{condition: other < 5}", "{any: [{metric: other}, {line: undone}]}"})
    EXPECT_FALSE(shows(sign)) << sign;
}

TEST_F(WorkloadRules, MetricsComeFromSamplesFiguresAndFormulas) {
  const Outcome outcome = judge(R"(
metrics:
  early: {of: step_time_ms, reduce: first}
  late_s: {of: step_time_ms, last: 10, reduce: max, scale: 0.001}
  any: {of: '*_time_ms', reduce: min}
  steady: {of: step_time_ms}
  _total: {pattern: 'rate (\S+)', reduce: max, across_nodes: sum}
  half: [{formula: absent / 2}, {formula: _total / 2}, {formula: '0'}]
  infinite: {formula: math.log(0)}
)",
                                {steps(8, 1) + "rate 1\nrate 2\n", "rate 10\n"});
  EXPECT_EQ(outcome.metrics,
            (std::map<std::string, double>{
                {"early", 9000}, {"late_s", 0.1}, {"any", 100}, {"steady", 100}, {"half", 6}}));
}

TEST_F(WorkloadRules, AllRulesAboutOneFileShareOneReadingOfIt) {
  const std::string log = steps(8) + "rate 3\nrate 5\nan Error, harmless\ndone\n";
  // A source gives its bytes only once.
  ByteSource source("0.out", log);
  const engine::TrialOutput output{dir_.path(), {{.log = {dir_.write("0.out", "unread"), 0, &source}}}};
  const JobSpec spec = workload_from(R"yaml(
metrics:
  steady: {of: step_time_ms}
  late: {of: '*_ms', last: 2}
  all: {of: '*', reduce: min}
  total: {pattern: 'rate (\S+)', reduce: sum, across_nodes: sum}
  first: {pattern: 'rate (\S+)', reduce: first}
pass:
  forbid: [{line: Error, unless: harmless}]
  require: [{line: Error}, {any: [{line: absent}, {line: done}]}]
)yaml");
  Outcome outcome;
  engine::apply_workload(spec, output, outcome);
  EXPECT_EQ(outcome.evidence, "");
  EXPECT_EQ(outcome.metrics, (std::map<std::string, double>{
                                 {"steady", 100}, {"late", 100}, {"all", 13}, {"total", 8}, {"first", 3}}));
}

TEST_F(WorkloadRules, AQuotedLineIsMaskedEvenWhereItIsCut) {
  const std::string secret = "head" + std::string(600, 's');
  dir_.write("own.log", "Error: " + secret + "\n");
  Outcome outcome;
  engine::apply_workload(workload_from("pass: {forbid: [{line: Error, file: own.log}]}"),
                         {.folder = dir_.path(), .secrets = {{secret}}}, outcome);
  EXPECT_TRUE(has_text(outcome.evidence, "forbids: Error: ********"));
}

TEST_F(WorkloadRules, APatternIsFoundAtEitherEndOfAHugeLine) {
  dir_.write("r.json", R"({"first": 1.5, "text": ")" + std::string(6 * kMebibyte, 'x') + R"(", "last": 2})");
  const Outcome outcome = judge(R"yaml(metrics:
  a: {pattern: '"first": ([\d.]+)', file: r.json, reduce: sum}
  b: {pattern: '"last": ([\d.]+)', file: r.json}
)yaml",
                                {});
  EXPECT_EQ(outcome.metrics, (std::map<std::string, double>{{"a", 1.5}, {"b", 2}}));
}

TEST_F(WorkloadRules, AToleratedTimeLimitIsRememberedAndNeedsEnoughSteps) {
  const std::string rule =
      "metrics: {pace: {of: step_time_ms, last: 10}}\npass: {tolerate: [time-limit], min_steps: 10, require: "
      "[{metric: pace}]}";
  const Outcome enough = judge(rule, {steps(30)}, timed_out());
  EXPECT_EQ(enough.status, TrialStatus::kPassed);
  EXPECT_EQ(enough.cut_short, "stopped at its time limit");
  EXPECT_EQ(enough.metric("pace"), 100);

  const Outcome few = judge(rule, {steps(3)}, timed_out());
  EXPECT_EQ(few.status, TrialStatus::kFailed);
  EXPECT_EQ(few.evidence, "no score from 3 of 10 steps: stopped at its time limit");
  EXPECT_EQ(few.metric("pace"), std::nullopt);
  EXPECT_EQ(judge(rule, {steps(3)}).metric("pace"), 100);
  EXPECT_EQ(judge(rule, {"nothing\n"}, timed_out()), timed_out());
}

TEST_F(WorkloadRules, OnlyWhatIsToleratedIsExcused) {
  Outcome nan{.status = TrialStatus::kFailed, .cause = Cause::kNan, .evidence = "loss nan"};
  EXPECT_EQ(judge("pass: {tolerate: [nan]}", {}, nan).status, TrialStatus::kPassed);
  EXPECT_EQ(judge("pass: {tolerate: [nan]}", {}, timed_out()).status, TrialStatus::kFailed);
  nan.detectors.failures = {"tier1:exit_nonzero"};
  EXPECT_EQ(judge("pass: {tolerate: [nan]}", {}, nan).status, TrialStatus::kFailed);
  Outcome hunted = timed_out();
  hunted.detectors.failures.emplace_back("custom:mine");
  EXPECT_EQ(judge("pass: {tolerate: [time-limit]}", {}, hunted).status, TrialStatus::kFailed);
}

TEST_F(WorkloadRules, MistakesAreRefusedWithTheirPlace) {
  for (const auto& [yaml, message] :
       {std::pair{"pass: {require: [{line: a, metric: b}]}",
                  "w.yaml:1: pass.require[0]: give exactly one of"},
        {"pass: {require: [{message: a}]}", "give exactly one of"},
        {"pass: {forbid: [{line: '('}]}", "not a usable regular expression"},
        {"pass: {forbid: [{metric: a, unless: b}]}", "there is none"},
        {"pass: {forbid: [{file: ../x}]}", "below the trial's folder"},
        {"pass: {forbid: [{metric: ''}]}", "pass.forbid[0].metric: expected the name of a metric"},
        {"pass: {forbid: [{line: a, message: {line}}]}", "pass.forbid[0].message: expected text"},
        {"metrics: {a: {of: ''}}", "metrics.a.of: expected the name of a metric"},
        {"pass: {tolerate: [network]}", "time-limit"},
        {"metrics: {a: {formula: 'b +'}}", "metrics.a.formula: expected a value"},
        {"metrics: {a: {formula: b, last: 3}}", "last"},
        {"metrics: {wall_time_s: {of: b}}", "measures this metric itself"},
        {"metrics: {a: {pattern: none}}", "needs one group"},
        {"metrics: {a: {of: b, file: x.log, across_nodes: sum}}", "one node"}}) {
    const std::string text = yaml;
    EXPECT_TRUE(has_text(refusal([&] { workload_from(text); }), message));
  }
}

}  // namespace
}  // namespace paceline::testing
