#pragma once

#include <string>

#include "report/compare/comparison.h"
#include "report/junit.h"

// This header puts a Comparison into words, JSON and JUnit tests.
namespace paceline::report {

/// With a digit more than `format_number` gives, since a percent matters here: "100.3".
std::string measure_text(double number);
/// "+4.1%", "-0.3%", or "12 times" for a large ratio.
std::string change_text(double ratio);
/// "2%", "0.5%"
std::string threshold_text(double threshold);

/// Fills in the notes, the answer and the exit status. Throws InputError when there was nothing to compare.
void conclude(const Side& before, const Side& after, Comparison& comparison);

std::string terminal_view(const Comparison& comparison);
/// What `compare --json` prints.
Value to_value(const Comparison& comparison);
/// A test for each case and metric, and one for each caveat.
TestSuite test_suite(const Comparison& comparison);

}  // namespace paceline::report
