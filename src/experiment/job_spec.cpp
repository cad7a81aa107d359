#include "experiment/job_spec.h"

#include <algorithm>
#include <functional>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "experiment/settings/profilers.h"
#include "job/fields.h"

namespace paceline {
namespace {

/// Reads a key that null takes back to its default.
template <typename T, typename Read>
void read_key(const Field& map, std::string_view key, T JobSpec::* member, JobSpec& spec, Read read) {
  static const JobSpec defaults;
  if (map.value().find(key) == nullptr) return;
  const auto field = map.find(key);
  spec.*member = field ? T(std::invoke(read, *field)) : defaults.*member;
}

void read_program(const Field& map, const Registry& registry, JobSpec& spec) {
  const auto command = map.find("command");
  const auto workload = map.find("workload");
  if (workload) set_workload(workload->text(), registry, spec);
  if (!command) return;
  if (workload && spec.workload == kRaceWorkload) command->fail("race is built in and takes no command");
  if (!workload) set_workload("", registry, spec);
  spec.command = read_command(*command);
}

void read_ranks(const Field& map, JobSpec& spec) {
  const auto total = map.find("ranks");
  const auto per_node = map.find("ranks_per_node");
  if (total && per_node) total->fail("give ranks or ranks_per_node, not both");
  const auto given = total ? total : per_node;
  if (!given) return;
  if (given->value().is_string()) {
    if (lowercase(given->text()) != "auto") given->fail("expected a whole number or auto");
    spec.ranks = {Ranks::Rule::kPerGpu};
  } else if (total) {
    spec.ranks = {Ranks::Rule::kTotal, total->small_integer(1, kMaxRanks)};
  } else {
    spec.ranks = {Ranks::Rule::kPerNode, per_node->small_integer(1, kMaxRanksPerNode)};
  }
}

std::vector<Mitigation> read_mitigations(const Field& list, const Registry& registry) {
  std::vector<Mitigation> mitigations;
  for (const Field& item : list.items()) {
    if (!item.value().is_map()) {
      mitigations.push_back(registry.mitigation(item.text(), item.place()));
      continue;
    }
    item.allow_only({"name", "env"});
    mitigations.push_back({item.at("name").text()});
    read_variables(item.at("env"), mitigations.back().variables);
  }
  return mitigations;
}

void read_env(const Field& env, JobSpec& spec) {
  for (const char* name : {"RANK", "LOCAL_RANK", "WORLD_SIZE"}) {
    if (const auto field = env.find(name))
      field->fail("Paceline sets this for each rank; use ranks or nodes");
  }
  read_variables(env, spec.env);
}

void merge_map(const Field& field, Value& into) {
  constexpr std::size_t kMostKeys = 4096;
  const std::vector<Field> entries = field.entries();
  if (entries.size() > kMostKeys) field.fail("more keys than the limit of " + std::to_string(kMostKeys));
  for (const Field& entry : entries) into.set(entry.key(), entry.value());
  into.set_line(field.value().line());
}

void read_params(const Field& field, Value& params) {
  merge_map(field, params);
  for (const Field& entry : field.entries()) params.set(entry.key(), read_param(entry));
}

void read_image(const Field& map, JobSpec& spec) {
  const auto image = map.find("image");
  const auto dockerfile = map.find("dockerfile");
  if (image && dockerfile) dockerfile->fail("give an image or a dockerfile, not both");
  if (map.value().find("image") != nullptr || map.value().find("dockerfile") != nullptr) {
    spec.image = image ? read_image_name(*image) : "";
    spec.dockerfile = dockerfile ? std::optional(read_image_build(*dockerfile)) : std::nullopt;
  }
  read_key(map, "container", &JobSpec::container, spec, [&](const Field& field) {
    Container container = spec.container;
    read_container_keys(field, container);
    return container;
  });
}

Value ranks_value(const Ranks& ranks, Ranks::Rule rule) {
  return ranks.rule == rule ? Value(ranks.count) : Value();
}

Value unless_empty(const Value& value) {
  return value.items().empty() && value.entries().empty() ? Value() : value;
}

}  // namespace

Value read_param(const Field& field) {
  const Value& value = field.value();
  const std::string usual = value.is_number() ? number_text(value.number())
                            : value.boolean() ? "true"
                                              : "false";
  return field.text() == usual ? value : field.text();
}

const std::vector<std::string>& job_keys() {
  static const std::vector<std::string> keys = [] {
    std::vector<std::string> names = {"env", "mitigations"};
    const Value all = job_keys_value({});
    for (const Value::Entry& entry : all.entries()) names.push_back(entry.key);
    return names;
  }();
  return keys;
}

void set_workload(const std::string& name, const Registry& registry, JobSpec& spec) {
  if (name != spec.workload && (!spec.workload.empty() || !spec.command.empty())) spec.config = Value::map();
  const auto found = registry.workloads.find(name);
  const Registry::Workload workload =
      found == registry.workloads.end() ? Registry::Workload{} : found->second;
  spec.workload = name;
  spec.command = workload.command;
  spec.min_ranks = workload.min_ranks;
}

void apply_mitigations(const std::vector<Mitigation>& mitigations, const std::string& place, JobSpec& spec) {
  for (auto mitigation = mitigations.begin(); mitigation != mitigations.end(); ++mitigation) {
    for (const auto& [name, value] : mitigation->variables) {
      for (auto other = mitigations.begin(); other != mitigation; ++other) {
        const Text* earlier = find_variable(other->variables, name);
        if (earlier == nullptr || *earlier == value) continue;
        throw InputError(join(
            {place + ":", other->name, "and", mitigation->name, "set", name, "to different values"}, " "));
      }
      set_variable(spec.env, name, value);
    }
    if (std::ranges::count(spec.mitigations, *mitigation) == 0) spec.mitigations.push_back(*mitigation);
  }
}

void read_job_keys(const Field& map, const Registry& registry, JobSpec& spec) {
  read_program(map, registry, spec);
  read_key(map, "batch_script", &JobSpec::batch_script, spec, &Field::text);
  if (const auto ranks = map.find("min_ranks")) spec.min_ranks = ranks->small_integer(1, kMaxRanks);
  if (const auto config = map.find("config")) merge_map(*config, spec.config);
  if (const auto params = map.find("params")) read_params(*params, spec.params);
  read_key(map, "nodes", &JobSpec::nodes, spec,
           [](const Field& field) { return field.small_integer(1, kMaxRanks); });
  read_ranks(map, spec);
  read_image(map, spec);
  read_key(map, "launcher", &JobSpec::launcher, spec, read_launcher_settings);
  if (const auto list = map.find("mitigations"))
    apply_mitigations(read_mitigations(*list, registry), list->place(), spec);
  if (const auto env = map.find("env")) read_env(*env, spec);
  read_key(map, "before", &JobSpec::before, spec,
           [](const Field& field) { return read_steps(field, "before"); });
  read_key(map, "after", &JobSpec::after, spec,
           [](const Field& field) { return read_steps(field, "after"); });
  read_key(map, "files", &JobSpec::files, spec, read_files);
  read_key(map, "directory", &JobSpec::directory, spec, &Field::text);
  read_key(map, "timeout", &JobSpec::timeout, spec, &Field::duration);
  read_key(map, "hang_timeout", &JobSpec::hang_timeout, spec, &Field::duration);
  read_key(map, "hang_warning", &JobSpec::hang_warning, spec, &Field::duration);
  read_key(map, "stop_grace", &JobSpec::stop_grace, spec, &Field::duration);
  read_key(map, "trace", &JobSpec::trace, spec, read_trace_settings);
  read_key(map, "tools", &JobSpec::tools, spec, read_tools);
  if (std::erase_if(spec.tools, is_tracer) > 0 && !spec.trace) spec.trace = TraceSettings{};
  read_key(map, "logs", &JobSpec::logs, spec, read_log_settings);
  read_key(map, "detectors", &JobSpec::detectors, spec, read_detector_settings);
  read_key(map, "pass", &JobSpec::pass, spec, read_pass_rule);
  read_key(map, "metrics", &JobSpec::metrics, spec, read_derived_metrics);
}

Value job_keys_value(const JobSpec& spec) {
  const JobSpec defaults;
  const auto unless_default = [&](auto member, const Value& value) {
    return spec.*member == defaults.*member ? Value() : value;
  };
  return Value::map(
      {{"workload", unless_default(&JobSpec::workload, spec.workload)},
       {"command", unless_default(&JobSpec::command, command_value(spec.command))},
       {"batch_script", null_if_empty(spec.batch_script)},
       {"min_ranks", spec.min_ranks},
       {"config", unless_empty(spec.config)},
       {"params", unless_empty(spec.params)},
       {"nodes", unless_default(&JobSpec::nodes, spec.nodes)},
       {"ranks", ranks_value(spec.ranks, Ranks::Rule::kTotal)},
       {"ranks_per_node",
        spec.ranks.rule == Ranks::Rule::kPerGpu ? "auto" : ranks_value(spec.ranks, Ranks::Rule::kPerNode)},
       {"image", unless_default(&JobSpec::image, spec.image)},
       {"dockerfile", spec.dockerfile ? to_value(*spec.dockerfile) : Value()},
       {"container", unless_empty(container_keys_value(spec.container))},
       {"launcher", unless_default(&JobSpec::launcher, to_value(spec.launcher))},
       {"tools", unless_empty(list_value(spec.tools))},
       {"before", unless_empty(list_value(spec.before))},
       {"after", unless_empty(list_value(spec.after))},
       {"files", unless_empty(map_value(spec.files))},
       {"directory", unless_default(&JobSpec::directory, spec.directory)},
       {"timeout", spec.timeout},
       {"hang_timeout", spec.hang_timeout},
       {"hang_warning", spec.hang_warning},
       {"stop_grace", unless_default(&JobSpec::stop_grace, spec.stop_grace)},
       {"trace", spec.trace ? to_value(*spec.trace) : Value()},
       {"logs", unless_empty(to_value(spec.logs))},
       {"detectors", unless_default(&JobSpec::detectors, to_value(spec.detectors))},
       {"pass", to_value(spec.pass)},
       {"metrics", to_value(spec.metrics)}});
}

LogSettings metric_declarations(const JobSpec& spec) {
  LogSettings settings = spec.logs;
  for (const DerivedMetric& metric : spec.metrics) {
    if (metric.unit || metric.better)
      settings.metrics.push_back({.name = metric.name, .unit = metric.unit, .better = metric.better});
  }
  return settings;
}

Variables changed_variables(const JobSpec& spec, const JobSpec& baseline) {
  return those(spec.env, [&](const Variable& variable) {
    const Text* usual = find_variable(baseline.env, variable.name);
    return usual == nullptr || *usual != variable.value;
  });
}

bool differs_only_in_variables(const JobSpec& spec, const JobSpec& baseline) {
  JobSpec rest = spec;
  rest.env = baseline.env;
  rest.mitigations = baseline.mitigations;
  const auto is_kept = [&](const Variable& variable) {
    return find_variable(spec.env, variable.name) != nullptr;
  };
  return rest == baseline && std::ranges::all_of(baseline.env, is_kept);
}

}  // namespace paceline
