#include "trace/readers/npkit/dump.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/field.h"
#include "base/text.h"
#include "base/unicode.h"
#include "trace/readers/reader.h"

namespace paceline::trace::npkit {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(Record) == 16);

/// NamePattern is the text around the numbers in a file's name.
struct NamePattern {
  std::string_view before_rank;
  /// Empty for a file that a rank has one of.
  std::string_view before_index;
  RankFiles::Files RankFiles::* files;
};

constexpr NamePattern kPatterns[] = {{"gpu_events_rank_", "_buf_", &RankFiles::gpu},
                                     {"cpu_events_rank_", "_channel_", &RankFiles::cpu},
                                     {"gpu_clock_rate_rank_", "", &RankFiles::gpu_rate},
                                     {"cpu_clock_period_num_rank_", "", &RankFiles::cpu_numerator},
                                     {"cpu_clock_period_den_rank_", "", &RankFiles::cpu_denominator}};

/// FileName is what a file's name says about the file.
struct FileName {
  RankFiles::Files RankFiles::* files;
  int rank;
  int index;
};

std::optional<FileName> parse_name(std::string_view name) {
  for (const auto& [before_rank, before_index, files] : kPatterns) {
    if (!name.starts_with(before_rank)) continue;
    name.remove_prefix(before_rank.size());
    const std::size_t rank_end = before_index.empty() ? name.size() : name.find(before_index);
    if (rank_end == std::string_view::npos) return std::nullopt;
    const auto rank = as_rank(parse_integer(name.substr(0, rank_end)));
    const auto index =
        before_index.empty() ? 0 : as_rank(parse_integer(name.substr(rank_end + before_index.size())));
    if (!rank || !index) return std::nullopt;
    return FileName{files, *rank, *index};
  }
  return std::nullopt;
}

/// The text of a clock file that holds a number from 1 to 10^18.
std::optional<std::string> clock_text(const RankFiles::Files& files, EventTable& table) {
  constexpr std::size_t kLongest = 256;
  const auto file = files.find(0);
  if (file == files.end()) return std::nullopt;
  try {
    const std::string bytes = read_file(file->second, kLongest);
    std::string text(trim(without_byte_order_mark(bytes)));
    const double number = parse_number(text).value_or(0);
    if (number >= 1 && number <= 1e18) return text;
  } catch (const std::runtime_error& error) {
    const std::string name = file->second.string();
    const std::string problem = error.what();
    table.warn(problem.find(name) != std::string::npos ? problem : name + ": " + problem);
  }
  return std::nullopt;
}

void read_cpu_clocks(Dump& dump, EventTable& table) {
  std::vector<int> lacking;
  for (auto& [rank, own] : dump) {
    const auto numerator = clock_text(own.cpu_numerator, table);
    const auto denominator = clock_text(own.cpu_denominator, table);
    if (numerator && denominator) {
      own.clocks.cpu_numerator = static_cast<std::uint64_t>(*parse_number(*numerator));
      own.clocks.cpu_denominator = static_cast<std::uint64_t>(*parse_number(*denominator));
    } else {
      lacking.push_back(rank);
    }
  }
  if (lacking.empty()) return;
  table.warn(
      fmt::format("a cpu_clock_period file is missing or holds no number for rank {}; a tick is taken "
                  "to be 1 ns",
                  range_list(lacking)));
}

void read_gpu_clocks(Dump& dump, EventTable& table) {
  std::vector<int> lacking;
  std::set<double> rates;
  for (auto& [rank, own] : dump) {
    if (const auto rate = clock_text(own.gpu_rate, table)) {
      own.clocks.gpu_kilohertz = parse_number(*rate);
      own.clocks.gpu_rate_has_decimals = rate->find('.') != std::string::npos;
      rates.insert(*own.clocks.gpu_kilohertz);
    } else if (!own.gpu.empty()) {
      lacking.push_back(rank);
    }
  }
  if (lacking.empty()) return;
  const bool all_alike = rates.size() == 1;
  table.warn(fmt::format("the gpu_clock_rate file is missing or holds no number for rank {}; {}",
                         range_list(lacking),
                         all_alike ? "the other ranks' rate is used" : "the GPU events there are left out"));
  if (!all_alike) return;
  for (const int rank : lacking) dump[rank].clocks.gpu_kilohertz = *rates.begin();
}

