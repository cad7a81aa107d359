#include <algorithm>
#include <unordered_map>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "experiment/experiment_file.h"
#include "job/fields.h"

namespace paceline {
namespace {

const EnumNames<Dependency::Kind> kKinds = {"start_after_start", "start_after_end", "stop_after_end"};

/// For each case, those that must at least have started before it can.
std::vector<std::vector<std::size_t>> predecessors(const std::vector<Case>& cases) {
  std::unordered_map<std::string, std::size_t> indexes;
  for (std::size_t index = 0; index < cases.size(); ++index) indexes.emplace(cases[index].name, index);
  std::vector<std::vector<std::size_t>> before;
  for (const Case& each : cases) {
    before.emplace_back();
    for (const auto& [kind, on] : each.depends) {
      if (!indexes.contains(on))
        throw InputError(each.place + ": it depends on \"" + on + "\", but no case has that name" +
                         did_you_mean(on, mapped(cases, &Case::name)));
      if (on == each.name) throw InputError(each.place + ": a case cannot depend on itself");
      if (kind != Dependency::Kind::kStopAfterEnd) before.back().push_back(indexes[on]);
    }
  }
  return before;
}

}  // namespace

std::vector<Dependency> read_dependencies(const Field& map) {
  map.allow_only(kKinds.all());
  std::vector<Dependency> dependencies;
  for (const Field& entry : map.entries()) {
    const Dependency::Kind kind = *kKinds.find(entry.key());
    for (const Field& name : one_or_more(entry)) dependencies.push_back({kind, name.text()});
  }
  return dependencies;
}

Value to_value(const std::vector<Dependency>& dependencies) {
  Value map = Value::map();
  for (const auto& [kind, on] : dependencies) {
    const std::string& key = kKinds[kind];
    map.set(key, Value(map[key]).push(on));
  }
  return map;
}

std::vector<std::size_t> start_order(const std::vector<Case>& cases, const char* lead, const char* link) {
  std::vector<std::size_t> order;
  const auto before = predecessors(cases);
  enum class Mark { kNew, kOnPath, kClear };
  std::vector<Mark> marks(cases.size());
  std::vector<std::size_t> next(cases.size());
  for (std::size_t root = 0; root < cases.size(); ++root) {
    for (std::vector path = {root}; !path.empty();) {
      const std::size_t at = path.back();
      const bool is_done = next[at] == before[at].size();
      if (is_done && marks[at] != Mark::kClear) order.push_back(at);
      marks[at] = is_done ? Mark::kClear : Mark::kOnPath;
      if (is_done) {
        path.pop_back();
        continue;
      }
      const std::size_t other = before[at][next[at]++];
      if (marks[other] == Mark::kNew) path.push_back(other);
      if (marks[other] != Mark::kOnPath) continue;
      std::vector<std::string> cycle;
      for (auto step = std::ranges::find(path, other); step != path.end(); ++step)
        cycle.push_back(printable(cases[*step].name));
      cycle.push_back(printable(cases[other].name));
      throw InputError(cases[other].place + ": " + lead + join(cycle, link));
    }
  }
  return order;
}

void check_dependencies(const Experiment& experiment) {
  start_order(experiment.cases, "a dependency cycle, in which no case can start: ", " waits for ");
}

int trials_at_once(const Experiment& experiment) {
  if (const Fleet* fleet = experiment.fleet()) return std::max(1, static_cast<int>(fleet->hosts.size()));
  const auto overlaps = std::ranges::count_if(experiment.cases, [](const Case& each) {
    return std::ranges::count(each.depends, Dependency::Kind::kStartAfterEnd, &Dependency::kind) <
           std::ssize(each.depends);
  });
  return std::max(experiment.target.parallel(), static_cast<int>(overlaps) + 1);
}

}  // namespace paceline
