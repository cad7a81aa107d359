#include "doors/cloudai/files/system.h"

#include "base/errors.h"
#include "base/host_ranges.h"
#include "base/secrets.h"
#include "base/text.h"
#include "doors/cloudai/files/schema.h"
#include "doors/cloudai/shell.h"
#include "experiment/job_spec.h"

namespace paceline::cloudai {
namespace {

using enum Key::Type;
using enum System::Scheduler;

std::vector<Key> scheduler_keys(System::Scheduler scheduler) {
  switch (scheduler) {
    case kSlurm:
      return {required("default_partition"),
              required("partitions", kTables),
              {"account"},
              {"distribution"},
              {"mpi", kString, "pmix"},
              {"gpus_per_node", kInteger},
              {"ntasks_per_node", kInteger},
              {"cache_docker_images_locally", kBoolean, false},
              {"container_mount_home", kBoolean, false},
              {"extra_srun_args"},
              {"extra_sbatch_args", kStrings},
              {"extra_transient_status_errors", kStrings},
              {"status_retry_pause_seconds", kInteger, 10},
              {"data_repository", kTable},
              {"reports", kTable}};
    case kKubernetes:
      return {required("kube_config_path"),
              required("default_namespace"),
              {"gpus_per_node", kInteger, 1},
              {"use_host_network", kBoolean}};
    case kLsf:
      return {{"queues", kTables}, {"account"}, {"project_name"}, {"default_queue"}, {"app"}, {"os_version"}};
    case kRunAi:
      return {required("base_url"),   required("user_email"), required("app_id"),
              required("app_secret"), required("project_id"), required("cluster_id")};
    case kStandalone:
      break;
  }
  return {};
}

void read_groups(const Field& partitions, System& system) {
  for (const Field& partition : partitions.items()) {
    const Value keys = read_table(partition, {required("name"), {"groups", kTables}});
    if (keys["groups"].is_null()) continue;
    for (const Field& group : partition.at("groups").items()) {
      read_table(group, {required("name"), required("nodes", kStrings)});
      auto& nodes = system.groups[keys["name"].text() + ":" + group.at("name").text()];
      for (const Field& range : group.at("nodes").items()) {
        for (std::string& host : read_hosts(range)) nodes.push_back(std::move(host));
        if (nodes.size() > kMaxHosts) range.fail("more hosts than the limit of " + std::to_string(kMaxHosts));
      }
    }
  }
}

void check_slurm(const Field& root, System& system) {
  read_groups(root.at("partitions"), system);
  for (const char* key : {"default_partition", "account", "distribution", "mpi", "extra_srun_args"}) {
    if (const auto field = root.find(key)) read_line(*field);
  }
  if (const auto lines = root.find("extra_sbatch_args")) {
    for (const Field& line : lines->items()) read_line(line);
  }
  if (const auto texts = root.find("extra_transient_status_errors")) {
    for (const Field& text : texts->items()) {
      if (trim(text.text()).empty()) text.fail("a blank text would match every error");
    }
  }
  if (const auto pause = root.find("status_retry_pause_seconds")) read_count(*pause, 0, 86'400);
  if (const auto table = root.find("data_repository"))
    read_table(*table, {required("endpoint"), {"verify_certs", kBoolean}});
  if (const auto table = root.find("reports")) system.keys.set("reports", read_reports(*table));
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
  std::vector<Key> keys = {
      required("name"), required("scheduler"),       required("install_path"),      required("output_path"),
      {"hf_home_path"}, {"global_env_vars", kTable}, {"monitor_interval", kInteger}};
  for (Key& key : scheduler_keys(system.scheduler)) keys.push_back(std::move(key));
  system.keys = read_table(root, keys);
  system.install = absolute_path(root.at("install_path"));
  system.output = absolute_path(root.at("output_path"));
  const auto hf_home = root.find("hf_home_path");
  system.hf_home = hf_home ? absolute_path(*hf_home) : system.install / "huggingface";
  if (const auto table = root.find("global_env_vars")) {
    for (const auto& [name, value] : table->value().entries()) system.variables.set(name, python_text(value));
    take_variables(*table, system.variables, system.secrets);
  }
  if (system.scheduler == kKubernetes) system.gpus_per_node = 1;
  if (const auto gpus = root.find("gpus_per_node"))
    system.gpus_per_node = read_count(*gpus, 0, kMaxRanksPerNode);
  if (system.gpus_per_node == 0) system.gpus_per_node.reset();
  if (const auto tasks = root.find("ntasks_per_node"))
    system.tasks_per_node = read_count(*tasks, 1, kMaxRanksPerNode);
  if (system.is_slurm()) {
    check_slurm(root, system);
  } else {
    system.runtime = Container::Runtime::kAuto;
  }
  return system;
}

std::optional<std::string> unsupported_scheduler(const System& system) {
  if (system.scheduler != kLsf && system.scheduler != kRunAi) return std::nullopt;
  return system.file + ": the scheduler " + system.text("scheduler") +
         " is unsupported; Paceline runs slurm, standalone and kubernetes";
}

const std::vector<std::string>& report_names() {
  static const std::vector<std::string> names = {"per_test",
                                                 "nccl_comparison",
                                                 "osu_bench_comparison",
                                                 "nixl_bench_summary",
                                                 "nixl_ep_comparison",
                                                 "ai_dynamo_comparison",
                                                 "vllm_comparison",
                                                 "sglang_comparison",
                                                 "moe_benchmark_throughput",
                                                 "status",
                                                 "dse",
                                                 "tarball"};
  return names;
}

Value read_reports(const Field& table) {
  table.allow_only(report_names());
  Value reports = Value::map();
  for (const Field& entry : table.entries())
    reports.set(entry.key(), read_table(entry, {{"enable", kBoolean, true}, {"group_by", kStrings}}));
  return reports;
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
  const std::string text = field.string();
  try {
    return expand_hosts(text);
  } catch (const InputError& error) {
    field.fail(error.what());
  }
}

}  // namespace paceline::cloudai
