#include "doors/aorta/recipe.h"

#include <sodium.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <set>

#include "base/documents/yaml.h"
#include "base/json.h"
#include "base/lists.h"
#include "doors/aorta/collectors.h"
#include "experiment/experiment_file.h"
#include "job/fields.h"

namespace paceline::aorta {
namespace {

bool is_plain(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-'; }

bool is_cell_name(std::string_view name) {
  return !name.empty() && name[0] != '.' && name[0] != '-' && std::ranges::all_of(name, is_plain) &&
         name != "matrix.md" && name != "matrix.json";
}

template <std::size_t Size>
std::string hex(const std::array<unsigned char, Size>& digest) {
  std::array<char, 2 * Size + 1> text{};
  return sodium_bin2hex(text.data(), text.size(), digest.data(), digest.size());
}

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.begin());
}

std::vector<Mitigation> read_mitigations(const Field& list, const Registry& registry) {
  std::vector<Mitigation> named;
  for (const Field& name : list.items()) named.push_back(registry.mitigation(name.text(), name.place()));
  if (named.empty()) list.fail("the list is empty; write [none] for nothing");
  return named;
}

void read_cells(const Field& root, Cell cell, const Registry& registry, Recipe& recipe) {
  const Field first = root.at("mitigation_axis");
  const Field second = root.at("diagnostic_axis");
  check_case_count(first, first.items().size() * second.items().size(), root.value()["custom_patterns"]);
  const std::vector<Mitigation> diagnostics = read_mitigations(second, registry);
  cell.place = first.place();
  cell.environment_name = "local";
  cell.environment = registry.environments.at(cell.environment_name);
  std::set<std::string> names;
  for (const Mitigation& mitigation : read_mitigations(first, registry)) {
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
    for (const Field& name : items_at(root, key))
      settings.disabled.push_back(detector_name(name.text(), name.place()));
  }
  for (const Field& item : items_at(root, "custom_patterns")) {
    item.allow_only({"id", "match", "on_match", "required_for_pass"});
    item.at("match").allow_only({"regex", "condition"});
    settings.patterns.push_back(read_output_pattern(item, item.at("match"), settings.patterns));
  }
  return settings;
}

/// Each cell starts as a copy of `shared`.
void read_probe_keys(const Field& root, const Cell& shared, const Registry& registry, Recipe& recipe) {
  recipe.workload = "_subprocess";
  read_cells(root, shared, registry, recipe);
  recipe.detectors = read_detectors(root);
  if (const auto timeout = root.find("timeout_per_trial")) recipe.timeout = timeout->positive_number();
  if (const auto mode = root.find("env_passthrough_mode"))
    recipe.writes_env_file = mode->choice({"inherit", "file"}) == 1;
  if (const auto retain = root.find("retain"))
    read_retention(*retain, {"on_pass", "on_fail", "on_error"}, recipe.retain);
  read_redaction(root);
  if (const auto regex = root.find("step_time_regex")) {
    read_regex(*regex);
    recipe.warnings.emplace_back(
        "step_time_regex has no effect, as in aorta; step times are read from known log formats.");
  }
  if (!texts_at(root, "collect_paths").empty()) {
    recipe.warnings.emplace_back(
        "collect_paths has no effect, as in aorta; all that is written to $AORTA_ARTIFACT_DIR is kept.");
  }
}

void check_keys(const Field& root, bool is_probe) {
  if (const auto condition = root.find("condition"))
    condition->fail("this key is reserved, and always refused");
  for (const std::string& key : vocabulary(is_probe ? "workload_keys" : "probe_keys").texts()) {
    if (const auto field = root.find(key))
      field->fail(is_probe ? "a recipe with mode: probe cannot have this key" : "this key needs mode: probe");
  }
  std::vector<std::string> keys = vocabulary(is_probe ? "probe_keys" : "workload_keys").texts();
  keys.insert(keys.end(),
              {"schema_version", "mode", "ticket", "trials", "confound", "stop_after", "collect"});
  root.allow_only(keys);
}

void read_extra_env(const Field& map, Variables& variables) {
  static const std::vector<std::string> reserved = vocabulary("launcher_variables").texts();
  for (const Field& entry : map.entries()) {
    if (std::ranges::count(reserved, entry.key()) > 0)
      entry.fail("the launcher sets this variable, so a recipe cannot");
    // The one map allowed is the form in which recipe.resolved.yaml refers to a secret.
    if (entry.value().find("secret") == nullptr) entry.string();
  }
  read_variables(map, variables);
}

void merge_config(const Field& map, Value& config) {
  for (const Field& entry : map.entries()) {
    if (entry.key() == "steps" || entry.key().starts_with("_aorta_")) entry.fail("this key is reserved");
    config.set(entry.key(), entry.value());
  }
}

void read_environment(const Field& field, const Registry& registry, Cell& cell) {
  if (field.value().is_map()) {
    field.allow_only({"docker", "env"});
    const std::string image = field.at("docker").string();
    if (image.empty()) field.at("docker").fail("expected the name of an image");
    cell.environment = {{"inline"}, {{"docker", image}}};
    if (const auto env = field.find("env")) read_extra_env(*env, cell.environment.variables);
    const Variables& variables = cell.environment.variables;
    cell.environment_name =
        inline_environment_name(variables.empty() ? image : image + to_json(to_value(variables)));
    cell.is_inline = true;
    return;
  }
  const std::vector<std::string> known = names_in(registry.environments);
  cell.environment_name = known[field.choice(known)];
  cell.environment = registry.environments.at(cell.environment_name);
}

Cell read_cell(const Field& item, Cell cell, const Registry& registry, const Recipe& recipe) {
  item.allow_only(
      {"name", "mitigations", "environment", "extra_env", "trials", "steps", "workload_config", "collect"});
  cell.name = item.at("name").string();
  cell.place = item.place();
  if (!is_cell_name(cell.name))
    item.at("name").fail(
        "a cell's name has only letters, digits and _ . - and starts with neither of the last two");
  cell.mitigations = read_mitigations(item.at("mitigations"), registry);
  read_environment(item.at("environment"), registry, cell);
  if (const auto env = item.find("extra_env")) read_extra_env(*env, cell.extra_env);
  if (const auto trials = item.find("trials")) {
    if (recipe.stop_after) trials->fail("with stop_after, its max_trials holds for every cell");
    cell.trials = trials->small_integer(1, kMaxTrials);
  }
  if (const auto steps = item.find("steps")) cell.steps = steps->small_integer(1);
  if (const auto config = item.find("workload_config")) merge_config(*config, cell.config);
  if (const auto collect = item.find("collect")) cell.collectors = read_collectors(*collect);
  return cell;
}

void read_workload_keys(const Field& root, Cell shared, const Registry& registry, Recipe& recipe) {
  recipe.workload = root.at("workload").string();
  if (recipe.workload.empty()) root.at("workload").fail("expected the name of a workload");
  shared.steps = recipe.steps = root.at("steps").small_integer(1);
  if (const auto save = root.find("save_logs")) recipe.save_logs = save->boolean();
  if (const auto isolation = root.find("trial_isolation");
      isolation && isolation->choice({"auto", "process", "in_process"}) == 2) {
    recipe.warnings.emplace_back(
        "trial_isolation: in_process has no effect, since every trial gets fresh processes.");
  }
  if (const auto config = root.find("workload_config")) merge_config(*config, shared.config);
  if (const auto env = root.find("extra_env")) read_extra_env(*env, shared.extra_env);

  const Field list = root.at("cells");
  check_case_count(list, list.value().items().size(), Value::List{shared.config, to_value(shared.extra_env)});
  std::set<std::string> names;
  std::map<std::string, std::string> environments;
  for (const Field& item : list.items()) {
    const Cell& cell = recipe.cells.emplace_back(read_cell(item, shared, registry, recipe));
    if (!names.insert(cell.name).second) item.at("name").fail("an earlier cell has this name");
    const std::string& other =
        environments.emplace(slug(cell.environment_name), cell.environment_name).first->second;
    if (other != cell.environment_name) item.at("environment").fail("its folder would be that of " + other);
  }
  if (recipe.cells.empty()) list.fail("the list is empty");
}

void read_stop_after(const Field& field, Recipe& recipe) {
  field.allow_only({"events", "max_trials", "event_verdict"});
  recipe.trials = field.at("max_trials").small_integer(1, kMaxTrials);
  recipe.stop_after = {field.at("events").small_integer(1, recipe.trials)};
  if (const auto verdict = field.find("event_verdict"))
    recipe.stop_after->status = kVerdictNames.read(*verdict);
}

std::size_t default_baseline(const Field& root, const Recipe& recipe) {
  const std::vector<Cell>& cells = recipe.cells;
  auto found = std::ranges::find_if(cells, [&](const Cell& cell) {
    return recipe.is_probe ? cell.name == "none-none" : cell.name.starts_with("baseline-");
  });
  if (found == cells.end()) {
    found = std::ranges::find_if(cells, [](const Cell& cell) {
      return cell.mitigations.size() == 1 && cell.mitigations[0].name == "none";
    });
  }
  if (found != cells.end()) return static_cast<std::size_t>(found - cells.begin());
  if (!recipe.is_probe && cells.size() > 1) {
    root.at("cells").fail(
        "no baseline: set confound.baseline_cell, start a name with baseline-, or add a cell with "
        "mitigations: [none]");
  }
  return 0;
}

void read_confound(const Field& root, Recipe& recipe) {
  if (const auto confound = root.find("confound")) {
    confound->allow_only({"threshold", "baseline_cell"});
    if (const auto threshold = confound->find("threshold")) recipe.threshold = threshold->positive_number();
    if (const auto name = confound->find("baseline_cell")) {
      recipe.baseline = name->choice(mapped(recipe.cells, &Cell::name));
      recipe.configured_baseline = recipe.cells[recipe.baseline].name;
      return;
    }
  }
  recipe.baseline = default_baseline(root, recipe);
}

}  // namespace

