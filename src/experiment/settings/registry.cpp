#include "experiment/settings/registry.h"

#include <set>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/lists.h"
#include "base/process.h"
#include "base/text.h"
#include "base/unicode.h"
#include "job/fields.h"

namespace paceline {
namespace {

constexpr const char* kReplaceableSource = "paceline";

const Value& built_in_data() {
  static const Value data = parse_yaml(
#include "data/mitigations.yaml.inc"
      , "data/mitigations.yaml");
  return data;
}

template <typename Entry>
Entry& claim(std::map<std::string, Entry>& entries, const Field& field, const std::string& source) {
  Entry& entry = entries[field.key()];
  if (!entry.source.empty() && entry.source != kReplaceableSource) {
    field.fail("this name is already defined by " + entry.source + "; choose another");
  }
  entry = {};
  entry.source = source;
  return entry;
}

void read_environment(const Field& field, Registry::Place& place) {
  field.allow_only({"docker", "venv", "buck_target", "emulator", "mirage_profile", "env"});
  for (const Field& entry : field.entries()) {
    if (entry.value().is_null()) continue;
    if (entry.key() == "env") {
      read_variables(entry, place.variables);
    } else {
      place.fields[entry.key()] = entry.string();
    }
  }
}

Registry built_in_registry() {
  Registry registry;
  for (const char* source : {"aorta", kReplaceableSource}) {
    for (const Field& entry : Field(built_in_data()[source], source).entries())
      read_variables(entry, claim(registry.mitigations, entry, source).variables);
  }
  for (const Field& entry : Field(built_in_data()["environments"], "environments").entries())
    read_environment(entry, claim(registry.environments, entry, "aorta"));
  return registry;
}

void read_workload(const Field& field, Registry& registry) {
  field.allow_only({"command", "min_ranks"});
  if (field.key() == kRaceWorkload || registry.workloads.contains(field.key())) {
    field.fail("there already is a workload of this name");
  }
  Registry::Workload& workload = registry.workloads[field.key()];
  workload.command = read_command(field.at("command"));
  if (const auto ranks = field.find("min_ranks")) workload.min_ranks = ranks->small_integer(1);
}

void add_file(const fs::path& path, Registry& registry) {
  const Value document = read_document(path);
  const Field root(document, path);
  root.allow_only({"version", "mitigations", "environments", "workloads"});
  root.at("version").integer(1, 1);
  const std::string source = "sidecar:" + path.filename().string();
  for (const Field& entry : entries_at(root, "mitigations")) {
    read_variables(entry, claim(registry.mitigations, entry, source).variables);
  }
  for (const Field& entry : entries_at(root, "environments"))
    read_environment(entry, claim(registry.environments, entry, source));
  for (const Field& entry : entries_at(root, "workloads")) read_workload(entry, registry);
}

}  // namespace

Mitigation Registry::mitigation(const std::string& name, const std::string& place) const {
  if (const auto found = mitigations.find(name); found != mitigations.end())
    return {name, found->second.variables};
  const std::vector<std::string> known = names_in(mitigations);
  throw InputError(place + ": unknown mitigation \"" + printable(name) + "\"" + did_you_mean(name, known) +
                   "; add your own with --mitigations-file. Known are: " + join(known, ", "));
}

Registry load_registry(const std::vector<fs::path>& files) {
  std::vector<fs::path> all;
  const std::string listed = environment_variable("PACELINE_REGISTRY").value_or("");
  for (const std::string_view path : split(listed, ':')) {
    if (!path.empty()) all.emplace_back(path);
  }
  extend(all, files);

  Registry registry = built_in_registry();
  std::set<fs::path> names;
  for (const fs::path& path : all) {
    if (!names.insert(path.filename()).second) {
      throw InputError("two mitigation files are called " + path.filename().string() + "; rename one");
    }
    add_file(path, registry);
  }
  return registry;
}

std::optional<std::string> vendor_of_variable(const std::string& name) {
  for (const auto& [vendor, prefixes] : built_in_data()["vendors"].entries()) {
    for (const Value& prefix : prefixes.items()) {
      if (name.starts_with(prefix.text())) return vendor;
    }
  }
  return std::nullopt;
}

bool restates_default(const Variable& variable) {
  const Value& usual = built_in_data()["defaults"][variable.name];
  return !usual.is_null() && variable.value == Text(usual.text());
}

}  // namespace paceline
