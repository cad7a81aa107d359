#include "report/junit.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "engine/run_folder.h"
#include "report/bisect_views.h"
#include "report/fleet_views.h"

namespace paceline::report {
namespace {

using Status = TestCase::Status;

std::string xml_line(std::string_view text) { return html_text(printable(text)); }

std::string xml_lines(std::string_view text) { return join(mapped(split(text, '\n'), xml_line), "\n"); }

bool went_wrong(const TestCase& test) {
  return test.status == Status::kFailure || test.status == Status::kError;
}

std::string test_element(const TestCase& test) {
  std::string text = fmt::format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">\n",
                                 xml_line(test.group), xml_line(test.name), test.seconds);
  if (went_wrong(test)) {
    text += fmt::format("      <{0} type=\"{1}\" message=\"{2}\">{3}</{0}>\n",
                        test.status == Status::kFailure ? "failure" : "error", xml_line(test.kind),
                        xml_line(test.message), xml_lines(test.details));
  }
  if (test.status == Status::kSkipped)
    text += fmt::format("      <skipped message=\"{}\"/>\n", xml_line(test.message));
  if (!went_wrong(test) && !test.details.empty())
    text += fmt::format("      <system-out>{}</system-out>\n", xml_lines(test.details));
  return text + "    </testcase>\n";
}

std::string details_of(const engine::CaseResult& each) {
  std::string text = fmt::format("verdict: {}\n", name_of(each.judgement.verdict));
  for (const auto& [name, estimate] : each.metrics)
    text += fmt::format("{}: {}\n", name, format_number(estimate.value));
  for (const engine::RepeatedFinding& found : each.findings)
    text += fmt::format("{}: {}\n", headline(found.finding), found.finding.evidence);
  for (const engine::Trouble& trouble : each.troubles) {
    text += fmt::format("{} ({}): {}\n", engine::trial_folder(each.name, trouble.trials.front()).string(),
                        name_of(trouble.cause), trouble.evidence);
  }
  return text;
}

TestCase test_of(const engine::CaseResult& each) {
  TestCase test{.name = each.name, .details = details_of(each)};
  const int trials = each.trials();
  const bool failed = each.failed > 0;
  const auto trouble = std::ranges::find(each.troubles, failed ? TrialStatus::kFailed : TrialStatus::kError,
                                         &engine::Trouble::status);
  if (trouble != each.troubles.end()) {
    test.status = failed ? Status::kFailure : Status::kError;
    test.kind = name_of(trouble->cause);
    test.message =
        fmt::format("{} of {} {}: {}", failed ? each.failed : each.errors, count_of(trials, "trial"),
                    failed ? "failed" : "could not run", trouble->evidence);
  } else if (trials == 0) {
    test.status = Status::kSkipped;
    test.message = !each.cleared_by.empty() ? "only cleared in the group " + each.cleared_by
                   : each.groups.empty()    ? "no trial ran"
                                            : "only tried in a group";
  }
  return test;
}

std::vector<TestCase> case_tests(const engine::Result& result, const engine::RunState& state) {
  std::map<std::string, double> seconds;
  for (const engine::Trial& trial : state.trials()) {
    if (trial.outcome)
      seconds[state.case_at(trial.case_index).name] += trial.outcome->metric(kWallTimeMetric).value_or(0);
  }
  std::vector<TestCase> tests;
  for (const engine::CaseResult& each : result.cases) {
    if (each.is_shown()) tests.emplace_back(test_of(each)).seconds = seconds[each.name];
  }
  return tests;
}

/// Such as /dev/stdout, which must be written to and not replaced.
bool is_stream_or_link(const fs::path& path) {
  std::error_code absent;
  return fs::is_symlink(path, absent) || fs::is_other(path, absent);
}

std::string to_junit(const TestSuite& suite) {
  const auto count = [&](Status status) {
    return std::ranges::count(suite.tests, status, &TestCase::status);
  };
  double seconds = 0;
  std::string tests;
  for (const TestCase& test : suite.tests) {
    seconds += test.seconds;
    tests += test_element(test);
  }
  const std::string totals =
      fmt::format(R"(name="{}" tests="{}" failures="{}" errors="{}" time="{:.3f}")", xml_line(suite.name),
                  suite.tests.size(), count(Status::kFailure), count(Status::kError), seconds);
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n  <testsuite {0} skipped=\"{1}\">\n"
      "{2}    <system-out>{3}</system-out>\n  </testsuite>\n</testsuites>\n",
      totals, count(Status::kSkipped), tests, xml_lines(suite.summary));
}

}  // namespace

TestSuite test_suite(const engine::Result& result, const engine::RunState& state) {
  TestSuite suite{.name = result.name,
                  .summary = result.answer,
                  .tests = result.fleet()    ? fleet_tests(result)
                           : result.bisect() ? bisect_tests(result)
                                             : case_tests(result, state)};
  for (TestCase& test : suite.tests) test.group = result.name;
  const bool shows_trouble = std::ranges::any_of(suite.tests, went_wrong);
  if (!result.finished || (result.exit_status != kExitGood && !shows_trouble)) {
    suite.tests.push_back({.group = result.name,
                           .name = "the run as a whole",
                           .status = Status::kError,
                           .kind = result.finished ? "no-result" : "unfinished",
                           .message = result.answer});
  }
  return suite;
}

void check_junit_path(const fs::path& path) {
  const std::string place = "--junit " + printable(path.string());
  std::error_code absent;
  if (!path.has_filename() || fs::is_directory(path, absent))
    throw InputError(place + ": name a file, such as " + (path / "junit.xml").string());
  if (is_stream_or_link(path)) return;
  if (fs::exists(path, absent) && fs::file_size(path, absent) > 0) {
    // `paceline compare --junit *.log` must not empty the first log.
    if (read_file_start(path, 4096).find("<testsuite") == std::string::npos)
      throw InputError(place + ": exists and is not JUnit XML; name another file, or remove it");
  }
  fs::path folder = fs::absolute(path).parent_path();
  while (!fs::exists(folder, absent) && folder.has_relative_path()) folder = folder.parent_path();
  if (!fs::is_directory(folder, absent))
    throw InputError(place + ": " + folder.string() + " is not a folder");
  if (access(folder.c_str(), W_OK) != 0)
    throw InputError(with_errno(place + ": cannot write in " + folder.string()));
}

void write_junit(const TestSuite& suite, const fs::path& path) {
  if (is_stream_or_link(path)) {
    write_all(open_to_write(path).get(), to_junit(suite), path);
    return;
  }
  make_directories(fs::absolute(path).parent_path());
  write_file_atomically(path, to_junit(suite));
}

}  // namespace paceline::report