Field vocabulary(std::string_view entry) {
  static const Value data = parse_yaml(
#include "data/aorta.yaml.inc"
      , "aorta.yaml");
  return Field(data, "aorta.yaml").at(entry);
}

std::string slug(std::string_view name) {
  std::string result;
  for (const char c : name) {
    const bool continues_a_character = (static_cast<unsigned char>(c) & 0xC0) == 0x80;
    if (!continues_a_character) result += is_plain(c) ? c : '_';
  }
  return result.empty() || result == "." || result == ".." ? "_" : result;
}

std::string cell_name_part(std::string_view name) {
  const std::string part = slug(name);
  return part.starts_with('.') || part.starts_with('-') ? "_" + part : part;
}

std::string inline_environment_name(std::string_view identity) {
  std::array<unsigned char, 4> digest{};
  crypto_generichash_blake2b(digest.data(), digest.size(), bytes_of(identity), identity.size(), nullptr, 0);
  return "_inline_" + hex(digest);
}

std::string sha256_hex(std::string_view bytes) {
  std::array<unsigned char, crypto_hash_sha256_BYTES> digest{};
  crypto_hash_sha256(digest.data(), bytes_of(bytes), bytes.size());
  return hex(digest);
}

report::RedactionRules read_redaction(const Field& root) {
  report::RedactionRules rules;
  if (root.value().find("redaction") == nullptr) return rules;
  const Field field = root.at("redaction");
  field.allow_only({"scrub_env_keys", "scrub_paths", "scrub_ip_addresses"});
  rules.variable_globs = texts_at(field, "scrub_env_keys");
  if (const auto paths = field.find("scrub_paths")) rules.paths = paths->boolean();
  if (const auto addresses = field.find("scrub_ip_addresses")) rules.addresses = addresses->boolean();
  return rules;
}

