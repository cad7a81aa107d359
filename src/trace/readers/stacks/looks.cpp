#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <set>

#include "base/lists.h"
#include "base/text.h"
#include "trace/readers/load.h"
#include "trace/readers/ras/report.h"

// This file reads the looks that node agents store. `inspect/look.cpp` writes them.
namespace paceline::trace {
namespace {

using Json = simdjson::dom::element;
using JsonList = simdjson::dom::array;

std::string json_text(Json text) { return std::string(std::string_view(text)); }

int json_count(Json number, std::int64_t most = std::numeric_limits<int>::max()) {
  const std::int64_t value = number;
  if (value < 0 || value > most) throw InputError(fmt::format("the number {} is out of range", value));
  return static_cast<int>(value);
}

std::vector<std::string> json_texts(JsonList list) {
  std::vector<std::string> texts;
  for (const Json text : list) texts.push_back(json_text(text));
  return texts;
}

/// LookParser turns one stored look into a `NodeLook` whose stacks are those of the whole job's table.
class LookParser {
 public:
  explicit LookParser(inspect::StackTable& table) : table_(table) {}

  inspect::NodeLook parse(std::string_view text) try {
    const Json root = parser_.parse(text.data(), text.size());
    if (const int format = json_count(root[inspect::kLookKey]); format > inspect::kLookFormat)
      throw InputError(fmt::format("its format is {}, which needs a newer Paceline", format));
    read_stacks(root);
    inspect::NodeLook look{.purpose = json_text(root["purpose"]) == "profile" ? inspect::Purpose::kProfile
                                                                              : inspect::Purpose::kMoment,
                           .host = json_text(root["host"]),
                           .addresses = json_texts(root["addresses"]),
                           .seconds = std::clamp<double>(root["seconds"], 0, 1e6),
                           .world_size = json_count(root["world_size"], kMaxRanks),
                           .ranks_are_guessed = root["ranks_are_guessed"],
                           .covers_job = root["covers_job"],
                           .error = json_text(root["error"]),
                           .notes = json_texts(root["notes"]),
                           .ras_reports = json_texts(root["ras_reports"])};
    for (const Json rank : JsonList(root["absent_ranks"]))
      look.absent_ranks.push_back(json_count(rank, kMaxRanks - 1));
    for (const Json each : JsonList(root["processes"])) look.processes.push_back(process(each));
    return look;
  } catch (const simdjson::simdjson_error& error) {
    throw InputError(std::string("it is cut short or damaged: ") + error.what());
  }

 private:
  static std::uint32_t item_of(const std::vector<std::uint32_t>& ids, Json index) {
    return ids[static_cast<std::size_t>(json_count(index, std::ssize(ids) - 1))];
  }

  void read_stacks(Json root) {
    std::vector<inspect::FrameId> frames;
    for (const JsonList row : JsonList(root["frames"])) {
      frames.push_back(table_.frame_id(
          {json_text(row.at(0)), json_text(row.at(1)), json_count(row.at(2)), json_text(row.at(3))}));
    }
    stacks_.clear();
    std::vector<inspect::FrameId> stack;
    for (const JsonList row : JsonList(root["stacks"])) {
      stack.clear();
      for (const Json index : row) stack.push_back(item_of(frames, index));
      stacks_.push_back(table_.stack_id(stack));
    }
  }

  inspect::SeenStacks seen_stacks(Json entry) const {
    inspect::SeenStacks stacks{.still_frames = json_count(entry["still_frames"])};
    if (Json frame; entry["advancing_frame"].get(frame) == simdjson::SUCCESS)
      stacks.advancing_frame = json_count(frame);
    for (const JsonList pair : JsonList(entry["seen"])) {
      const inspect::SeenStack seen{item_of(stacks_, pair.at(0)), json_count(pair.at(1))};
      if (seen.samples > 0 && !table_.stacks()[seen.stack].empty()) stacks.seen.push_back(seen);
    }
    return stacks;
  }

