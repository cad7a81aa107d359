#include "experiment/targets/target.h"

#include <algorithm>
#include <set>

#include "base/host_ranges.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"
#include "job/fields.h"
#include "job/text.h"

namespace paceline {
namespace {

constexpr int kMostParallel = 1000;

std::string one_line(const Field& field) {
  std::string text = field.text();
  if (text.empty() || text.find_first_of(std::string("\r\n\0", 3)) != std::string::npos)
    field.fail("expected one line of text");
  return text;
}

/// Reads the keys of one map by their members' types, and then refuses those that nobody asked for.
class Settings {
 public:
  explicit Settings(Field map) : map_(std::move(map)) {}

  std::optional<Field> find(const char* key) {
    known_.emplace_back(key);
    return map_.find(key);
  }
  std::vector<Field> items(const char* key) {
    const auto list = find(key);
    return list ? list->items() : std::vector<Field>{};
  }
  void refuse_others() const { map_.allow_only(known_); }

  void read(const char* key, std::string& text) {
    const auto field = find(key);
    if (!field) return;
    text = one_line(*field);
    keep_spelling(key, *field);
  }
  void read(const char* key, bool& flag) {
    if (const auto field = find(key)) flag = field->boolean();
  }
  void read(const char* key, std::vector<std::string>& words) {
    if (const auto field = find(key)) {
      for (const Field& item : one_or_more(*field)) words.push_back(one_line(item));
      keep_spelling(key, *field);
    }
  }
  template <typename Number>
  void read_count(const char* key, Number& count, int least, int most) {
    if (const auto field = find(key)) count = field->small_integer(least, most);
  }
  template <typename Seconds>
  void read_duration(const char* key, Seconds& seconds) {
    constexpr double kYear = 365.0 * 24 * 3600;
    const auto field = find(key);
    if (!field) return;
    if (field->duration() > kYear) field->fail("longer than the limit of a year");
    seconds = field->duration();
    keep_spelling(key, *field);
  }
  void read_texts(const char* key, Value& map) {
    if (const auto field = find(key)) {
      for (const Field& entry : field->entries()) map.set(entry.key(), entry.text());
      as_written_.set(key, map);
    }
  }
  void read_map(const char* key, Value& map) {
    if (const auto field = find(key)) {
      for (const Field& entry : field->entries()) map.set(entry.key(), entry.value());
    }
  }
  void read_hosts(const char* key, std::vector<std::string>& hosts) {
    const auto field = find(key);
    if (!field) return;
    keep_spelling(key, *field);
    std::set<std::string> seen;
    for (const Field& item : one_or_more(*field)) {
      for (const std::string& host : parse_at(item, item.text(), expand_hosts)) {
        if (seen.insert(host).second) hosts.push_back(host);
      }
      if (hosts.size() > kMaxHosts) field->fail("more hosts than the limit of " + std::to_string(kMaxHosts));
    }
  }

  const Field& map() const { return map_; }
  Value& as_written() { return as_written_; }

 private:
  /// An account called 0123 must not be stored as a number.
  void keep_spelling(const char* key, const Field& field) {
    as_written_.set(key, field.value().is_list() ? Value(field.texts()) : Value(field.text()));
  }

