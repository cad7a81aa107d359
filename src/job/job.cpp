#include "job/job.h"

#include "job/fields.h"

namespace paceline {

constexpr int kJobFormat = 1;

std::string output_name(const Step& step, int node, std::optional<int> rank) {
  const std::string owner = rank ? "rank-" + std::to_string(*rank) : "node-" + std::to_string(node);
  return step.name == kMainStep && rank ? owner : step.name + "." + owner;
}

Environment secrets_for_agent(const Job& job) {
  Environment variables;
  for (const auto& [name, value] : job.secrets) variables[std::string(kSecretPrefix) + name] = value;
  return variables;
}

Value to_value(const Job& job) {
  Value value = Value::map({{"format", kJobFormat},
                            {"id", job.id},
                            {"name", job.name},
                            {"nodes", job.nodes},
                            {"ranks_per_node", job.ranks_per_node},
                            {"fewest_ranks_per_node", job.fewest_ranks_per_node},
                            {"env", to_value(job.env)},
                            {"before", list_value(job.before)},
                            {"main", to_value(job.main)},
                            {"after", list_value(job.after)},
                            {"files", map_value(job.files)},
                            {"directory", job.directory},
                            {"timeout", job.timeout},
                            {"stop_grace", job.stop_grace},
                            {"idle", Value::map({{"grace", job.idle.grace}, {"window", job.idle.window}})}});
  if (!job.looks_at_time_limit) value.set("looks_at_time_limit", false);
  if (job.takes_profile) value.set("takes_profile", true);
  if (!job.hosts.empty()) value.set("hosts", job.hosts);
  if (!job.target.is_null()) value.set("target", job.target);
  if (job.launcher) {
    value.set("launcher", Value::map({{"step", to_value(job.launcher->step)},
                                      {"rank_variables", job.launcher->rank_variables}}));
  }
  if (!job.batch_script.empty()) value.set("batch_script", job.batch_script);
  if (!job.tools.empty()) value.set("tools", list_value(job.tools));
  if (!job.roles.empty()) value.set("roles", job.roles);
  if (job.container)
    value.set("image", job.container->image).set("container", container_keys_value(*job.container));
  return value;
}

std::map<std::string, std::string> read_files(const Field& map) {
  std::map<std::string, std::string> files;
  for (const Field& file : map.entries()) {
    const std::string& name = file.key();
    if (name.empty() || name.starts_with('.') || name.find('/') != std::string::npos || name == kJobFile) {
      file.fail("expected a plain file name");
    }
    files[name] = file.text();
  }
  return files;
}

Job read_job(const Field& root) {
  root.check_format(kJobFormat);
  Job job{.id = root.at("id").text(),
          .name = root.at("name").text(),
          .nodes = root.at("nodes").small_integer(1),
          .fewest_ranks_per_node = root.at("fewest_ranks_per_node").small_integer(1),
          .before = read_steps(root.at("before"), "before"),
          .main = read_step(root.at("main"), kMainStep),
          .after = read_steps(root.at("after"), "after"),
          .roles = texts_at(root, "roles"),
          .files = read_files(root.at("files")),
          .directory = root.at("directory").text(),
          .stop_grace = root.at("stop_grace").number(),
          .idle = {root.at("idle").at("grace").number(), root.at("idle").at("window").number()}};
  read_variables(root.at("env"), job.env);
  if (const auto ranks = root.find("ranks_per_node")) job.ranks_per_node = ranks->small_integer(1);
  if (const auto timeout = root.find("timeout")) job.timeout = timeout->positive_number();
  if (const auto looks = root.find("looks_at_time_limit")) job.looks_at_time_limit = looks->boolean();
  if (const auto profile = root.find("takes_profile")) job.takes_profile = profile->boolean();
  job.hosts = texts_at(root, "hosts");
  job.target = root.value()["target"];
  job.batch_script = root.value()["batch_script"].text();
  if (const auto launcher = root.find("launcher"))
    job.launcher = {read_step(launcher->at("step"), kLauncherStep), launcher->at("rank_variables").texts()};
  for (const Field& item : items_at(root, "tools")) {
    job.tools.push_back({item.at("name").text()});
    read_tool_keys(item, job.tools.back());
  }
  if (const auto image = root.find("image")) {
    job.container = Container{read_image_name(*image)};
    read_container_keys(root.at("container"), *job.container);
  }
  return job;
}

}  // namespace paceline
