#include "workloads/fleet_checks.h"

#include <algorithm>

#include "base/documents/yaml.h"
#include "base/errors.h"

namespace paceline::workloads {

const Value& fleet_checks() {
  constexpr const char* kText =
#include "data/fleet_checks.yaml.inc"
      ;
  static const Value checks = parse_yaml(kText, "data/fleet_checks.yaml");
  return checks;
}

Value with_fleet_checks(Value document, bool has_command) {
  Value fleet = document["fleet"];
  if (!fleet.is_map() && fleet != true) return document;
  const auto lacks = [&](const char* key) { return document[key].is_null(); };
  if (!has_command && lacks("command") && lacks("workload") && lacks("cases")) {
    if (!lacks("nodes")) {
      throw InputError(
          "`nodes` is the size of a group for your own workload or command. The built-in checks choose "
          "theirs, and the fleet's nodes are those of the target");
    }
    document.set("cases", fleet_checks()["cases"]);
  }
  if (has_command || !lacks("goal") || !fleet["measures"].is_null()) return document;

  Value measures = Value::list();
  const Value jobs = lacks("cases") ? Value::List{document} : document["cases"];
  for (const Value& job : jobs.items()) {
    const Value& workload = job["workload"].is_null() ? document["workload"] : job["workload"];
    for (const Value& goal : fleet_checks()["measures"][workload.text()].items()) {
      if (std::ranges::count(measures.items(), goal) == 0) measures.push(goal);
    }
  }
  if (!fleet.is_map()) fleet = Value::map();
  return document.set("fleet", fleet.set("measures", std::move(measures)));
}

}  // namespace paceline::workloads
