#include "experiment/targets/inventory.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/host_ranges.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "job/fields.h"

namespace paceline {
namespace {

constexpr int kHighestPort = 65535;

[[noreturn]] void refuse(const std::string& place, std::string_view text, const std::string& why) {
  throw InputError(place + ": \"" + printable(shortened(text, 60)) + "\" " + why);
}

/// It goes onto ssh's command line, and from there perhaps into the user's ProxyCommand.
std::string checked_name(std::string_view name, const std::string& place) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("._-:%@").find(static_cast<char>(c)) != std::string::npos;
  };
  if (name.empty() || name.starts_with('-') || !std::ranges::all_of(name, is_plain))
    refuse(place, name, "is not the name of a host or user");
  return std::string(name);
}

int checked_port(std::string_view text, const std::string& place) {
  const std::int64_t port = parse_integer(text).value_or(0);
  if (port < 1 || port > kHighestPort) refuse(place, text, "is not a port");
  return static_cast<int>(port);
}

/// A Line holds the words of one line of a host file or an inventory.
struct Line {
  std::string place;
  std::vector<std::string> words;
};

/// The lines that hold more than a comment, split as a shell would.
std::vector<Line> read_lines(const fs::path& path) {
  const std::string text = normalize_text(read_file(path, kMaxDocumentBytes));
  std::vector<Line> lines;
  int number = 0;
  for (const std::string_view content : split(text, '\n')) {
    ++number;
    std::vector<std::string> words = {""};
    char quote = 0;
    for (const char c : content) {
      if (quote == 0 && (c == '#' || (c == ';' && words.back().empty()))) break;
      if (c == quote || (quote == 0 && (c == '"' || c == '\''))) {
        quote = quote == 0 ? c : '\0';
      } else if (quote != 0 || (c != ' ' && c != '\t')) {
        words.back() += c;
      } else if (!words.back().empty()) {
        words.emplace_back();
      }
    }
    if (words.back().empty()) words.pop_back();
    if (!words.empty()) lines.push_back({path.string() + ":" + std::to_string(number), std::move(words)});
  }
  return lines;
}

/// An Inventory holds the groups and hosts of a static Ansible inventory.
class Inventory {
 public:
  void read_ini(const fs::path& path) {
    std::string group = "ungrouped";
    std::string section;
    for (const auto& [place, words] : read_lines(path)) {
      const std::string& first = words.front();
      if (first.starts_with('[') && first.ends_with(']')) {
        const auto parts = split(std::string_view(first).substr(1, first.size() - 2), ':');
        group = parts.front();
        section = parts.size() > 1 ? parts.back() : "";
        if (!section.empty() && section != "vars" && section != "children")
          refuse(place, first, "is not [GROUP], [GROUP:vars] or [GROUP:children]");
        groups_[group];
      } else if (section == "children") {
        groups_[first].parents.insert(group);
      } else if (section == "vars") {
        assign(join(words, " "), place, groups_[group].variables);
      } else {
        Variables variables;
        for (std::size_t i = 1; i < words.size(); ++i) assign(words[i], place, variables);
        add_hosts(group, first, variables, place);
      }
    }
  }

  void read_yaml(const Field& group) {
    const std::string& name = group.key();
    groups_[name];
    if (group.value().is_null()) return;
    group.allow_only({"hosts", "vars", "children"});
    if (const auto variables = group.find("vars")) assign(*variables, groups_[name].variables);
    for (const Field& host : entries_at(group, "hosts")) {
      Variables variables;
      if (!host.value().is_null()) assign(host, variables);
      add_hosts(name, host.key(), variables, host.place());
    }
    for (const Field& child : entries_at(group, "children")) {
      groups_[child.key()].parents.insert(name);
      read_yaml(child);
    }
  }

  std::vector<Host> hosts_of(const std::string& wanted, const std::string& file) const {
    if (wanted != "all" && !groups_.contains(wanted))
      refuse(file, wanted, "is not a group of this inventory" + did_you_mean(wanted, names_in(groups_)));
    std::vector<Host> hosts;
    for (const std::string& name : order_) {
      const Entry& entry = entries_.at(name);
      const std::vector<std::string> groups = ancestry(entry);
      if (std::ranges::count(groups, wanted) == 0) continue;
      Variables variables = entry.variables;
      for (const std::string& group : groups) {
        if (const auto found = groups_.find(group); found != groups_.end())
          variables.insert(found->second.variables.begin(), found->second.variables.end());
      }
      hosts.push_back(to_host(name, variables, entry.place));
    }
    return hosts;
  }

 private:
  /// Only those that say how to connect, by their names without "ansible_" or "ansible_ssh_".
  using Variables = std::map<std::string, std::string>;
  struct Group {
    std::set<std::string> parents;
    Variables variables;
  };
  struct Entry {
    std::set<std::string> groups;
    Variables variables;
    std::string place;
  };

  static std::optional<std::string> connection_key(std::string_view name) {
    for (std::string key : {"host", "user", "port", "private_key_file"}) {
      if (name == "ansible_" + key || name == "ansible_ssh_" + key) return key;
    }
    return std::nullopt;
  }

  static void assign(std::string_view assignment, const std::string& place, Variables& variables) {
    const std::size_t equals = assignment.find('=');
    // The word itself is not shown, since it may be part of a password.
    if (equals == std::string_view::npos) throw InputError(place + ": expected NAME=VALUE after the host");
    if (const auto key = connection_key(trim(assignment.substr(0, equals))))
      variables[*key] = trim(assignment.substr(equals + 1));
  }

  static void assign(const Field& map, Variables& variables) {
    for (const Field& entry : map.entries()) {
      if (const auto key = connection_key(entry.key())) variables[*key] = entry.text();
    }
  }