bool is_recipe(const Value& document) {
  return std::ranges::any_of(std::array{"schema_version", "cells", "mitigation_axis"},
                             [&](const char* key) { return document.find(key) != nullptr; });
}

Recipe read_recipe(Value document, const std::string& file, const Registry& registry) {
  Recipe recipe{.file = file, .document = std::move(document)};
  const Field root(recipe.document, file);
  if (const auto mode = root.find("mode")) {
    if (mode->text() == "sanitizer")
      mode->fail("aorta's sanitizer recipes are not supported; only triage and probe are");
    recipe.is_probe = mode->choice({"triage", "probe"}) == 1;
  }
  check_keys(root, recipe.is_probe);
  root.at("schema_version").integer(1, 1);
  if (const auto ticket = root.find("ticket"); ticket && !ticket->text().empty())
    recipe.ticket = ticket->text();
  recipe.trials = root.at("trials").small_integer(1, kMaxTrials);
  if (const auto stop = root.find("stop_after")) read_stop_after(*stop, recipe);

  Cell shared{.trials = recipe.trials};
  if (const auto collect = root.find("collect")) shared.collectors = read_collectors(*collect);
  if (recipe.is_probe) {
    read_probe_keys(root, shared, registry, recipe);
  } else {
    read_workload_keys(root, shared, registry, recipe);
  }
  for (const Cell& cell : recipe.cells) {
    JobSpec trial;
    apply_mitigations(cell.mitigations, cell.place, trial);
  }
  read_confound(root, recipe);
  return recipe;
}

}  // namespace paceline::aorta
