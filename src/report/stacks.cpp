#include "report/stacks.h"

#include <algorithm>

#include "base/lists.h"
#include "base/table.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline::report {
namespace {

std::string frame_line(const Value& frame) {
  constexpr std::size_t kLongestPart = 200;
  std::string function = shortened(printable(frame["function"].text()), kLongestPart);
  if (frame["file"].is_null()) return function;
  return function + " (" + shortened(printable(frame["file"].text()), kLongestPart) +
         (frame["line"].is_null() ? "" : ":" + printable(frame["line"].text())) + ")";
}

ShownStack stack_of_ranks(const std::vector<int>& ranks, const Value& frames) {
  constexpr std::size_t kMostFrames = 100;
  constexpr std::size_t kLongestRanks = 200;
  ShownStack shown{(ranks.size() == 1 ? "Rank " : "Ranks ") + shortened(range_list(ranks), kLongestRanks),
                   mapped(frames.items(), frame_line)};
  if (ranks.size() > 2) shown.title += " (" + count_of(std::ssize(ranks), "rank") + ")";
  if (shown.lines.size() > kMostFrames) {
    shown.lines[kMostFrames - 1] = "and " + std::to_string(shown.lines.size() - kMostFrames + 1) + " more";
    shown.lines.resize(kMostFrames);
  }
  return shown;
}

}  // namespace

std::vector<ShownStack> culprit_stacks(const Finding& finding) {
  constexpr std::size_t kMostStacks = 4;
  using Group = std::pair<Value, std::vector<int>>;
  std::vector<Group> groups;
  for (const Value& culprit : finding.details["culprits"].items()) {
    if (culprit["stack"].items().empty()) continue;
    auto group = std::ranges::find(groups, culprit["stack"], &Group::first);
    if (group == groups.end() && groups.size() == kMostStacks) continue;
    if (group == groups.end()) group = groups.insert(group, {culprit["stack"], {}});
    group->second.push_back(static_cast<int>(culprit["rank"].integer()));
  }
  return mapped(groups, [](const Group& group) { return stack_of_ranks(group.second, group.first); });
}

ShownStack shown_stack(const Value& stack) {
  ShownStack shown = stack_of_ranks(integers_of(stack["ranks"]), stack["frames"]);
  if (stack["of"] == "helper") shown.title += ", a helper process";
  if (stack["of"] == "thread") shown.title += ", another thread";
  return shown;
}

std::string to_markdown(const ShownStack& stack) {
  return "\n" + markdown_text(stack.title) + ", innermost call first:\n\n" +
         markdown_code_block(join(stack.lines, "\n"));
}

}  // namespace paceline::report
