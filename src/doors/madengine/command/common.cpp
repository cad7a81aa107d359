#include "doors/madengine/command/common.h"

#include <fmt/core.h>

#include <fstream>
#include <set>

#include "agent/node/system_files.h"
#include "base/json.h"
#include "base/secrets.h"
#include "base/units.h"
#include "doors/madengine/repository/context.h"
#include "doors/madengine/repository/credentials.h"
#include "doors/madengine/repository/secret_values.h"
#include "driver/running.h"
#include "engine/run_folder.h"
#include "report/history/remember.h"
#include "report/write_reports.h"

namespace paceline::cli {
namespace {

class Follower : public engine::Observer {
 public:
  /// With an empty `folder` it prints only the engine's news.
  Follower(fs::path folder, Environment secrets) : folder_(std::move(folder)), secrets_(std::move(secrets)) {}

  void running(const engine::RunState&, const std::vector<std::size_t>&) override {
    constexpr double kPauseSeconds = 0.5;
    if (monotonic_seconds() - looked_ >= kPauseSeconds) print_new_lines(false);
  }
  void ended(const engine::RunState&, std::size_t) override { print_new_lines(true); }
  void say(const std::string& message) override { fmt::print(stderr, "{}\n", message); }

 private:
  /// Whole lines only, so that no secret is cut in two.
  void print_new_lines(bool is_last) {
    looked_ = monotonic_seconds();
    std::set<std::pair<fs::file_time_type, fs::path>> files;
    std::error_code gone;
    for (const fs::path& file : launch::folder_entries(folder_)) {
      if (file.extension() == ".out") files.emplace(fs::last_write_time(file, gone), file);
    }
    for (const auto& [time, file] : files) {
      std::ifstream stream(file);
      stream.seekg(printed_[file]);
      for (std::string line; std::getline(stream, line) && (is_last || !stream.eof());) {
        printed_[file] += std::ssize(line) + 1;
        fmt::print("{}\n", masked(line, secrets_));
      }
    }
    std::fflush(stdout);
  }

  fs::path folder_;
  Environment secrets_;
  std::map<fs::path, std::streamoff> printed_;
  double looked_ = 0;
};

}  // namespace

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
  warn(std::exchange(warnings, {}));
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

std::string masked(std::string text, const Environment& secrets) {
  for (const auto& [name, value] : secrets) {
    if (value.size() >= kShortestSecret)
      text = madengine::replaced(std::move(text), value, std::string(value.size(), '*'));
  }
  return text;
}

void log_in_to(const std::string& registry, const Value& credentials, const launch::ImageClient& client) {
  static std::set<std::string> done;
  const auto [host, credential] = madengine::registry_named(registry, credentials);
  if (credential["password"].text().empty() || done.contains(host)) return;
  client.log_in(host, credential["username"].text(), credential["password"].text());
  done.insert(host);
}

LoneTrial run_lone_trial(Experiment experiment, bool shows_output) {
  prepare(experiment);
  const auto backend = backend_for(experiment, std::nullopt);
  const fs::path folder = engine::new_run_folder(experiment.name);
  LoneTrial trial{.folder = folder / engine::trial_folder(experiment.cases.front().name, 1),
                  .job = engine::trial_job(experiment, experiment.cases.front(), 1, fs::current_path())};
  Follower follower(shows_output ? trial.folder : "", experiment.secrets);
  engine::Journal journal = engine::Journal::create(folder, std::move(experiment));
  const int signal = engine::run_to_end(journal, *backend, follower);
  const engine::Result result = engine::make_result(journal.state(), folder);
  report::write_reports(journal.state(), result, journal.folder());
  if (signal != 0) return trial;
  report::remember_run(journal, result);
  trial.outcome = journal.state().trials().at(0).outcome;
  trial.handle = journal.state().trials().at(0).handle;
  return trial;
}

}  // namespace paceline::cli