  /// A thread's empty fields are left out of its stored form.
  inspect::ThreadLook thread(Json entry) const {
    inspect::ThreadLook thread;
    for (const auto [key, value] : simdjson::dom::object(entry)) {
      if (key == "id") thread.id = json_count(value);
      if (key == "name") thread.name = json_text(value);
      if (key == "states") thread.states = json_text(value);
      if (key == "system_call") thread.system_call = json_text(value);
      if (key == "cpu_seconds") thread.cpu_seconds = value;
      if (key == "wakeups") thread.wakeups = value;
      if (key == "gil_samples") thread.gil_samples = json_count(value);
      if (key == "python") thread.python = seen_stacks(value);
      if (key == "native") thread.native = seen_stacks(value);
    }
    return thread;
  }

  inspect::ProcessLook process(Json entry) const {
    inspect::ProcessLook process{.pid = json_count(entry["pid"]),
                                 .inner_pid = json_count(entry["inner_pid"]),
                                 .rank = json_count(entry["rank"], kMaxRanks - 1),
                                 .is_helper = entry["is_helper"],
                                 .name = json_text(entry["name"]),
                                 .is_fleeting = entry["is_fleeting"]};
    const JsonList threads = entry["threads"];
    process.threads.reserve(threads.size());
    for (const Json each : threads) process.threads.push_back(thread(each));
    return process;
  }

  inspect::StackTable& table_;
  simdjson::dom::parser parser_;
  std::vector<inspect::StackId> stacks_;
};

/// LookJoiner puts the nodes' looks together, under the numbers that a trace in the table gives the ranks.
class LookJoiner {
 public:
  explicit LookJoiner(EventTable& table) : table_(table), looks_(table.looks) {
    for (const auto& [number, rank] : table.ranks) {
      if (rank.pid != 0) traced_ranks_.insert({{rank.host, rank.pid}, number});
    }
  }

  void add(inspect::NodeLook look) {
    const bool is_moment = look.purpose == inspect::Purpose::kMoment;
    const std::map<int, int> numbers = numbers_of(look);
    std::ranges::stable_partition(look.processes, [](const auto& each) { return !each.is_helper; });
    for (inspect::ProcessLook& process : look.processes) {
      if (process.threads.empty() || !numbers.contains(process.rank)) continue;
      process.rank = numbers.at(process.rank);
      RankLook& rank = looks_.ranks[process.rank];
      auto& processes = is_moment ? rank.moment : rank.profile;
      if (is_moment && !process.is_helper && !processes.empty()) is_mixed_ = true;
      if (process.is_helper && processes.empty()) continue;
      rank.host = look.host;
      processes.push_back(std::move(process));
    }
    if (!is_moment) return;
    for (const std::string& note : look.notes) hosts_of_note_[note].insert(look.host);
    if (!look.error.empty()) hosts_of_note_[look.error].insert(look.host);
    for (const std::string& address : look.addresses) looks_.host_of_address[address] = look.host;
    for (const int rank : look.absent_ranks) looks_.gone[rank] = look.host;
    hosts_.insert(look.host);
    covers_job_ = covers_job_ && look.covers_job && look.error.empty();
    looks_.world_size = std::max(looks_.world_size, look.world_size);
    if (!look.processes.empty()) shortest_ = std::min(shortest_.value_or(look.seconds), look.seconds);
    if (look.ras_reports.size() > ras_.size()) ras_ = std::move(look.ras_reports);
  }

  /// The ranks of a file that could not be read are not gone.
  void finish(bool has_every_file) {
    if (is_mixed_) {
      throw InputError(
          "two processes have the same rank, so these are the stacks of several jobs or of several looks; "
          "keep each "
          "in a folder of its own");
    }
    looks_.seconds = shortest_.value_or(0);
    for (int rank = 0; has_every_file && covers_job_ && !looks_.ranks_are_guessed && rank < looks_.world_size;
         ++rank)
      looks_.gone.try_emplace(rank);
    for (const auto& [number, rank] : looks_.ranks) {
      if (!rank.moment.empty()) looks_.gone.erase(number);
    }
    for (const auto& [note, hosts] : hosts_of_note_) {
      table_.notes.push_back(hosts.size() == hosts_.size()
                                 ? note
                                 : fmt::format("On {}: {}", some_names({hosts.begin(), hosts.end()}), note));
    }
    for (const std::string& report : ras_) {
      try {
        extend(looks_.ras, parse_ras_reports(report));
      } catch (const InputError& error) {
        table_.warn(std::string("the answer of NCCL's RAS was left out, as ") + error.what());
      }
    }
  }

