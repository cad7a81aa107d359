#include "trace/readers/ras/report.h"

#include <re2/re2.h>
#include <simdjson.h>

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "base/text.h"
#include "trace/table.h"

namespace paceline::trace {
namespace {

/// A rank has this `init_state` while it starts, and 0 once it is ready. It is `ncclInProgress`.
constexpr std::int64_t kRasInProgress = 7;

int ras_count(std::int64_t number) {
  if (!as_rank(number))
    throw InputError("it gives " + std::to_string(number) + " as a rank or a number of ranks");
  return static_cast<int>(number);
}

RasMember ras_member(simdjson::dom::element rank) {
  return {ras_count(rank["rank"]), std::string(std::string_view(rank["host"])),
          static_cast<int>(std::int64_t(rank["pid"]))};
}

void add_to(RasTier& tier, const RasMember& member) {
  ++tier.size;
  tier.listed.push_back(member);
}

/// A report that does not list its missing ranks still lists all the others.
void add_unlisted(RasCommunicator& communicator, int count) {
  communicator.silent.size = count;
  if (std::ssize(communicator.present) + count != communicator.size ||
      count > std::ssize(communicator.present))
    return;
  std::set<int> answered;
  for (const RasMember& member : communicator.present) answered.insert(member.position);
  for (int position = 0; position < communicator.size; ++position) {
    if (!answered.contains(position)) communicator.silent.listed.push_back({.position = position});
  }
}

RasCommunicator json_communicator(simdjson::dom::element entry) {
  RasCommunicator communicator{.hash = std::string(std::string_view(entry["hash"])),
                               .size = ras_count(entry["size"])};
  for (const simdjson::dom::element rank : simdjson::dom::array(entry["ranks"])) {
    const RasMember& member = communicator.present.emplace_back(ras_member(rank));
    for (const auto [kind, count] : simdjson::dom::object(rank["collective_counts"])) {
      // RCCL also counts messages, of which the ranks rightly have different numbers.
      if (!is_among(kind, "Send Recv SendRecv"))
        add_to(communicator.launches[std::string(kind)][std::uint64_t(count)], member);
    }
    const auto is_error = [&](const char* key) {
      const std::int64_t code = rank["status"][key];
      return code != 0 && code != kRasInProgress;
    };
    if (is_error("init_state") || is_error("async_error")) communicator.failed.push_back(member);
  }
  simdjson::dom::array missing;
  if (entry["missing_ranks"].get(missing) != simdjson::SUCCESS) {
    add_unlisted(communicator, ras_count(entry["missing_ranks_count"]));
    return communicator;
  }
  for (const simdjson::dom::element rank : missing) {
    // A process that answers may simply not have this communicator yet, or any more.
    if (bool(rank["status"]["unresponsive"]) || bool(rank["status"]["considered_dead"]))
      add_to(communicator.silent, ras_member(rank));
  }
  return communicator;
}

RasReport json_report(std::string_view text) try {
  simdjson::dom::parser parser;
  RasReport report;
  std::set<std::pair<std::string, int>> processes;
  for (const simdjson::dom::element entry :
       simdjson::dom::array(parser.parse(text.data(), text.size())["communicators"])) {
    const RasCommunicator& communicator = report.communicators.emplace_back(json_communicator(entry));
    for (const RasMember& member : communicator.present) processes.emplace(member.address, member.pid);
    report.world_size = std::max(report.world_size, communicator.size);
  }
  report.world_size = std::max(report.world_size, ras_count(std::ssize(processes)));
  return report;
} catch (const simdjson::simdjson_error& error) {
  throw InputError(std::string("it is cut short or is not one RAS report in JSON: ") + error.what());
}

/// RasText follows one report in text, line by line.
class RasText {
 public:
  void add(std::string_view line) {
    if (line == "Warnings") is_whole_ = true;
    if (line.starts_with("Communicators...")) is_in_summary_ = false;
    if (is_in_summary_) return read_summary(line);
    if (!read_group(line) && !read_heading(line) && tier_ != nullptr) read_member(line);
  }

  RasReport finish() {
    if (!is_whole_) throw InputError("it is cut short, since it lacks the section \"Warnings\"");
    return std::move(report_);
  }

 private:
  /// The summary has several forms, whose last number is always the job's GPUs.
  void read_summary(std::string_view line) {
    static const RE2 kRow(R"((?:\d+ +)+(\d+))");
    if (std::int64_t gpus = 0; RE2::FullMatch(line, kRow, &gpus)) report_.world_size = ras_count(gpus);
  }

