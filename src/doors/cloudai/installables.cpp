#include "doors/cloudai/installables.h"

#include <algorithm>
#include <set>

#include "doors/cloudai/shell.h"
#include "job/fields.h"

namespace paceline::cloudai {
namespace {

bool is_file_name(const std::string& url) { return url.starts_with('/') || url.starts_with('.'); }

bool is_cached(const System& system, const std::string& url) {
  return system.runtime == Container::Runtime::kPyxis &&
         system.keys["cache_docker_images_locally"].boolean() && !url.empty() && !is_file_name(url) &&
         !url.ends_with(".sqsh") && !has_expansion(url);
}

std::string repository_name(const Value& repository) {
  std::string url = repository["url"].text();
  while (url.ends_with('/')) url.pop_back();
  if (url.ends_with(".git")) url.resize(url.size() - 4);
  return url.substr(url.find_last_of("/:") + 1) + "__" + repository["commit"].text();
}

Installable image_to_install(const System& system, const std::string& url) {
  const fs::path file = system.install / cached_image_name(url);
  std::vector<std::string> command = {"srun", "--export=ALL",
                                      "--partition=" + system.text("default_partition")};
  if (!system.text("account").empty()) command.push_back("--account=" + system.text("account"));
  if (system.gpus_per_node && system.slurm_counts_gpus) command.emplace_back("--gres=gpu:1");
  for (const std::string& word : split_options(system.text("extra_srun_args")))
    command.push_back(with_own_variables(word));
  command.insert(command.end(),
                 {"-N1", "--ntasks=1", "--job-name=CloudAI_install_docker_image", "enroot", "import", "-o",
                  file, url.find("://") == std::string::npos ? "docker://" + url : url});
  return {.name = "the image " + url, .path = file, .commands = {command}};
}

void check_scripts(const Field& file, Value& /*definition*/) {
  for (const Field& script : items_at(file, "scripts")) {
    const std::string name = fs::path(script.at("src").text()).filename();
    if (name.find_first_not_of('.') == std::string::npos)
      script.at("src").fail("expected the path of a file");
  }
}

std::vector<Installable> scripts_to_copy(const TestRun& run) {
  std::vector<Installable> copies;
  for (const Value& script : run.test["scripts"].items()) {
    const fs::path source = fs::absolute(script["src"].text()).lexically_normal();
    const fs::path copy = run.system->install / source.filename();
    std::error_code absent;
    if (fs::equivalent(source, copy, absent)) continue;
    copies.push_back({.name = "the script " + source.filename().string(),
                      .path = copy,
                      .commands = {{"cp", source, copy}},
                      .is_copy = true});
  }
  return copies;
}

}  // namespace

const Logic kScriptsLogic{.check = check_scripts, .needs = scripts_to_copy};

std::string cached_image_name(std::string url) {
  if (const auto scheme = url.find("://"); scheme != std::string::npos) url.erase(0, scheme + 3);
  const std::size_t last = url.rfind('/') + 1;
  const std::size_t colon = url.find(':', last);
  std::string name = url.substr(0, std::max<std::size_t>(last, 1) - 1) + "__" +
                     url.substr(last, colon - last) + "__" +
                     (colon == std::string::npos ? "notag" : url.substr(colon + 1)) + ".sqsh";
  std::ranges::replace_if(name, [](char c) { return c == '/' || c == '#'; }, '_');
  return name.substr(name.find_first_not_of('_'));
}

std::string pyxis_image(const System& system, const std::string& url) {
  if (!system.runtime) return "";
  if (is_file_name(url)) return fs::absolute(url).lexically_normal();
  return is_cached(system, url) ? (system.install / cached_image_name(url)).string() : url;
}

fs::path repository_folder(const System& system, const Value& repository) {
  return system.install / repository_name(repository);
}

Installable repository_to_install(const System& system, const Value& repository) {
  const fs::path folder = repository_folder(system, repository);
  Installable item{
      .name = "the repository " + repository_name(repository),
      .path = folder,
      .commands = {{"git", "clone", "--quiet", "--", repository["url"].text(), folder},
                   {"git", "-C", folder, "checkout", "--quiet", repository["commit"].text(), "--"}}};
  if (repository["init_submodules"].boolean())
    item.commands.push_back({"git", "-C", folder, "submodule", "update", "--quiet", "--init", "--recursive"});
  return item;
}

std::vector<std::string> container_mounts(const TestRun& run, const Program& program) {
  std::vector<std::string> mounts = {run.out.string() + ":/cloudai_run_results",
                                     run.system->install.string() + ":/cloudai_install", run.out};
  extend(mounts, texts_of(run.test["extra_container_mounts"]));
  for (const Value& repository : run.test["git_repos"].items()) {
    const std::string target = repository["mount_as"].text();
    mounts.push_back(repository_folder(*run.system, repository).string() + ":" +
                     (target.empty() ? "/git/" + repository_name(repository) : target));
  }
  extend(mounts, program.mounts);
  if (const std::string topology = run.variables()["NCCL_TOPO_FILE"].text(); !topology.empty())
    mounts.push_back(topology + ":" + topology);
  return mounts;
}

std::vector<Installable> installables(const ScenarioPlan& plan) {
  std::vector<Installable> items;
  std::set<fs::path> paths;
  const auto add = [&](Installable item) {
    if (paths.insert(item.path).second) items.push_back(std::move(item));
  };
  const auto add_needs = [&](const TestRun& run) {
    const std::string image = outline_of(run).image;
    if (is_cached(*plan.system, image)) add(image_to_install(*plan.system, image));
    for (const Value& repository : run.test["git_repos"].items())
      add(repository_to_install(*plan.system, repository));
    if (const auto needs = run.workload().logic.needs) std::ranges::for_each(needs(run), add);
  };
  for (const CasePlan& each : plan.cases) std::ranges::for_each(each.runs, add_needs);
  for (const auto* hook : {&plan.scenario->before, &plan.scenario->after})
    std::ranges::for_each(hook_runs(*hook, plan.cases.front().runs.front(), plan.root), add_needs);
  return items;
}

}  // namespace paceline::cloudai
