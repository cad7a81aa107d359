#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/field.h"
#include "base/process.h"
#include "job/container.h"

// This header reads CloudAI's system files, and the variables and hosts that its other files also have.
namespace paceline::cloudai {

/// A System is a system file: a cluster or a machine, and where its results and installed files go.
struct System {
  enum class Scheduler { kSlurm, kStandalone, kKubernetes, kLsf, kRunAi };

  std::string file;
  Scheduler scheduler = Scheduler::kStandalone;
  /// The file's keys, with their defaults.
  Value keys;
  /// These three paths are absolute.
  fs::path install;
  fs::path output;
  fs::path hf_home;
  /// The global_env_vars as texts, in which a secret's value is $NAME.
  Value variables = Value::map();
  Environment secrets;
  /// The hosts of each group, by "partition:group".
  std::map<std::string, std::vector<std::string>> groups;
  std::optional<int> gpus_per_node;
  std::optional<int> tasks_per_node;

  // What the cluster or the command line says:
  bool slurm_counts_gpus = true;
  /// There is no runtime when images are left out, and commands run on the nodes themselves.
  std::optional<Container::Runtime> runtime = Container::Runtime::kPyxis;

  bool is_slurm() const { return scheduler == Scheduler::kSlurm; }
  std::string text(std::string_view key) const { return keys[key].text(); }
};

System read_system(const Field& root);

/// Says why Paceline cannot run on the scheduler, if so.
std::optional<std::string> unsupported_scheduler(const System& system);

/// Moves a literal value of `table[key]` into `secrets[variable]`, and leaves $VARIABLE in its place.
void hide_secret(Value& table, const std::string& key, const std::string& variable, Environment& secrets);
/// Checks the names of a table of variables, and hides those that are named like secrets.
void take_variables(const Field& table, Value& variables, Environment& secrets);

/// Expands a range such as "node-[001-025]". Errors name the field.
std::vector<std::string> read_hosts(const Field& field);

}  // namespace paceline::cloudai
