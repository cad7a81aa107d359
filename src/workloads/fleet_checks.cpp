#include "workloads/fleet_checks.h"

#include "base/documents/yaml.h"

namespace paceline::workloads {

const Value& fleet_checks() {
  constexpr const char* kText =
#include "data/fleet_checks.yaml.inc"
      ;
  static const Value checks = parse_yaml(kText, "data/fleet_checks.yaml");
  return checks;
}

}  // namespace paceline::workloads
