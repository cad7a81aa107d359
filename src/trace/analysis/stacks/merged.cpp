#include "trace/analysis/stacks/merged.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/unicode.h"
#include "job/fields.h"
#include "trace/analysis/diagnosis/wording.h"
#include "trace/analysis/stacks/standing.h"

namespace paceline::trace {
namespace {

constexpr std::size_t kMostStacksShown = 12;
constexpr std::size_t kMostFramesShown = 16;
constexpr std::size_t kLongestFunctionShown = 100;

std::vector<inspect::Frame> frames_inside_python(const inspect::ThreadLook& thread, const Sites& sites) {
  std::vector<inspect::Frame> frames;
  if (thread.python.seen.empty() || thread.native.seen.empty()) return frames;
  const inspect::StackId stack = thread.native.seen.front().stack;
  frames.reserve(sites.of(stack).interpreter);
  for (std::size_t depth = 0; depth < sites.of(stack).interpreter; ++depth)
    frames.push_back(sites.frame(stack, depth));
  return frames;
}

std::string frame_line(const inspect::Frame& frame) {
  static const RE2 kInstallation(R"(^.*(-packages|/lib(64)?/python[\d.]+)/)");
  std::string file = frame.line > 0 || frame.library.empty() ? frame.file : frame.library;
  RE2::Replace(&file, kInstallation, "");
  return fmt::format("  {} ({}{})\n", printable(shortened(frame.function, kLongestFunctionShown)),
                     printable(file), frame.line > 0 ? fmt::format(":{}", frame.line) : "");
}

}  // namespace

std::vector<MergedStack> merge_stacks(const Looks& looks, const Standings& standings) {
  const Sites& sites = standings.sites();
  std::vector<MergedStack> merged;
  std::map<std::tuple<std::string_view, std::uint64_t, std::uint64_t>, std::size_t> index;
  for (const auto& [rank, standing] : standings.all()) {
    for (const inspect::ProcessLook& process : looks.ranks.at(rank).moment) {
      for (const inspect::ThreadLook& thread : process.threads) {
        if (chief_stacks(thread).seen.empty()) continue;
        const inspect::StackId stack = chief_stacks(thread).seen.front().stack;
        const bool is_python = !thread.python.seen.empty();
        const bool is_chief = &thread == standing.main.thread || &thread == standing.root.thread;
        const Site& site = sites.of(stack);
        if (!is_chief && !is_python && !site.has_own) continue;
        const std::string_view of = &thread == standing.main.thread ? "main"
                                    : process.is_helper             ? "helper"
                                                                    : "thread";
        const auto [found, is_new] =
            index.try_emplace({of, site.line_key, is_python ? stack : site.path_key}, merged.size());
        if (is_new)
          merged.push_back({{}, std::string(of), sites.shown(stack), frames_inside_python(thread, sites)});
        MergedStack& each = merged[found->second];
        if (each.ranks.empty() || each.ranks.back() != rank) each.ranks.push_back(rank);
        each.is_chief = each.is_chief || is_chief;
      }
    }
  }
  std::ranges::stable_sort(
      merged, {}, [](const MergedStack& each) { return std::pair(each.of != "main", each.ranks.size()); });
  return merged;
}

std::string merged_stacks_text(const std::vector<MergedStack>& stacks) {
  std::vector<MergedStack> chief = those(stacks, std::mem_fn(&MergedStack::is_chief));
  std::ranges::stable_sort(
      chief, {}, [](const MergedStack& each) { return std::pair(each.ranks.size(), each.ranks.front()); });
  std::string text;
  for (std::size_t at = 0; at < std::min(chief.size(), kMostStacksShown); ++at) {
    const MergedStack& stack = chief[at];
    const std::string whose = stack.of == "main"     ? ""
                              : stack.of == "helper" ? ", a helper process"
                                                     : ", another thread";
    text += "\n" + ranks_text(stack.ranks) + whose + ":\n";
    for (std::size_t depth = 0; depth < std::min(stack.frames.size(), kMostFramesShown); ++depth)
      text += frame_line(stack.frames[depth]);
    if (stack.frames.size() > kMostFramesShown)
      text += fmt::format("  and {}\n",
                          count_of(std::ssize(stack.frames) - std::int64_t{kMostFramesShown}, "more frame"));
  }
  if (chief.size() > kMostStacksShown)
    text += fmt::format("\n--json has {}.\n",
                        count_of(std::ssize(chief) - std::int64_t{kMostStacksShown}, "more stack"));
  return text;
}

Value to_value(const MergedStack& stack) {
  return Value::map({{"ranks", stack.ranks},
                     {"of", stack.of},
                     {"frames", list_value(stack.frames)},
                     {"native_frames", list_value(stack.native_frames)}});
}

}  // namespace paceline::trace
