#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "job/finding.h"

// This header puts call stacks into words, in the same way for every view.
namespace paceline::report {

/// A ShownStack is a stack with the ranks that have it. Its lines are safe to print, and innermost first.
struct ShownStack {
  std::string title;
  std::vector<std::string> lines;
};

/// The stacks in a finding's `details.culprits`, with equal ones merged. Only the first few are given.
std::vector<ShownStack> culprit_stacks(const Finding& finding);

/// `stack` has `ranks`, `of` and `frames`, as in the `stacks` of a diagnosis's JSON.
ShownStack shown_stack(const Value& stack);

std::string to_markdown(const ShownStack& stack);

}  // namespace paceline::report
