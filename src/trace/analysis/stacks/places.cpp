#include "trace/analysis/stacks/places.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <span>

#include "base/documents/yaml.h"
#include "base/field.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "stats/random.h"

namespace paceline::trace {
namespace {

constexpr std::size_t kLongestFunction = 80;

/// PlacePatterns holds data/stack_places.yaml.
struct PlacePatterns {
  std::vector<std::pair<Place, std::vector<std::string>>> places;
  std::vector<std::string> plumbing;
};

const PlacePatterns& place_patterns() {
  static const PlacePatterns kPatterns = [] {
    const EnumNames<Place> names = {"gil",   "poll", "peers", "gpu",  "fetch", "loader",
                                    "spare", "task", "idle",  "lock", "sleep"};
    const std::string file = "data/stack_places.yaml";
    const Value document = parse_yaml(
#include "data/stack_places.yaml.inc"
        , file);
    const Field root(document, file);
    PlacePatterns patterns{.plumbing = root.at("plumbing").texts()};
    for (const std::string& name : names.all())
      patterns.places.emplace_back(names.find(name).value_or(Place::kOwn),
                                   root.at("places").at(name).texts());
    return patterns;
  }();
  return kPatterns;
}

bool is_installed(const inspect::Frame& frame) { return contains_any(frame.file, {"-packages/"}); }

/// Whether the frame is of Python itself, of a system header, or of a shared library that gives no lines.
bool is_of_the_system(const inspect::Frame& frame) {
  if (frame.library.empty())
    return contains_any(frame.file, {"/lib/python", "/lib64/python"}) && !is_installed(frame);
  if (frame.library.starts_with("python") || frame.library.starts_with("libpython")) return true;
  return frame.line > 0 ? frame.file.starts_with("/usr/include/") : contains_any(frame.library, {".so", "["});
}

/// FrameFacts is what one frame shows by itself.
struct FrameFacts {
  Place place = Place::kOwn;
  bool is_own = false;
  bool is_interpreter = false;
  bool is_private = false;
  /// These two leave out the file's folder, which may differ from node to node.
  std::uint64_t function_key = 0;
  std::uint64_t line_key = 0;
};

FrameFacts facts_of(const inspect::Frame& frame) {
  const bool is_python = frame.library.empty();
  const std::string origin = !is_python                    ? frame.library
                             : frame.file.starts_with('/') ? frame.file
                                                           : "/" + frame.file;
  const std::string subject = origin + " " + frame.function;
  const auto matches = [&](const std::vector<std::string>& patterns) {
    return std::ranges::any_of(patterns, [&](const std::string& pattern) {
      // The program's own Python function may well be called `sleep` or `MPI_step`.
      return !(is_python && pattern.starts_with("* ")) && fnmatch(pattern.c_str(), subject.c_str(), 0) == 0;
    });
  };
  FrameFacts facts{
      .is_interpreter = !is_python && contains_any(frame.function, {"PyEval_EvalFrame"}),
      .function_key = stats::mix(stats::mix(0, fs::path(origin).filename().string()), frame.function)};
  facts.line_key = stats::mix(facts.function_key, static_cast<std::uint64_t>(frame.line));
  for (const auto& [place, patterns] : place_patterns().places) {
    if (facts.place == Place::kOwn && matches(patterns)) facts.place = place;
  }
  facts.is_private = frame.function.starts_with('_') && !frame.function.ends_with("__");
  facts.is_own = !is_of_the_system(frame) && !matches(place_patterns().plumbing);
  return facts;
}

Site site_of(std::span<const inspect::FrameId> stack, const std::vector<FrameFacts>& facts, bool is_native) {
  const auto at = [&](std::size_t depth) -> const FrameFacts& { return facts[stack[depth]]; };
  Site site;
  // Python's own stack tells what lies beyond the interpreter's innermost frame.
  while (site.interpreter < stack.size() && !at(site.interpreter).is_interpreter) ++site.interpreter;
  // A communication library that is linked into the program is still not the program's own code.
  std::size_t first = 0;
  for (std::size_t depth = 0; depth < site.interpreter; ++depth) {
    if (is_communication(at(depth).place)) first = depth + 1;
    site.is_worker = site.is_worker || at(depth).place == Place::kSpare;
  }
  std::size_t own = first;
  while (own < site.interpreter && !at(own).is_own) ++own;
  for (std::size_t depth = 0; depth < own; ++depth) site.place = std::min(site.place, at(depth).place);
  // The frames beyond a forked worker's loop are its parent's.
  site.has_own = own < site.interpreter && site.place != Place::kFetch && site.place != Place::kSpare;
  site.own = site.has_own ? own : 0;
  site.call = first > 0 ? first - 1 : site.own - std::min<std::size_t>(site.own, 1);
  // Users know PyTorch's `forward`, and not the private functions that lead to it.
  for (std::size_t depth = site.call + 1; first == 0 && !is_native && depth-- > 0;) {
    if (at(depth).is_private) continue;
    if (depth < site.own) site.call = depth;
    break;
  }

  // Without debugging information, only the call tells two lines of a function apart.
  if (is_native && site.has_own) site.line_key = at(site.call).function_key;
  for (std::size_t depth = is_native ? site.call : 0; depth < stack.size(); ++depth) {
    const bool is_outer = depth > std::max(site.own, site.call);
    site.path_key = stats::mix(site.path_key, is_outer ? at(depth).line_key : at(depth).function_key);
    if (!is_outer && (depth != site.own || (is_native && !site.has_own))) continue;
    site.line_key = stats::mix(site.line_key, at(depth).line_key);
    site.function_key = stats::mix(site.function_key, is_outer ? at(depth).line_key : at(depth).function_key);
  }
  return site;
}

std::string line_text(const inspect::Frame& frame) {
  const std::string file = fs::path(frame.file).filename().string();
  return frame.line > 0 ? fmt::format("{}:{}", file, frame.line) : file;
}

}  // namespace

Sites::Sites(const inspect::StackTable& table) : table_(table) {
  const std::vector<FrameFacts> facts = mapped(table.frames(), facts_of);
  sites_ = mapped(table.stacks(), [&](const std::vector<inspect::FrameId>& stack) {
    return site_of(stack, facts, !stack.empty() && !table.frames()[stack.front()].library.empty());
  });
}

std::vector<inspect::Frame> Sites::shown(inspect::StackId stack) const {
  std::vector<inspect::Frame> frames = table_.frames_of(stack);
  if (!frames.front().library.empty())
    frames.erase(frames.begin(), frames.begin() + static_cast<std::ptrdiff_t>(of(stack).call));
  return frames;
}

std::string Sites::function_text(inspect::StackId stack) const {
  return text_of(stack, of(stack).has_own ? of(stack).own : of(stack).call);
}

std::string Sites::call_text(inspect::StackId stack) const { return text_of(stack, of(stack).call); }

std::string Sites::text_of(inspect::StackId stack, std::size_t named) const {
  const std::size_t own = of(stack).has_own ? of(stack).own : named;
  std::string lines = line_text(frame(stack, own));
  // A line in an installed framework is of more use beside the user's own line that led there.
  for (std::size_t depth = own + 1; is_installed(frame(stack, own)) && depth < size_of(stack); ++depth) {
    const inspect::Frame& caller = frame(stack, depth);
    if (contains_any(caller.file, {"/lib/python", "/lib64/python", "-packages/", "<"})) continue;
    lines += ", under " + line_text(caller);
    break;
  }
  const std::string function = "`" + shortened(frame(stack, named).function, kLongestFunction) + "`";
  return printable(lines.empty() ? function : fmt::format("{} ({})", function, lines));
}

}  // namespace paceline::trace