/// NPKit writes the same files, even if empty, for every rank.
void warn_of_missing_files(const Dump& dump, EventTable& table) {
  std::set<int> buffers;
  std::set<int> channels;
  for (const auto& [rank, own] : dump) {
    for (const auto& file : own.gpu) buffers.insert(file.first);
    for (const auto& file : own.cpu) channels.insert(file.first);
  }
  std::vector<int> absent;
  std::vector<int> incomplete;
  for (int rank = 0; rank <= dump.rbegin()->first; ++rank) {
    const auto own = dump.find(rank);
    if (own == dump.end()) {
      absent.push_back(rank);
    } else if (own->second.gpu.size() < buffers.size() || own->second.cpu.size() < channels.size()) {
      incomplete.push_back(rank);
    }
  }
  if (!absent.empty()) {
    table.warn(
        fmt::format("the dump has no files for rank {}; each host writes its own, when the "
                    "communicator is destroyed",
                    range_list(absent)));
  }
  if (!incomplete.empty()) {
    table.warn(
        fmt::format("event files that other ranks have are missing for rank {}", range_list(incomplete)));
  }
}

constexpr std::string_view kPrefix = "NPKIT_EVENT_";
constexpr std::string_view kEntrySuffix = "_ENTRY";
constexpr std::string_view kExitSuffix = "_EXIT";
constexpr int kHighestId = kEventIds - 1;

/// Ids by name, without the prefix.
using Definitions = std::map<std::string, int>;

Field built_in_data() {
  static const std::string kFile = "data/npkit_events.yaml";
  static const Value kData = parse_yaml(
#include "data/npkit_events.yaml.inc"
      , kFile);
  return {kData, kFile};
}

void define_span(const std::string& stem, int entry, int exit, Definitions& ids) {
  ids[stem + std::string(kEntrySuffix)] = entry;
  ids[stem + std::string(kExitSuffix)] = exit;
}

void expand_executor_operations(Definitions& ids) {
  const auto entry_base = ids.extract("EXECUTOR_OP_BASE_ENTRY");
  const auto exit_base = ids.extract("EXECUTOR_OP_BASE_EXIT");
  if (!entry_base || !exit_base) return;
  const std::vector<std::string> known = built_in_data().at("executor_operations").texts();
  const int count = exit_base.mapped() - entry_base.mapped();
  for (int place = 0; place < count && exit_base.mapped() + place <= kHighestId; ++place) {
    const std::string name =
        count == std::ssize(known) ? known[static_cast<std::size_t>(place)] : "OP_" + std::to_string(place);
    define_span("EXECUTOR_" + name, entry_base.mapped() + place, exit_base.mapped() + place, ids);
  }
}

Events events_from(Definitions ids) {
  ids.erase("INVALID");
  expand_executor_operations(ids);
  const std::vector<std::string> collectives = built_in_data().at("collectives").texts();
  Events events;
  for (const auto& [name, id] : ids) {
    const Role role = name == "TIME_SYNC_CPU"   ? Role::kSyncCpu
                      : name == "TIME_SYNC_GPU" ? Role::kSyncGpu
                                                : Role::kInstant;
    events[static_cast<std::size_t>(id)] = {.role = role,
                                            .name = std::string(kPrefix) + name,
                                            .on_cpu = name.starts_with("NET_") || name.starts_with("CONN_")};
  }
  for (const auto& [name, id] : ids) {
    if (!name.ends_with(kEntrySuffix)) continue;
    const std::string stem = name.substr(0, name.size() - kEntrySuffix.size());
    const auto exit_id = ids.find(stem + std::string(kExitSuffix));
    if (exit_id == ids.end()) continue;
    Event& entry = events[static_cast<std::size_t>(id)];
    entry.role = Role::kEntry;
    if (std::ranges::count(collectives, stem) > 0) entry.collective = kind_from_name(stem);
    Event& exit = events[static_cast<std::size_t>(exit_id->second)];
    exit.role = Role::kExit;
    exit.entry = static_cast<std::uint8_t>(id);
  }
  return events;
}

std::vector<Flavour> read_flavours() {
  std::map<std::string, Definitions> definitions;
  std::vector<Flavour> flavours;
  for (const Field& flavour : built_in_data().at("flavours").items()) {
    Definitions& ids = definitions[flavour.at("name").text()];
    if (const auto like = flavour.find("like")) ids = definitions.at(like->text());
    if (const auto events = flavour.find("events")) {
      for (const Field& event : events->entries()) ids[event.key()] = event.small_integer(0, kHighestId);
    }
    for (const Field& span : flavour.at("spans").entries()) {
      const int entry = span.small_integer(0, kHighestId - 1);
      define_span(span.key(), entry, entry + 1, ids);
    }
    flavours.push_back({flavour.at("name").text(), flavour.at("library").text(), events_from(ids)});
  }
  return flavours;
}

/// Keeps the line ends, so that line numbers stay true.
std::string without_comments(std::string_view text) {
  std::string code;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    if (rest.starts_with("//") || rest.starts_with("/*")) {
      const bool to_line_end = rest[1] == '/';
      const std::size_t end = std::min(rest.find(to_line_end ? "\n" : "*/", 2), rest.size());
      code += ' ';
      code.append(static_cast<std::size_t>(std::ranges::count(rest.substr(0, end), '\n')), '\n');
      at += to_line_end ? end : end + 2;
    } else {
      code += text[at++];
    }
  }
  return code;
}