  static Host to_host(const std::string& name, Variables variables, const std::string& place) {
    for (const auto& variable : variables) {
      if (variable.second.find("{{") != std::string::npos)
        refuse(place, variable.second, "is a template, which only Ansible can fill in");
    }
    variables.emplace("host", name);
    Host host{.name = checked_name(variables["host"], place), .identity_file = variables["private_key_file"]};
    if (variables.contains("user")) host.user = checked_name(variables["user"], place);
    if (variables.contains("port")) host.port = checked_port(variables["port"], place);
    return host;
  }

  static std::vector<std::string> expand_ranges(std::string pattern, const std::string& place) {
    bool inside = false;
    for (char& c : pattern) {
      inside = c == '[' || (inside && c != ']');
      if (inside && c == ':') c = '-';
    }
    try {
      return expand_hosts(pattern);
    } catch (const InputError& error) {
      throw InputError(place + ": " + error.what() + "; only ranges of numbers, such as [01:08], are read");
    }
  }

  void add_hosts(const std::string& group, const std::string& pattern, const Variables& variables,
                 const std::string& place) {
    for (const std::string& text : expand_ranges(pattern, place)) {
      const Host host = parse_host(text, place);
      const auto [entry, is_new] = entries_.try_emplace(host.name, Entry{.place = place});
      if (is_new) order_.push_back(host.name);
      entry->second.groups.insert(group);
      if (host.port) entry->second.variables["port"] = std::to_string(*host.port);
      if (!host.user.empty()) entry->second.variables["user"] = host.user;
      for (const auto& [key, value] : variables) entry->second.variables[key] = value;
      if (++mentions_ > kMaxHosts) refuse(place, pattern, "passes the limit of hosts");
    }
  }

  /// The nearest groups first, since their variables win; among equals Ansible lets the last name win.
  std::vector<std::string> ancestry(const Entry& entry) const {
    std::vector<std::string> names(entry.groups.rbegin(), entry.groups.rend());
    std::set<std::string> seen = entry.groups;
    for (std::size_t i = 0; i < names.size(); ++i) {
      const auto group = groups_.find(names[i]);
      if (group == groups_.end()) continue;
      for (const std::string& parent : group->second.parents) {
        if (seen.insert(parent).second) names.push_back(parent);
      }
    }
    std::erase(names, "all");
    names.emplace_back("all");
    return names;
  }

  std::map<std::string, Group> groups_;
  std::map<std::string, Entry> entries_;
  std::vector<std::string> order_;
  std::size_t mentions_ = 0;
};

}  // namespace

Host parse_host(std::string_view text, const std::string& place) {
  Host host;
  if (const std::size_t at = text.rfind('@'); at != std::string_view::npos) {
    host.user = checked_name(text.substr(0, at), place);
    text.remove_prefix(at + 1);
  }
  // With more colons it is an IPv6 address.
  if (const auto parts = split(text, ':'); parts.size() == 2) {
    host.port = checked_port(parts[1], place);
    text = parts[0];
  }
  host.name = checked_name(text, place);
  return host;
}

Host read_host(const Field& map) {
  map.allow_only({"host", "user", "port", "identity_file", "address"});
  Host host = parse_host(map.at("host").text(), map.at("host").place());
  if (const auto user = map.find("user")) host.user = checked_name(user->text(), user->place());
  if (const auto port = map.find("port")) host.port = port->small_integer(1, kHighestPort);
  if (const auto file = map.find("identity_file")) host.identity_file = file->text();
  if (const auto address = map.find("address"))
    host.address = checked_name(address->text(), address->place());
  return host;
}

Value to_value(const Host& host) {
  if (host == Host{host.name}) return host.name;
  return without_empty({{"host", host.name},
                        {"user", host.user},
                        {"port", host.port},
                        {"identity_file", host.identity_file},
                        {"address", host.address}});
}

std::vector<Host> read_host_file(const fs::path& path) {
  std::vector<Host> hosts;
  std::set<std::pair<std::string, std::optional<int>>> seen;
  for (const auto& [place, words] : read_lines(path)) {
    // After a colon MPICH gives the slots, not a port.
    const auto parts = split(words.front(), ':');
    Host host = parse_host(parts.size() == 2 ? parts.front() : words.front(), place);
    const std::string settings = join({words.begin() + 1, words.end()}, " ");
    if (!settings.empty() && settings.find('=') == std::string::npos)
      refuse(place, settings, "is not a setting such as slots=8; give one host on each line");
    for (const std::string& word : words) {
      if (word.starts_with("port=")) host.port = checked_port(word.substr(word.find('=') + 1), place);
    }
    if (seen.emplace(host.name, host.port).second) hosts.push_back(std::move(host));
    if (hosts.size() > kMaxHosts) refuse(place, words.front(), "passes the limit of hosts");
  }
  return hosts;
}

std::vector<Host> read_ansible_inventory(const fs::path& path, const std::string& group) {
  const std::string extension = lowercase(path.extension().string());
  const std::vector<Line> lines = read_lines(path);
  const bool looks_like_yaml =
      !lines.empty() && (lines[0].words[0] == "---" || lines[0].words[0].ends_with(':'));
  Inventory inventory;
  if (looks_like_yaml || extension == ".yaml" || extension == ".yml" || extension == ".json") {
    const Value document = read_document(path, RepeatedKeys::kKeepLast);
    for (const Field& top : Field(document, path).entries()) inventory.read_yaml(top);
  } else {
    inventory.read_ini(path);
  }
  return inventory.hosts_of(group, path);
}

}  // namespace paceline