  Field map_;
  Value as_written_ = map_.value();
  std::vector<std::string> known_;
};

/// Paceline finds its jobs by name, lays out their tasks, and retries them itself.
void refuse_own_options(const Field& map, const char* key) {
  const auto list = map.find(key);
  if (!list) return;
  for (const Field& item : one_or_more(*list)) {
    const std::string word = item.text();
    const std::string option = word.starts_with("--") ? word.substr(0, word.find('=')) : word.substr(0, 2);
    if (word.starts_with('-') && word.find(' ') < word.find('='))
      item.fail("each item is one argument; write --option=value");
    constexpr std::string_view kOwn =
        "--job-name -J --nodes -N --ntasks -n --ntasks-per-node --output -o --error -e --array -a --wait -W "
        "--wrap --requeue --export --test-only --jobid --clusters -M --chdir -D --nodelist -w --exclude -x";
    if (is_among(option, kOwn)) item.fail("Paceline sets " + option + " itself, or needs it unset");
  }
}

SlurmTarget read_slurm(Settings& settings) {
  SlurmTarget slurm;
  settings.read("partition", slurm.partition);
  settings.read("account", slurm.account);
  settings.read("qos", slurm.qos);
  settings.read("reservation", slurm.reservation);
  settings.read("constraint", slurm.constraint);
  settings.read_hosts("nodelist", slurm.nodelist);
  settings.read_hosts("exclude", slurm.exclude);
  settings.read("modules", slurm.modules);
  settings.read("sbatch_args", slurm.sbatch_args);
  settings.read("srun_args", slurm.srun_args);
  settings.read_count("gpus_per_node", slurm.gpus_per_node, 1, 1024);
  settings.read_count("cpus_per_node", slurm.cpus_per_node, 1, 65535);
  settings.read("memory", slurm.memory);
  settings.read_duration("time", slurm.time);
  settings.read("exclusive", slurm.exclusive);
  settings.read_count("parallel", slurm.parallel, 1, kMostParallel);
  settings.read("one_allocation", slurm.one_allocation);
  settings.read("preflight", slurm.preflight);
  settings.read_duration("start_timeout", slurm.start_timeout);
  settings.refuse_others();
  for (const char* key : {"sbatch_args", "srun_args"}) refuse_own_options(settings.map(), key);
  // Slurm reads a bare number as minutes, and Paceline as seconds everywhere else.
  const auto time = settings.map().find("time");
  if (time && (parse_number(time->text()) || !parse_duration(time->text())))
    time->fail("give the unit, such as 90m or 2h, or write HH:MM:SS");
  return slurm;
}

void read_volume(const Field& item, KubernetesTarget& target) {
  const std::string name = "volume-" + std::to_string(target.volumes.items().size());
  Value volume = Value::map({{"name", name}});
  Value mount = Value::map({{"name", name}, {"mountPath", one_line(item.at("path"))}});
  if (!item.at("path").text().starts_with('/')) item.at("path").fail("expected an absolute path");
  for (const Field& entry : item.entries()) {
    if (entry.key() == "path") continue;
    if (entry.key() == "read_only") {
      mount.set("readOnly", entry.boolean());
    } else if (entry.key() == "claim") {
      volume.set("persistentVolumeClaim", Value::map({{"claimName", one_line(entry)}}));
    } else if (entry.key() == "host_path") {
      volume.set("hostPath", Value::map({{"path", one_line(entry)}}));
    } else if (entry.value().is_map()) {
      volume.set(entry.key(), entry.value());
    } else {
      item.allow_only({"path", "read_only", "claim", "host_path"});
    }
  }
  if (volume.entries().size() != 2)
    item.fail("give one source: claim, host_path, or one of Kubernetes' own such as nfs: {...}");
  target.volumes.push(std::move(volume));
  target.volume_mounts.push(std::move(mount));
}

RegistryLogin read_registry_login(const Field& item) {
  item.allow_only({"registry", "username", "password"});
  const Field password = item.at("password");
  // Only the key is looked at first, so that no error message quotes a password.
  if (password.value().find("secret") == nullptr)
    password.fail("a password is never stored; export it as a variable, and write {secret: NAME}");
  RegistryLogin login{.username = one_line(item.at("username")), .password_secret = read_text(password).text};
  if (const auto registry = item.find("registry")) login.registry = one_line(*registry);
  return login;
}

KubernetesTarget read_kubernetes(Settings& settings) {
  KubernetesTarget target;
  settings.read("context", target.context);
  settings.read("namespace", target.name_space);
  settings.read("service_account", target.service_account);
  settings.read("gpu_resource", target.gpu_resource);
  settings.read_count("gpus_per_node", target.gpus_per_node, 0, 1024);
  settings.read("shared_memory", target.shared_memory);
  settings.read("secrets", target.secrets);
  settings.read("image_pull_secrets", target.image_pull_secrets);
  settings.read("helper_image", target.helper_image);
  settings.read_texts("resources", target.resources);
  settings.read_texts("node_selector", target.node_selector);
  settings.read_texts("labels", target.labels);
  settings.read_texts("annotations", target.annotations);
  settings.read_map("pod", target.pod);
  settings.read_map("container", target.container);
  settings.read_count("parallel", target.parallel, 1, kMostParallel);
  settings.read_duration("start_timeout", target.start_timeout);
  settings.read_duration("keep", target.keep);
  for (const Field& item : settings.items("tolerations")) target.tolerations.push(item.value());
  target.registry_logins = mapped(settings.items("registry_logins"), read_registry_login);
  for (const Field& item : settings.items("volumes")) read_volume(item, target);
  settings.refuse_others();
  const auto refuse_own = [&](const char* key, std::string_view own_fields) {
    const auto extras = settings.map().find(key);
    for (const std::string_view name : split(own_fields, ' ')) {
      if (extras && extras->find(name)) extras->at(name).fail("Paceline sets this field itself");
    }
  };
  refuse_own("pod", "containers initContainers volumes restartPolicy subdomain hostname");
  refuse_own("container", "name image command args volumeMounts");
  return target;
}

std::vector<Host> read_listed_hosts(const Field& list) {
  std::vector<Host> hosts;
  for (const Field& item : one_or_more(list)) {
    if (item.value().is_map()) {
      hosts.push_back(read_host(item));
    } else {
      for (const std::string& name : parse_at(item, item.text(), expand_hosts))
        hosts.push_back(parse_host(name, item.place()));
    }
    if (hosts.size() > kMaxHosts) list.fail("more hosts than the limit of " + std::to_string(kMaxHosts));
  }
  return hosts;
}

SshTarget read_ssh(Settings& settings) {
  SshTarget ssh;
  std::string group;
  const auto hosts = settings.find("hosts");
  const auto inventory = settings.find("inventory");
  const auto hostfile = settings.find("hostfile");
  settings.read("group", group);
  settings.read("args", ssh.args);
  settings.read("scratch", ssh.scratch);
  settings.refuse_others();
  if (std::ranges::count(std::vector{!hosts, !inventory, !hostfile}, false) != 1)
    settings.map().fail("give one of hosts, inventory and hostfile");
  if (!group.empty() && !inventory) settings.map().at("group").fail("only an inventory has groups");
  const auto path_of = [](const Field& field) { return fs::path(field.file()).parent_path() / field.text(); };
  ssh.hosts = hosts       ? read_listed_hosts(*hosts)
              : inventory ? read_ansible_inventory(path_of(*inventory), group.empty() ? "all" : group)
                          : read_host_file(path_of(*hostfile));
  if (ssh.hosts.empty()) settings.map().fail("there is no host in this list");
  for (const char* key : {"inventory", "hostfile", "group"}) settings.as_written().erase(key);
  settings.as_written().set("hosts", list_value(ssh.hosts));
  return ssh;
}

}  // namespace

Target read_target(const Field& field) {
  const std::vector<std::string> kinds = {"local", "slurm", "kubernetes", "ssh"};
  const bool is_map = field.value().is_map();
  if (is_map) field.allow_only(kinds);
  if (is_map && field.entries().size() != 1) field.fail("give one of " + join(kinds, ", "));
  const std::string kind = is_map ? field.entries().front().key() : kinds[field.choice(kinds)];
  const Value nothing = Value::map();
  const auto given = is_map ? field.find(kind) : std::nullopt;
  if (kind == "ssh" && !given) field.fail("name the hosts: {ssh: {hosts: [a, b]}}");
  Settings settings(given.value_or(Field(nothing, field.file())));

  Target target;
  if (kind == "local")
    settings.read_count("parallel", std::get<LocalTarget>(target.settings).parallel, 1, kMostParallel);
  if (kind == "slurm") target.settings = read_slurm(settings);
  if (kind == "kubernetes") target.settings = read_kubernetes(settings);
  if (kind == "ssh") target.settings = read_ssh(settings);
  settings.refuse_others();
  if (kind != "local" || given) target.written = Value::map({{kind, settings.as_written()}});
  return target;
}

int Target::parallel() const {
  return std::visit([](const auto& kind) { return kind.parallel; }, settings);
}

std::vector<std::string> Target::secret_names() const {
  const auto* kubernetes = std::get_if<KubernetesTarget>(&settings);
  if (kubernetes == nullptr) return {};
  return mapped(kubernetes->registry_logins, &RegistryLogin::password_secret);
}

Value to_value(const Target& target) { return target.written.is_null() ? Value("local") : target.written; }

}  // namespace paceline