 private:
  /// Maps the look's own numbers to the job's. A trial's nodes each count the ranks that tell no number from
  /// 0.
  std::map<int, int> numbers_of(const inspect::NodeLook& look) {
    std::map<int, int> numbers;
    const bool is_moment = look.purpose == inspect::Purpose::kMoment;
    const auto is_taken = [&](const inspect::ProcessLook& each) { return looks_.ranks.contains(each.rank); };
    const int offset = std::ranges::any_of(look.processes, is_taken) ? guessed_ : 0;
    for (const inspect::ProcessLook& process : look.processes) {
      if (process.is_helper) continue;
      // Containers on one host may share its name, and their pids then repeat.
      if (const std::pair place(look.host, process.inner_pid); traced_ranks_.count(place) == 1) {
        numbers[process.rank] = traced_ranks_.find(place)->second;
      } else if (!look.ranks_are_guessed) {
        numbers[process.rank] = process.rank;
      } else if (is_moment && traced_ranks_.empty()) {
        numbers[process.rank] = std::min(offset + process.rank, kMaxRanks - 1);
        looks_.ranks_are_guessed = true;
      }
    }
    if (is_moment && !numbers.empty()) guessed_ = std::max(guessed_, numbers.rbegin()->second + 1);
    return numbers;
  }

  EventTable& table_;
  Looks& looks_;
  std::multimap<std::pair<std::string, int>, int> traced_ranks_;
  std::map<std::string, std::set<std::string>> hosts_of_note_;
  std::set<std::string> hosts_;
  std::vector<std::string> ras_;
  std::optional<double> shortest_;
  int guessed_ = 0;
  bool covers_job_ = true;
  bool is_mixed_ = false;
};

bool is_look_file(const Candidate& file) {
  const std::string_view head = trim(file.head);
  return head.starts_with('{') && trim(head.substr(1)).starts_with(fmt::format("\"{}\"", inspect::kLookKey));
}

void join_looks(std::vector<fs::path> files, EventTable& table) {
  LookParser parser(table.looks.stacks);
  LookJoiner joiner(table);
  const auto add = [&](const fs::path& /*file*/, std::string_view text) { joiner.add(parser.parse(text)); };
  joiner.finish(read_each(std::move(files), table, add));
}

/// Looks that do not fit together must not cost a trace its own findings.
std::vector<fs::path> add_looks(std::vector<fs::path> files, EventTable& table) {
  try {
    join_looks(std::move(files), table);
  } catch (const InputError& error) {
    table.warn(std::string("the stacks were left out, as ") + error.what());
    table.looks.ranks.clear();
    table.looks.gone.clear();
  }
  return {};
}

void read_looks(const std::vector<fs::path>& files, const ReadOptions& /*options*/, EventTable& table) {
  join_looks(files, table);
  if (table.looks.has_moment()) return add_ranks_of_looks(table);
  if (const auto warnings = table.warnings(); !warnings.empty()) throw InputError(warnings.front());
  throw NoTrace(fmt::format("{}: no rank's stacks were taken. {}", files.front().parent_path().string(),
                            join(table.notes, " ")));
}

}  // namespace

void add_ranks_of_looks(EventTable& table) {
  table.expect_ranks(table.looks.world_size);
  for (const auto& [number, seen] : table.looks.ranks) {
    if (seen.moment.empty()) continue;
    Rank& rank = table.rank(number);
    rank.host = seen.host;
    rank.pid = seen.moment.front().pid;
  }
}

const Reader kLookReader{.source = {.name = "stacks", .noun = "A look at stacks", .lists_operations = false},
                         .recognises = is_look_file,
                         .read = read_looks,
                         .supplement = add_looks};

}  // namespace paceline::trace
