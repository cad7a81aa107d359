#include <fmt/format.h>
#include <re2/re2.h>
#include <simdjson.h>

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "trace/readers/reader.h"

// This file reads what `py-spy dump` prints, as text or with --json. It keeps no command line and no
// variable.
namespace paceline::trace {
namespace {

/// SpiedThread is one thread in one dump.
struct SpiedThread {
  int id = 0;
  std::string name;
  bool is_active = false;
  bool holds_gil = false;
  std::vector<inspect::Frame> frames;
};

/// SpiedProcess is one dump of one process.
struct SpiedProcess {
  int pid = 0;
  int parent = 0;
  std::vector<SpiedThread> threads;
};

/// With --native, py-spy mixes native frames in, which have a library or a C file in the place of a script.
inspect::Frame spied_frame(std::string function, const std::string& file, int line) {
  static const RE2 kNative(R"(.*\.(so[.\d]*|c|cc|cpp|cu|h|hpp|S))");
  const bool is_native = !file.ends_with(".py") && (line == 0 || RE2::FullMatch(file, kNative));
  return {std::move(function), file, line, is_native ? fs::path(file).filename().string() : ""};
}

std::vector<SpiedProcess> parse_spied_text(std::string_view text) {
  static const RE2 kProcess(R"((Parent )?Process (\d+):.*)");
  static const RE2 kThread(R"re(Thread (\w+)(?: \((.*?)\))?(?:: "(.*)")?)re");
  // Variables, with --locals, are indented further.
  static const RE2 kFrame(R"((?:    |\t)(\S.*?) \((.*?)(?::(\d+))?\))");
  std::vector<SpiedProcess> processes;
  for (std::string_view line : split(text, '\n')) {
    line = line.substr(0, line.find_last_not_of("\r ") + 1);
    std::string first;
    std::string second;
    std::string third;
    if (int pid = 0; RE2::FullMatch(line, kProcess, &first, &pid)) {
      if (first.empty()) processes.push_back({.pid = pid});
      if (!first.empty() && !processes.empty()) processes.back().parent = pid;
    } else if (processes.empty()) {
      continue;
    } else if (auto& threads = processes.back().threads;
               RE2::FullMatch(line, kThread, &first, &second, &third)) {
      threads.push_back({static_cast<int>(parse_integer(first).value_or(0)), third,
                         second.starts_with("active"), second.ends_with("gil")});
    } else if (!threads.empty() && RE2::FullMatch(line, kFrame, &first, &second, &third)) {
      threads.back().frames.push_back(
          spied_frame(first, second, static_cast<int>(parse_integer(third).value_or(0))));
    }
  }
  return processes;
}

std::vector<SpiedProcess> parse_spied_json(std::string_view text) try {
  simdjson::dom::parser parser;
  SpiedProcess process;
  for (const simdjson::dom::element entry : simdjson::dom::array(parser.parse(text.data(), text.size()))) {
    process.pid = static_cast<int>(std::int64_t(entry["pid"]));
    SpiedThread& thread = process.threads.emplace_back();
    if (entry["os_thread_id"].is_int64()) thread.id = static_cast<int>(std::int64_t(entry["os_thread_id"]));
    if (entry["thread_name"].is_string()) thread.name = std::string_view(entry["thread_name"]);
    thread.is_active = entry["active"];
    thread.holds_gil = entry["owns_gil"];
    for (const simdjson::dom::element frame : simdjson::dom::array(entry["frames"])) {
      thread.frames.push_back(spied_frame(std::string(std::string_view(frame["name"])),
                                          std::string(std::string_view(frame["filename"])),
                                          static_cast<int>(std::int64_t(frame["line"]))));
    }
  }
  // The text has the oldest thread first, and the JSON has it last.
  std::ranges::reverse(process.threads);
  return {process};
} catch (const simdjson::simdjson_error& error) {
  throw InputError(std::string("it is cut short or is not one dump of py-spy's in JSON: ") + error.what());
}

bool is_launcher(const SpiedProcess& process) {
  return std::ranges::any_of(process.threads.front().frames, [](const inspect::Frame& frame) {
    return contains_any(frame.file, {"torch/distributed/launcher/api.py", "deepspeed/launcher/"}) ||
           (frame.file.ends_with("torch/multiprocessing/spawn.py") && frame.function == "join");
  });
}

void count_stack(const std::vector<inspect::Frame>& frames, inspect::SeenStacks& stacks,
                 inspect::StackTable& table) {
  if (frames.empty()) return;
  const inspect::StackId stack = table.stack_id(frames);
  auto seen = std::ranges::find(stacks.seen, stack, &inspect::SeenStack::stack);
  if (seen == stacks.seen.end()) seen = stacks.seen.insert(seen, {stack, 0});
  ++seen->samples;
  std::ranges::stable_sort(stacks.seen, std::greater(), &inspect::SeenStack::samples);
}

/// Several dumps of one process are samples of it.
void add_spied(const SpiedProcess& dump, inspect::ProcessLook& process, inspect::StackTable& table) {
  process.threads.resize(std::max(process.threads.size(), dump.threads.size()));
  for (std::size_t at = 0; at < dump.threads.size(); ++at) {
    const SpiedThread& spied = dump.threads[at];
    inspect::ThreadLook& thread = process.threads[at];
    if (!thread.states.empty() && thread.id != spied.id) continue;
    thread.id = spied.id;
    thread.name = spied.name;
    thread.states = spied.is_active ? "R" : "S";
    thread.gil_samples += spied.holds_gil ? 1 : 0;
    const auto is_python = [](const inspect::Frame& frame) { return frame.library.empty(); };
    count_stack(those(spied.frames, is_python), thread.python, table);
    count_stack({spied.frames.begin(), std::ranges::find_if(spied.frames, is_python)}, thread.native, table);
  }
}

/// The processes of one file: each rank's own, and then its helpers.
std::vector<RankLook> ranks_in_dumps(std::vector<SpiedProcess> dumps, bool is_of_one_rank,
                                     inspect::StackTable& table) {
  std::vector<RankLook> ranks;
  std::map<int, std::size_t> rank_of_pid;
  for (SpiedProcess& dump : dumps) {
    const int pid = dump.pid;
    std::ranges::stable_partition(
        dump.threads, [&](const SpiedThread& each) { return each.id == pid || each.name == "MainThread"; });
    if (dump.threads.empty() || is_launcher(dump)) continue;
    const auto parent = rank_of_pid.find(dump.parent);
    const bool is_helper = parent != rank_of_pid.end();
    const auto [rank, is_new] = rank_of_pid.try_emplace(pid, is_helper ? parent->second : ranks.size());
    if (!is_new && !is_of_one_rank) {
      throw InputError(
          fmt::format("it has process {} more than once, which may be several pods or several moments; "
                      "save each rank's dumps in a file such as rank3.txt",
                      pid));
    }
    if (rank->second == ranks.size()) ranks.emplace_back();
    auto& processes = ranks[rank->second].moment;
    if (is_new) processes.push_back({.pid = pid, .inner_pid = pid, .is_helper = is_helper});
    add_spied(dump, *std::ranges::find(processes, pid, &inspect::ProcessLook::pid), table);
  }
  // Launchers start their ranks in order, and py-spy lists them in none.
  std::ranges::sort(ranks, {}, [](const RankLook& rank) { return rank.moment.front().pid; });
  return ranks;
}

bool is_py_spy_file(const Candidate& file) {
  // A long command line can fill the whole head.
  static const RE2 kText(R"((?m)^Process \d+: .*(\nPython v\d|[^\n]{1000}\z))", RE2::Latin1);
  static const RE2 kJson(R"(\s*\[\s*\{\s*"pid":[^{]*"owns_gil":)", RE2::Latin1);
  return RE2::PartialMatch(file.head, kText) || RE2::PartialMatch(file.head, kJson);
}

std::vector<fs::path> add_py_spy_dumps(std::vector<fs::path> files, EventTable& table) {
  Looks& looks = table.looks;
  if (looks.has_moment()) return files;
  std::vector<std::pair<std::optional<int>, RankLook>> found;
  std::multiset<std::optional<int>> numbers;
  read_each(files, table, [&](const fs::path& file, std::string_view text) {
    const bool is_json = trim(text).starts_with('[') && trim(trim(text).substr(1)).starts_with('{');
    auto ranks = ranks_in_dumps(is_json ? parse_spied_json(text) : parse_spied_text(text),
                                rank_of_trace(file).has_value(), looks.stacks);
    if (ranks.empty()) throw InputError("it has no thread of a rank");
    const std::optional<int> number = ranks.size() == 1 ? rank_of_trace(file) : std::nullopt;
    numbers.insert(number);
    for (RankLook& rank : ranks) found.emplace_back(number, std::move(rank));
  });
  for (const auto& [number, rank] : found) {
    if (number && numbers.count(number) > 1)
      throw InputError(fmt::format(
          "several files are dumps of rank {}; keep each job's dumps in a folder of their own", *number));
  }
  const bool are_numbered = numbers.size() == found.size() && !numbers.contains(std::nullopt);
  // Numbers that only count the dumps cannot be matched with a trace's.
  if (!are_numbered && !table.ranks.empty()) return files;
  looks.ranks_are_guessed = !are_numbered;
  for (int count = 0; auto& [number, rank] : found)
    looks.ranks[are_numbered ? number.value_or(0) : count++].moment = std::move(rank.moment);
  return {};
}

void read_py_spy_dumps(const std::vector<fs::path>& files, const ReadOptions& /*options*/,
                       EventTable& table) {
  add_py_spy_dumps(files, table);
  if (table.looks.ranks.empty()) throw InputError(table.warnings().front());
  add_ranks_of_looks(table);
}

}  // namespace

const Reader kPySpyReader{.source = {.name = "py-spy", .noun = "A dump of stacks", .lists_operations = false},
                          .recognises = is_py_spy_file,
                          .read = read_py_spy_dumps,
                          .supplement = add_py_spy_dumps};

}  // namespace paceline::trace
