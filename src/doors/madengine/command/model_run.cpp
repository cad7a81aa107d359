#include "doors/madengine/command/model_run.h"

#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <fstream>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/madengine/command/image_build.h"
#include "doors/madengine/command/madengine.h"
#include "doors/madengine/repository/secrets.h"
#include "doors/madengine/results/perf_rows.h"
#include "engine/run_folder.h"

namespace paceline::madengine {
namespace {

/// This file in a run's folder says that the model's rows are in the result files.
constexpr const char* kReportedMark = "madengine-reported";
/// This file lists the rows that the run has added, so that a resumed run replaces them.
constexpr const char* kLedger = "madengine-rows";

void join_logs(const std::string& stem) {
  if (!fs::exists(stem + ".run.live.log")) return;
  std::ofstream joined(stem + ".live.log");
  for (const char* part : {".build.live.log", ".run.live.log"}) {
    if (std::ifstream stream(stem + part); stream.peek() != EOF) joined << stream.rdbuf();
  }
}

/// Prints the report's messages, and appends its rows to the result files.
void enter_results(const ModelRecord& record, const ModelReport& report, const fs::path& ledger) {
  const std::string name = printable(record.columns["model"].text());
  std::fflush(stdout);
  if (!report.error.empty()) fmt::print(stderr, "{}: {}: {}\n", name, report.status, report.error);
  for (const std::string& note : report.notes) fmt::print(stderr, "{}: {}\n", name, note);
  if (record.was_just_built && !report.logs.empty()) join_logs(record.log_stem);
  if (record.adds_rows) append_results({.perf_csv = record.perf_csv, .ledger = ledger}, report.rows);
}

/// Writes madengine's files for a run whose trial has ended, and marks the run so.
ModelReport report_run(const driver::Run& run, const ModelRecord& record, bool prints_logs) {
  const Experiment& experiment = run.state().experiment();
  const fs::path trial = fs::proximate(run.folder()) / engine::trial_folder(experiment.cases.front().name, 1);
  ModelReport report = report_model({record, experiment, run.state().trials().at(0), trial});
  for (const fs::path& log : report.logs) {
    std::ifstream stream(log);
    for (std::string line; prints_logs && std::getline(stream, line);) fmt::print("{}\n", line);
  }
  if (report.status == kFailure) report.notes.push_back("its files are in " + trial.string());
  enter_results(record, report, run.folder() / kLedger);
  write_file_atomically(run.folder() / kReportedMark, "");
  return report;
}

}  // namespace

Descriptor lock_workspace() {
  make_directories("paceline-runs");
  Descriptor lock = open_to_write("paceline-runs/.workspace-lock");
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) lock.close();
  return lock;
}

std::optional<ModelReport> run_model(const Request& request, ModelJob model) {
  const RunFlags& flags = request.flags;
  std::optional<driver::Run> run;
  const auto broken_off = [&](const std::exception& error) {
    return report_without_trial(request, kFailure, error.what(), "", run ? run->folder() / kLedger : "");
  };
  try {
    provide_image(request, model);
    if (auto& rule = model.job().pass.performance; rule && !rule->shared.empty())
      rule->shared_rows = static_cast<int>(check_result_files({.perf_csv = flags.output}));
    driver::prepare(model.experiment);
    run = driver::Run::create(engine::new_run_folder(model.experiment.name), model.experiment,
                              {"madengine", to_value(model.record)});
    if (run->finish({.display = driver::Options::Display::kNews, .live_output = flags.is_live}).signal != 0) {
      fmt::print(stderr, "madengine: interrupted; finish this model with: paceline resume {}\n",
                 shell_quote(fs::proximate(run->folder()).string()));
      return std::nullopt;
    }
  } catch (const RunError& error) {
    return broken_off(error);
  } catch (const InputError& error) {
    return broken_off(error);
  }
  if (const Case& only = model.experiment.cases.front(); flags.keep_alive && model.deployment.is_local())
    keep_a_container(engine::trial_job(model.experiment, only, 1, fs::current_path()),
                     run->folder() / engine::trial_folder(only.name, 1));
  return report_run(*run, model.record, !flags.is_live);
}

ModelReport report_without_trial(const Request& request, const char* status, const std::string& why,
                                 const std::string& architecture, const fs::path& ledger) {
  const Value& card = request.build.card;
  const ModelRecord record = record_for(request, {.kind = deployment_kind(card, request.context),
                                                  .launcher_name = launcher_of(card, request.context)});
  ModelReport report{.status = status, .error = why, .rows = {{record.columns}}};
  report.rows[0].columns.set("status", status).set("gpu_architecture", architecture);
  enter_results(record, report, ledger);
  return report;
}

bool started_run(const fs::path& /*folder*/, const engine::StoredRun& run) {
  // Nothing that 0.1.0 stored tells the door's run from a native run of its experiment.yaml.
  return find_variable(run.state.experiment().cases.front().job.env, "PACELINE_MAD_NODE") != nullptr;
}

int resume_run(const fs::path& folder, const driver::Options& given) {
  const fs::path whole = fs::absolute(folder);
  const engine::StoredRun stored = engine::read_run(whole);
  const bool has_record = !stored.identity.door.name.empty();
  const bool has_ended = stored.state.ended_count() > 0;
  if (fs::exists(whole / kReportedMark) || (has_ended && !has_record)) {
    if (!fs::exists(whole / kReportedMark))
      warn_once("release 0.1.0 ended this model's trial, and its row is not written again.");
    return driver::Run::reopen(folder).finish(given).exit_status();
  }
  if (!fs::is_directory(stored.identity.directory))
    throw InputError("this run's MAD repository, " + stored.identity.directory.string() + ", is gone");
  fs::current_path(stored.identity.directory);
  const Descriptor lock = lock_workspace();
  const std::vector<Mount>& mounts = stored.state.experiment().cases.front().job.container.mounts;
  if (!lock.is_open() && std::ranges::count(mounts, kWorkspace, &Mount::target) > 0)
    throw RunError("this model works in the repository itself, which another run is using; resume it later");

  ModelRecord record = has_record ? read_model_record(stored.identity.door.notes) : ModelRecord{};
  driver::Run run = driver::Run::reopen(whole, [&](Experiment& experiment) {
    if (!has_record) record = recover_record(experiment, warn_once);
  });
  check_result_files({.perf_csv = record.perf_csv});
  driver::Options options = given;
  options.secrets = open_kubernetes(record.kubeconfig, read_credentials());
  const driver::Finished finished = run.finish(options);
  if (finished.signal != 0) return finished.exit_status();
  const std::size_t rows = report_run(run, record, false).rows.size();
  fmt::print(stderr, "Added {} to {}. Models that were to follow this one have not been run.\n",
             count_of(record.adds_rows ? static_cast<std::int64_t>(rows) : 0, "row"),
             fs::absolute(record.perf_csv).string());
  return finished.exit_status();
}

}  // namespace paceline::madengine
