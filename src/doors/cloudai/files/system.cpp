#include "doors/cloudai/files/system.h"

#include "base/host_ranges.h"
#include "base/secrets.h"
#include "base/text.h"
#include "doors/cloudai/files/schema.h"
#include "doors/cloudai/shell.h"
#include "experiment/job_spec.h"
#include "job/fields.h"

namespace paceline::cloudai {
namespace {

using enum System::Scheduler;

void read_groups(const Field& root, System& system) {
  for (const Field& partition : items_at(root, "partitions")) {
    for (const Field& group : items_at(partition, "groups")) {
      auto& nodes = system.groups[partition.at("name").text() + ":" + group.at("name").text()];
      for (const Field& range : group.at("nodes").items()) {
        extend(nodes, read_hosts(range));
        if (nodes.size() > kMaxHosts) range.fail("more hosts than the limit of " + std::to_string(kMaxHosts));
      }
    }
  }
}

fs::path absolute_path(const Field& field) {
  const std::string text = read_line(field);
  fs::path path = fs::absolute(text.empty() ? "." : text).lexically_normal();
  return path.has_filename() ? path : path.parent_path();
}

}  // namespace

System read_system(const Field& root) {
  System system{.file = root.file()};
  system.scheduler = static_cast<System::Scheduler>(
      root.at("scheduler").choice({"slurm", "standalone", "kubernetes", "lsf", "runai"}));
  std::vector<Key> keys = keys_of("system");
  extend(keys, keys_of(root.at("scheduler").text()));
  system.keys = read_table(root, keys);
  system.install = absolute_path(root.at("install_path"));
  system.output = absolute_path(root.at("output_path"));
  const auto hf_home = root.find("hf_home_path");
  system.hf_home = hf_home ? absolute_path(*hf_home) : system.install / "huggingface";
  if (const auto table = root.find("global_env_vars")) {
    for (const auto& [name, value] : table->value().entries()) system.variables.set(name, python_text(value));
    take_variables(*table, system.variables, system.secrets);
  }
  if (const auto gpus = system.keys["gpus_per_node"].integer()) system.gpus_per_node = static_cast<int>(gpus);
  if (const auto tasks = system.keys["ntasks_per_node"].integer())
    system.tasks_per_node = static_cast<int>(tasks);
  read_groups(root, system);
  for (const Field& text : items_at(root, "extra_transient_status_errors")) {
    if (trim(text.text()).empty()) text.fail("a blank text would match every error");
  }
  if (!system.is_slurm()) system.runtime = Container::Runtime::kAuto;
  return system;
}

std::optional<std::string> unsupported_scheduler(const System& system) {
  if (system.scheduler != kLsf && system.scheduler != kRunAi) return std::nullopt;
  return system.file + ": the scheduler " + system.text("scheduler") +
         " is unsupported; Paceline runs slurm, standalone and kubernetes";
}

void hide_secret(Value& table, const std::string& key, const std::string& variable, Environment& secrets) {
  const std::string text = table[key].text();
  if (!table[key].is_string() || !holds_secret(key, text) || has_expansion(text)) return;
  secrets[variable] = text;
  table.set(key, "$" + variable);
}

void take_variables(const Field& table, Value& variables, Environment& secrets) {
  for (const Field& entry : table.entries()) {
    if (!is_variable_name(entry.key()))
      entry.fail("a variable's name has only letters, digits and underscores");
    if (!is_secret_name(entry.key()) && !has_url_password(entry.value().text())) continue;
    if (entry.value().is_list())
      entry.fail("a secret cannot be swept, since each point's values are written down");
    hide_secret(variables, entry.key(), entry.key(), secrets);
  }
}

std::vector<std::string> read_hosts(const Field& field) {
  return parse_at(field, field.string(), expand_hosts);
}

}  // namespace paceline::cloudai
