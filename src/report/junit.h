#pragma once

#include <string>
#include <vector>

#include "engine/result.h"

// This header writes JUnit XML, the form in which CI systems take results.
namespace paceline::report {

/// A TestCase is one test of a JUnit report.
struct TestCase {
  enum class Status { kPassed, kFailure, kError, kSkipped };

  /// Shown as its class.
  std::string group;
  std::string name;
  Status status = Status::kPassed;
  std::string kind;
  /// One line, on why it did not pass.
  std::string message;
  std::string details;
  double seconds = 0;
};

/// A TestSuite is a whole JUnit report.
struct TestSuite {
  std::string name;
  std::string summary;
  std::vector<TestCase> tests;
};

/// A test for each case, which fails when any of its trials did.
TestSuite test_suite(const engine::Result& result, const engine::RunState& state);

/// Call this before hours are spent. Throws InputError when `path` could not be written, or is a file of
/// another kind.
void check_junit_path(const fs::path& path);
void write_junit(const TestSuite& suite, const fs::path& path);

}  // namespace paceline::report