  bool read_group(std::string_view line) {
    static const RE2 kRow(R"((\d+) +\d+ +\d+ +[\d-]+ +(\d+) +\d+ +[A-Z].*)");
    int group = 0;
    std::int64_t size = 0;
    if (!RE2::FullMatch(line, kRow, &group, &size)) return false;
    size_of_group_[group] = ras_count(size);
    report_.world_size = std::max(report_.world_size, size_of_group_[group]);
    return true;
  }

  /// Follows the lines that say what the members listed after them have in common.
  bool read_heading(std::string_view line) {
    static const RE2 kBlock(R"(#(\d+)-\d+ \(0*([0-9a-f]+)\) ([A-Z]+))");
    static const RE2 kKind(R"(Communicator ranks have different (\w+) operation counts)");
    static const RE2 kTier(
        R"((\d+) ranks have (?:launched up to operation (\d+)|not launched any operations))");
    static const RE2 kSilent(
        R"((?:Missing communicator data from )?(\d+) (?:job process|rank)(?:e?s)?(?: .* dead .*)?)");
    int group = 0;
    std::int64_t size = 0;
    std::string word;
    std::string block;
    if (RE2::FullMatch(line, kBlock, &group, &word, &block)) {
      open("0x" + word, size_of_group_[group]);
      is_error_ = block == "ERROR";
    } else if (line == "INCOMPLETE" || line == "DEAD") {
      open("", 0);
    } else if (tier_ != nullptr && RE2::FullMatch(line, kKind, &word)) {
      counts_ = &current().launches[word];
    } else if (counts_ != nullptr && RE2::FullMatch(line, kTier, &size, &word)) {
      tier_ = &(*counts_)[parse_integer(word).value_or(0)];
      tier_->size = ras_count(size);
    } else if (tier_ != nullptr && RE2::FullMatch(line, kSilent, &size)) {
      tier_ = &current().silent;
      tier_->size = ras_count(size);
    } else {
      return false;
    }
    return true;
  }

  void read_member(std::string_view line) {
    static const RE2 kProcess(R"(Process (\d+) on node (\S+) managing .*)");
    static const RE2 kRank(R"(Rank (\d+) (.*)-- (?:GPU .* process (\d+) on node (\S+)|\[.*\]))");
    static const RE2 kCount(R"(has (?:launched up to operation (\d+)|not launched any operations) )");
    RasMember member;
    std::string deed;
    std::string number;
    if (RE2::FullMatch(line, kRank, &member.position, &deed, &number, &member.address)) {
      member.pid = static_cast<int>(parse_integer(number).value_or(0));
    } else if (!RE2::FullMatch(line, kProcess, &member.pid, &member.address)) {
      return;
    }
    if (is_error_) {
      current().failed.push_back(member);
    } else if (counts_ != nullptr && RE2::FullMatch(deed, kCount, &number)) {
      add_to((*counts_)[parse_integer(number).value_or(0)], member);
    } else if (deed.empty()) {
      tier_->listed.push_back(member);
    }
  }

  void open(std::string hash, int size) {
    report_.communicators.push_back({.hash = std::move(hash), .size = size});
    counts_ = nullptr;
    tier_ = &ignored_;
    is_error_ = false;
  }

  RasCommunicator& current() { return report_.communicators.back(); }

  RasReport report_;
  std::map<int, int> size_of_group_;
  bool is_in_summary_ = true;
  bool is_whole_ = false;
  bool is_error_ = false;
  std::map<std::uint64_t, RasTier>* counts_ = nullptr;
  RasTier* tier_ = nullptr;
  /// It takes the members that are listed by their status, which says nothing of who waits.
  RasTier ignored_;
};

}  // namespace

std::vector<RasReport> parse_ras_reports(std::string_view text) {
  constexpr std::string_view kStart = "Job summary";
  std::size_t start = text.find(kStart);
  // What the server answered to earlier commands may come before the JSON.
  if (start == text.npos) return {json_report(text.substr(std::min(text.find('{'), text.size())))};
  std::vector<RasReport> reports;
  while (start != text.npos) {
    const std::size_t end = text.find(kStart, start + 1);
    RasText report;
    for (const std::string_view line : split(text.substr(start, end - start), '\n')) report.add(trim(line));
    reports.push_back(report.finish());
    start = end;
  }
  return reports;
}

}  // namespace paceline::trace