/// A C literal, perhaps in parentheses or with a suffix.
std::optional<int> parse_id(std::string_view text) {
  if (text.starts_with('(') && text.ends_with(')')) text = trim(text.substr(1, text.size() - 2));
  text = text.substr(0, text.find_last_not_of("uUlL") + 1);
  const bool hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  if (hexadecimal) text.remove_prefix(2);
  const int base = hexadecimal ? 16 : text.starts_with('0') ? 8 : 10;
  int id = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), id, base);
  if (error != std::errc() || end != text.data() + text.size() || id < 0 || id > kHighestId)
    return std::nullopt;
  return id;
}

}  // namespace

Nanoseconds Clocks::cpu_time(std::uint64_t ticks) const {
  if (cpu_numerator == 1 && cpu_denominator == kSecond) {
    return ticks <= kLatestTime ? static_cast<Nanoseconds>(ticks) : kNoTime;
  }
  // A double cannot hold nanoseconds since 1970.
  const long double time = static_cast<long double>(ticks) * cpu_numerator * kSecond / cpu_denominator;
  return time <= kLatestTime ? static_cast<Nanoseconds>(time) : kNoTime;
}

bool has_dump_name(const fs::path& path) { return parse_name(path.filename().string()).has_value(); }

Dump open_dump(const std::vector<fs::path>& paths, EventTable& table) {
  Dump dump;
  for (const fs::path& path : paths) {
    const auto name = parse_name(path.filename().string());
    if (!name) continue;
    const auto [earlier, added] = (dump[name->rank].*name->files).emplace(name->index, path);
    if (!added) {
      throw InputError(fmt::format("{} and {} belong to different NPKit dumps; name the folder of one",
                                   earlier->second.string(), path.string()));
    }
  }
  if (dump.empty()) return dump;
  read_cpu_clocks(dump, table);
  read_gpu_clocks(dump, table);
  warn_of_missing_files(dump, table);
  return dump;
}

void read_records(const fs::path& path, EventTable& table,
                  const std::function<void(std::span<const Record>)>& take) {
  std::array<Record, 4096> batch;
  char* const bytes = reinterpret_cast<char*>(batch.data());
  std::size_t held = 0;
  try {
    const Descriptor file = open_to_read(path);
    while (const std::size_t count =
               read_some(file.get(), bytes + held, sizeof batch - held, path.string())) {
      const std::size_t records = (held + count) / sizeof(Record);
      held = (held + count) % sizeof(Record);
      if (records > 0) take({batch.data(), records});
      std::memmove(bytes, bytes + records * sizeof(Record), held);
    }
  } catch (const std::runtime_error& error) {
    table.warn(error.what());
  }
  if (held > 0) table.warn(path.string() + " is cut short in the middle of a record");
}

const std::vector<Flavour>& built_in_flavours() {
  static const std::vector<Flavour> kFlavours = read_flavours();
  return kFlavours;
}

Events parse_event_header(std::string_view text, const std::string& file) {
  const std::string code = without_comments(normalize_text(text));
  Definitions ids;
  std::array<std::string, kEventIds> owners;
  int line_number = 0;
  for (std::string_view line : split(code, '\n')) {
    ++line_number;
    line = trim(line);
    if (line.starts_with('#')) {
      line = trim(line.substr(1));
      if (!line.starts_with("define")) continue;
      line = trim(line.substr(std::string_view("define").size()));
    }
    const std::size_t gap = line.find_first_of(" \t");
    // The include guard has no value.
    if (!line.starts_with(kPrefix) || gap == std::string_view::npos) continue;
    const std::string name(line.substr(kPrefix.size(), gap - kPrefix.size()));
    const auto fail = [&](const std::string& problem) {
      throw InputError(fmt::format("{}:{}: {}{} {}", file, line_number, kPrefix, printable(name), problem));
    };
    const std::optional<int> id = parse_id(trim(line.substr(gap)));
    if (!id) fail(fmt::format("must be a number from 0 to {}", kHighestId));
    std::string& owner = owners[static_cast<std::size_t>(*id)];
    if (!owner.empty() && owner != name) fail(fmt::format("has the id of {}{}", kPrefix, printable(owner)));
    if (ids.contains(name) && owner != name) fail("is defined twice, with different ids");
    owner = name;
    ids[name] = *id;
  }
  if (ids.empty()) {
    throw InputError(file +
                     " has no line of the form \"#define NPKIT_EVENT_NAME 0x1\"; give the npkit_event.h " +
                     "(npkit_event.hpp in MSCCL++) of the library that wrote the dump");
  }
  return events_from(std::move(ids));
}

}  // namespace paceline::trace::npkit
