#include "doors/madengine/command/common.h"

#include <set>

#include "agent/node/system_files.h"
#include "base/json.h"
#include "base/secrets.h"
#include "base/text.h"
#include "doors/madengine/repository/context.h"
#include "doors/madengine/repository/credentials.h"
#include "doors/madengine/repository/secret_values.h"
#include "driver/driver.h"
#include "driver/options.h"
#include "engine/run_folder.h"

namespace paceline::cli {
Option mad_tags_option() {
  return {.names = "-t,--tags",
          .value_name = "TAG,...",
          .help = "Models, by name or tag; NAME:a=1 adds --a 1 to the model's arguments",
          .repeatable = true,
          .takes_several = true};
}

std::vector<Option> mad_shared_options() {
  return {mad_tags_option(),
          {"-r,--registry", "NAME", "Where images are pushed"},
          {"-c,--additional-context", "TEXT", "Settings, as JSON or a Python literal"},
          {"-f,--additional-context-file", "FILE", "Settings, from a JSON file"},
          {"--clean-docker-cache", "", "Build without the cache"},
          {"-s,--summary-output", "FILE", "Write a summary as JSON"},
          {"-l,--live-output", "", "Print output as it comes"},
          {"-v,--verbose", "", "Accepted, without effect"}};
}

std::vector<Option> with_options(std::vector<Option> options, const std::vector<Option>& more) {
  options.insert(options.end(), more.begin(), more.end());
  return options;
}

void warn_once(madengine::Warnings& warnings) {
  static std::set<std::string> said;
  std::erase_if(warnings, [](const std::string& warning) { return !said.insert(warning).second; });
  driver::warn(std::exchange(warnings, {}));
}

Value mad_context(const Arguments& arguments) {
  madengine::Warnings warnings;
  Value context = madengine::read_context(arguments.value("--additional-context-file"),
                                          arguments.value("--additional-context"), warnings);
  for (const char* key : {"gpu_renderDs", "MAD_ROCM_PATH"}) {
    if (context.find(key) != nullptr)
      warnings.push_back(std::string(key) +
                         " has no effect, since GPUs are found through the kernel's own files");
  }
  madengine::warn_of_short_secrets(madengine::host_secrets(), warnings);
  if (context.find("vllm") != nullptr)
    warnings.emplace_back("vllm has no effect; give its settings in env_vars");
  warn_once(warnings);
  return context;
}

void write_json(const fs::path& path, const Value& document) {
  make_directories(fs::absolute(path).parent_path());
  write_file_atomically(path, to_pretty_json(document));
}

LoneTrial run_lone_trial(Experiment experiment, bool shows_output) {
  driver::prepare(experiment);
  const fs::path folder = engine::new_run_folder(experiment.name);
  LoneTrial trial{.folder = folder / engine::trial_folder(experiment.cases.front().name, 1),
                  .job = engine::trial_job(experiment, experiment.cases.front(), 1, fs::current_path())};
  driver::Run run = driver::Run::create(folder, std::move(experiment));
  if (run.finish({.display = driver::Options::Display::kNews, .live_output = shows_output}).signal != 0)
    return trial;
  trial.outcome = run.state().trials().at(0).outcome;
  trial.handle = run.state().trials().at(0).handle;
  return trial;
}

}  // namespace paceline::cli
