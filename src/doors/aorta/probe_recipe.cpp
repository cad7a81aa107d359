#include "doors/aorta/probe_recipe.h"

#include <set>

#include "doors/aorta/names.h"
#include "experiment/experiment_file.h"

namespace paceline::aorta {
namespace {

std::vector<Mitigation> read_axis(const Field& list, const Registry& registry) {
  std::vector<Mitigation> axis;
  for (const Field& name : list.items()) axis.push_back(registry.mitigation(name.text(), name.place()));
  if (axis.empty()) list.fail("the list is empty; write [none] for nothing");
  return axis;
}

void read_cells(const Field& root, Cell cell, const Registry& registry, Recipe& recipe) {
  const Field first = root.at("mitigation_axis");
  const Field second = root.at("diagnostic_axis");
  check_case_count(first, first.items().size() * second.items().size(), root.value()["custom_patterns"]);
  const std::vector<Mitigation> diagnostics = read_axis(second, registry);
  cell.place = first.place();
  cell.environment_name = "local";
  cell.environment = registry.environments.at(cell.environment_name);
  std::set<std::string> names;
  for (const Mitigation& mitigation : read_axis(first, registry)) {
    for (const Mitigation& diagnostic : diagnostics) {
      cell.name = cell_name_part(mitigation.name) + "-" + cell_name_part(diagnostic.name);
      if (!names.insert(cell.name).second) first.fail("two cells would be called " + cell.name);
      cell.mitigations = {mitigation, diagnostic};
      recipe.cells.push_back(cell);
    }
  }
}

DetectorSettings read_detectors(const Field& root) {
  DetectorSettings settings{.strict = true};
  if (const auto window = root.find("hang_window_sec")) settings.idle.window = window->positive_number();
  if (const auto grace = root.find("hang_grace_period_at_start")) {
    settings.idle.grace = grace->number();
    if (settings.idle.grace < 0) grace->fail("expected at least 0");
  }
  if (const auto growth = root.find("tier3_vram_growth"); growth && !growth->boolean())
    settings.disabled.emplace_back("tier3:vram_growth");
  for (const char* key : {"disable_detector_tiers", "disable_detectors"}) {
    const auto list = root.find(key);
    if (!list) continue;
    for (const Field& name : list->items())
      settings.disabled.push_back(detector_name(name.text(), name.place()));
  }
  if (const auto patterns = root.find("custom_patterns")) {
    for (const Field& item : patterns->items()) {
      item.allow_only({"id", "match", "on_match", "required_for_pass"});
      item.at("match").allow_only({"regex", "condition"});
      settings.patterns.push_back(read_output_pattern(item, item.at("match"), settings.patterns));
    }
  }
  return settings;
}

void read_retention(const Field& field, Recipe& recipe) {
  const std::vector<std::string> keys = {"on_pass", "on_fail", "on_error"};
  field.allow_only(keys);
  for (std::size_t status = 0; status < keys.size(); ++status) {
    if (const auto level = field.find(keys[status]))
      recipe.retain[status] = static_cast<Retention>(level->choice(retention_names()));
  }
}

}  // namespace

const std::vector<std::string>& probe_keys() {
  static const std::vector<std::string> keys = {"mitigation_axis",
                                                "diagnostic_axis",
                                                "timeout_per_trial",
                                                "env_passthrough_mode",
                                                "hang_window_sec",
                                                "hang_grace_period_at_start",
                                                "tier3_vram_growth",
                                                "disable_detector_tiers",
                                                "disable_detectors",
                                                "custom_patterns",
                                                "retain",
                                                "redaction",
                                                "step_time_regex",
                                                "collect_paths"};
  return keys;
}

report::RedactionRules read_redaction(const Field& root) {
  report::RedactionRules rules;
  if (root.value().find("redaction") == nullptr) return rules;
  const Field field = root.at("redaction");
  field.allow_only({"scrub_env_keys", "scrub_paths", "scrub_ip_addresses"});
  if (const auto globs = field.find("scrub_env_keys")) rules.variable_globs = globs->texts();
  if (const auto paths = field.find("scrub_paths")) rules.paths = paths->boolean();
  if (const auto addresses = field.find("scrub_ip_addresses")) rules.addresses = addresses->boolean();
  return rules;
}

void read_probe_keys(const Field& root, const Cell& shared, const Registry& registry, Recipe& recipe) {
  recipe.workload = kProbeWorkload;
  read_cells(root, shared, registry, recipe);
  recipe.detectors = read_detectors(root);
  if (const auto timeout = root.find("timeout_per_trial")) recipe.timeout = timeout->positive_number();
  if (const auto mode = root.find("env_passthrough_mode"))
    recipe.writes_env_file = mode->choice({"inherit", "file"}) == 1;
  if (const auto retain = root.find("retain")) read_retention(*retain, recipe);
  read_redaction(root);
  if (const auto regex = root.find("step_time_regex")) {
    read_regex(*regex);
    recipe.warnings.emplace_back(
        "step_time_regex has no effect, as in aorta; step times are read from known log formats.");
  }
  if (const auto paths = root.find("collect_paths"); paths && !paths->texts().empty()) {
    recipe.warnings.emplace_back(
        "collect_paths has no effect, as in aorta; all that is written to $AORTA_ARTIFACT_DIR is kept.");
  }
}

}  // namespace paceline::aorta
