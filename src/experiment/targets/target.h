#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/field.h"
#include "experiment/targets/inventory.h"

// This header holds the `target:` key of an experiment. docs/clusters.md explains each setting.
namespace paceline {

/// A LocalTarget runs jobs on this machine.
struct LocalTarget {
  int parallel = 1;
};

/// A SlurmTarget runs jobs on the Slurm cluster to which this machine submits.
struct SlurmTarget {
  std::string partition;
  std::string account;
  std::string qos;
  std::string reservation;
  std::string constraint;
  /// Ranges are already expanded in these two.
  std::vector<std::string> nodelist;
  std::vector<std::string> exclude;
  std::vector<std::string> modules;
  std::vector<std::string> sbatch_args;
  std::vector<std::string> srun_args;
  std::optional<int> gpus_per_node;
  std::optional<int> cpus_per_node;
  std::string memory;
  std::optional<double> time;
  bool exclusive = true;
  int parallel = 1;
  bool one_allocation = false;
  bool preflight = false;
  /// How long a placed job waits for a node that has become busy or down.
  std::optional<double> start_timeout;
};

/// A RegistryLogin is an account with which pods pull their images.
struct RegistryLogin {
  std::string registry = "docker.io";
  std::string username;
  /// The name of the secret that holds the password.
  std::string password_secret;
};

/// A KubernetesTarget runs jobs in pods.
struct KubernetesTarget {
  std::string context;
  std::string name_space;
  std::string service_account;
  std::string gpu_resource = "nvidia.com/gpu";
  std::optional<int> gpus_per_node;
  std::string shared_memory;
  std::vector<std::string> secrets;
  std::vector<std::string> image_pull_secrets;
  std::vector<RegistryLogin> registry_logins;
  std::string helper_image;
  /// Maps of texts.
  Value resources = Value::map();
  Value node_selector = Value::map();
  Value labels = Value::map();
  Value annotations = Value::map();
  /// These lists are in Kubernetes' own form, for its server to check.
  Value tolerations = Value::list();
  Value volumes = Value::list();
  Value volume_mounts = Value::list();
  /// More fields of the pod's spec and of its container.
  Value pod = Value::map();
  Value container = Value::map();
  int parallel = 1;
  /// When it is not given, the wait depends on what keeps the pods from starting.
  std::optional<double> start_timeout;
  double keep = 3600;
};

/// An SshTarget runs jobs on listed machines. Only those that name their hosts run side by side.
struct SshTarget {
  std::vector<Host> hosts;
  std::vector<std::string> args;
  std::string scratch;
  static constexpr int parallel = 1;
};

/// A Target says where an experiment's or a case's jobs run.
struct Target {
  std::variant<LocalTarget, SlurmTarget, KubernetesTarget, SshTarget> settings;
  /// For experiment.yaml: as it was given, but with each ssh host spelt out.
  Value written;

  bool is_local() const { return std::holds_alternative<LocalTarget>(settings); }
  /// How many trials may run at once.
  int parallel() const;
  /// The names of the secrets that its backend needs.
  std::vector<std::string> secret_names() const;
};

/// From a name alone, or a map from one name to its settings. Files are looked for beside `field`'s own.
Target read_target(const Field& field);
Value to_value(const Target& target);

}  // namespace paceline
