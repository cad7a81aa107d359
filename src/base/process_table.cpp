#include "base/process_table.h"

#include <map>
#include <set>

#include "base/lists.h"
#include "base/text.h"

namespace paceline {

std::vector<pid_t> all_processes() {
  std::vector<pid_t> processes;
  for (const fs::path& entry : folder_entries("/proc")) {
    if (const auto pid = parse_integer(entry.filename().string()))
      processes.push_back(static_cast<pid_t>(*pid));
  }
  return processes;
}

fs::path process_path(pid_t pid, const std::string& name) {
  return "/proc/" + std::to_string(pid) + "/" + name;
}

std::optional<ProcessUsage> usage_of(int pid) {
  // The fields are numbered as in proc(5). The second is the program's name, which may hold anything.
  constexpr std::size_t kState = 3, kParent = 4, kUserTime = 14, kSystemTime = 15, kStartTime = 22,
                        kResident = 24;
  const std::string stat = read_system_file(process_path(pid, "stat"));
  const std::size_t name_end = stat.rfind(") ");
  if (name_end == std::string::npos) return std::nullopt;
  const std::vector<std::string_view> fields = split(std::string_view(stat).substr(name_end + 2), ' ');
  if (fields.size() <= kResident - kState) return std::nullopt;
  const std::size_t name_start = stat.find('(') + 1;
  const auto number = [&](std::size_t field) { return parse_integer(fields[field - kState]).value_or(0); };
  return ProcessUsage{fields.front() == "Z",
                      static_cast<int>(number(kParent)),
                      number(kUserTime) + number(kSystemTime),
                      static_cast<std::uint64_t>(number(kStartTime)),
                      number(kResident),
                      stat.substr(name_start, name_end - name_start)};
}

std::vector<pid_t> with_descendants(std::vector<pid_t> roots) {
  if (roots.empty()) return roots;
  const std::set<pid_t> known(roots.begin(), roots.end());
  std::multimap<pid_t, pid_t> children;
  for (const pid_t pid : all_processes()) {
    if (known.contains(pid)) continue;
    if (const auto usage = usage_of(pid)) children.emplace(usage->parent, pid);
  }
  std::vector<pid_t> found = std::move(roots);
  for (std::size_t i = 0; i < found.size(); ++i) {
    while (auto child = children.extract(found[i])) found.push_back(child.mapped());
  }
  return found;
}

std::vector<pid_t> descendants(pid_t root) {
  std::vector<pid_t> found = with_descendants({root});
  found.erase(found.begin());
  return found;
}

Environment variables_of(pid_t pid, std::string_view names) {
  const std::string all = read_system_file(process_path(pid, "environ"));
  Environment kept;
  for (const std::string_view entry : split(all, '\0')) {
    const std::size_t equals = entry.find('=');
    if (equals != std::string_view::npos && is_among(entry.substr(0, equals), names))
      kept.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return kept;
}

pid_t inner_pid_of(pid_t pid) {
  const std::string status = read_system_file(process_path(pid, "status"));
  return static_cast<pid_t>(
      parse_integer(split(labelled_value(status, "NSpid:"), '\t').back()).value_or(pid));
}

std::vector<std::string> thread_names_of(pid_t pid) {
  return mapped(folder_entries(process_path(pid, "task")),
                [](const fs::path& thread) { return std::string(trim(read_system_file(thread / "comm"))); });
}

}  // namespace paceline
