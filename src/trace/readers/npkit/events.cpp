#include "trace/readers/npkit/events.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/field.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline::trace::npkit {
namespace {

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
