#include "doors/madengine/command/image_build.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "base/errors.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/units.h"
#include "doors/madengine/command/common.h"
#include "doors/madengine/job/cluster_targets.h"
#include "doors/madengine/repository/credentials.h"
#include "doors/madengine/repository/dockerfiles.h"
#include "doors/madengine/repository/secret_values.h"

namespace paceline::cli {
namespace {

using Words = std::vector<std::string>;

Words build_words(const MadImage& image, bool pulls) {
  Words words = {"build"};
  if (!image.use_cache) words.emplace_back("--no-cache");
  words.emplace_back("--network=host");
  // Only BuildKit knows this option.
  if (fs::is_directory("docker/common") &&
      madengine::read_dockerfile(image.dockerfile, {}).uses_tools_context)
    words.insert(words.end(), {"--build-context", "tools=docker/common"});
  words.insert(words.end(), {"-t", image.name});
  if (pulls) words.emplace_back("--pull");
  words.insert(words.end(), {"-f", image.dockerfile});
  for (const auto& [name, value] : image.arguments)
    words.insert(words.end(),
                 {"--build-arg", image.secrets.contains(name) ? name : join({name, value}, "=")});
  words.push_back(image.folder);
  return words;
}

/// A user's name stays off the command line, but is too often a common word to be masked.
std::string masked_for(std::string_view text, const MadImage& image) {
  Environment secrets = image.secrets;
  std::erase_if(secrets, [](const auto& each) {
    return each.first.ends_with("_USERNAME") && each.first.find("MAD_SECRETS") == std::string::npos;
  });
  return masked(text, masks_of(secrets));
}

launch::ImageClient logging_client(const MadImage& image, std::ofstream& log) {
  return launch::ImageClient(Container::Runtime::kAuto, [&](std::string_view line) {
    const std::string text = masked_for(line, image);
    log << text << std::endl;
    if (!image.is_live) return;
    fmt::print("{}\n", text);
    std::fflush(stdout);
  });
}

void run_masked(const launch::ImageClient& client, const Words& words, const std::string& what,
                const MadImage& image) {
  try {
    client.run(words, what, image.secrets);
  } catch (const RunError& error) {
    throw RunError(masked_for(error.what(), image) + "; see " + image.log.string());
  }
}

std::string first_digest(const std::string& text) {
  const std::size_t start = text.find("sha256:");
  return start == std::string::npos ? "" : text.substr(start, text.find('"', start) - start);
}

}  // namespace

void set_build_arguments(const Value& card, const Value& context, const Value& credentials, MadImage& image) {
  image.arguments = image.secrets = madengine::host_secrets();
  madengine::Warnings warnings;
  const Environment known = current_environment();
  const Value given = merged(card["docker_build_arg"], context["docker_build_arg"]);
  for (const auto& [name, value] : given.entries()) {
    const auto filled = madengine::fill_in_secrets(name, python_text(value), known, warnings);
    if (!filled.text) continue;
    image.arguments[name] = *filled.text;
    if (filled.names_a_secret || madengine::is_secret(name, *filled.text)) image.secrets[name] = *filled.text;
  }
  warn_once(warnings);
  for (const auto& [name, value] : madengine::credential_variables(card, credentials))
    image.arguments[name] = image.secrets[name] = value;
}

Value image_record(const MadImage& image) {
  const madengine::DockerfileFacts facts = madengine::read_dockerfile(image.dockerfile, image.arguments);
  Value record = Value::map({{"docker_image", image.name},
                             {"dockerfile", image.dockerfile},
                             {"base_docker", facts.base_docker},
                             {"docker_sha", ""},
                             {"build_duration", 0},
                             {"build_command", "docker " + shell_command(build_words(image, true))},
                             {"log_file", image.log.string()},
                             {"gpu_vendor", madengine::first_of({facts.gpu_vendor})}});
  if (!facts.gpu_architecture.empty()) record.set("gpu_architecture", facts.gpu_architecture);
  return record;
}

Value build_here(const MadImage& image) {
  constexpr double kPullSeconds = 7200;
  constexpr double kAnswerSeconds = 30;
  std::ofstream log(image.log);
  const launch::ImageClient client = logging_client(image, log);
  const madengine::DockerfileFacts facts = madengine::read_dockerfile(image.dockerfile, image.arguments);
  const auto is_only_here = [&](const std::string& base) {
    return !client.inspect(base).is_null() &&
           !client.ask({"pull", "--quiet", base}, kPullSeconds).status.ok();
  };
  const auto only_here = std::ranges::find_if(facts.bases, is_only_here);
  const bool pulls = only_here == facts.bases.end();
  if (!pulls) {
    madengine::Warnings warnings = {*only_here + " cannot be pulled, so this machine's copy is used"};
    warn_once(warnings);
  }
  const Words words = build_words(image, pulls);
  const double started = monotonic_seconds();
  run_masked(client, words, "build " + image.dockerfile, image);
  Value record = image_record(image);
  record.set("build_duration", monotonic_seconds() - started);
  record.set("build_command", client.program() + " " + shell_command(words));
  if (pulls && !facts.base_docker.empty())
    record.set("docker_sha",
               first_digest(client.ask({"manifest", "inspect", facts.base_docker}, kAnswerSeconds).out));
  return record;
}

void push_from_here(const MadImage& image, const std::string& pushed_as, const std::string& registry,
                    const Value& credentials) {
  std::ofstream log(image.log, std::ios::app);
  const launch::ImageClient client = logging_client(image, log);
  log_in_to(registry, credentials, client);
  run_masked(client, {"tag", image.name, pushed_as}, "name the image " + pushed_as, image);
  run_masked(client, {"push", pushed_as}, "push " + pushed_as, image);
}

Value build_on_slurm(const MadImage& image, const std::string& pushed_as, const std::string& registry,
                     const Value& credentials, const Value& slurm) {
  constexpr const char* kScript = "madengine_build_job.sh";
  constexpr const char* kPassword = "PACELINE_REGISTRY_PASSWORD";
  madengine::Warnings warnings;
  const Value settings = merged(slurm, Value::map({{"enable_node_check", false}}));
  Experiment experiment{.name = "build-" + image.name,
                        .cases = {{.name = "build", .place = image.dockerfile}},
                        .target = madengine::slurm_target(settings, std::nullopt, warnings),
                        .secrets = image.secrets};
  warn_once(warnings);
  std::string script = "#!/bin/bash\nset -e\nexec 2>&1\n";
  if (const auto [host, credential] = madengine::registry_named(registry, credentials);
      !credential["password"].is_null()) {
    experiment.secrets[kPassword] = credential["password"].text();
    script += fmt::format("printenv {} | docker login {} --username {} --password-stdin\n", kPassword,
                          host.empty() ? "" : shell_quote(host), shell_quote(credential["username"].text()));
  }
  for (const Words& words :
       {build_words(image, true), Words{"tag", image.name, pushed_as}, Words{"push", pushed_as}})
    script += "docker " + shell_command(words) + "\n";
  // The job has a copy of its own, since another build may replace this one while it waits.
  write_file_atomically(kScript, script);
  JobSpec& job = experiment.cases.front().job;
  job.command = {"bash", "-c", script};
  for (const auto& secret : experiment.secrets)
    job.env.push_back({secret.first, {Text::Kind::kSecret, secret.first}});

  const LoneTrial trial = run_lone_trial(std::move(experiment), image.is_live);
  write_file_atomically(image.log, read_file_end(trial.folder / "rank-0.out", 64 * kMebibyte));
  if (!trial.outcome) throw std::runtime_error("interrupted");
  if (trial.outcome->status != TrialStatus::kPassed)
    throw RunError("cannot build " + image.dockerfile + " on Slurm: " + trial.outcome->evidence + "; see " +
                   image.log.string());
  return image_record(image)
      .set("build_duration", trial.outcome->metric(kWallTimeMetric))
      .set("built_on_compute", true);
}

}  // namespace paceline::cli
