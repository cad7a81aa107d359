#include "doors/madengine/outcome/outcome.h"

#include <algorithm>
#include <fstream>

#include "agent/node/system_files.h"
#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "doors/madengine/outcome/artifacts.h"
#include "doors/madengine/outcome/masking.h"
#include "doors/madengine/repository/cards.h"
#include "doors/madengine/repository/dockerfiles.h"
#include "doors/madengine/repository/secret_values.h"
#include "doors/madengine/results/model_files.h"
#include "doors/madengine/results/result_files.h"
#include "logs/scan/text_blocks.h"

namespace paceline::madengine {
namespace {

using Kind = Deployment::Kind;

/// The columns that are known before anything runs.
Result row_for(const Request& request) {
  const Value& card = request.build.card;
  const Value& image = request.build.image;
  const Kind kind = deployment_kind(card, request.context);
  const char* usual_launcher = kind == Kind::kLocal ? "docker" : kind == Kind::kSlurm ? "torchrun" : "native";
  std::set<std::string> left_out;
  return {.model = card["name"].text(),
          .training_precision = card["training_precision"].text(),
          .pipeline = environment_variable("pipeline").value_or(""),
          .args = card["args"].text(),
          .tags = join(listed(card["tags"]), ","),
          .docker_file = image["dockerfile"].text(),
          .base_docker = image["base_docker"].text(),
          .docker_sha = image["docker_sha"].text(),
          .docker_image = first_of({image["docker_image"], request.build.key}).text(),
          .machine_name = kind == Kind::kLocal ? host_name() : "",
          .deployment_type = kind == Kind::kLocal   ? "local"
                             : kind == Kind::kSlurm ? "slurm"
                                                    : "kubernetes",
          .launcher = first_of({launcher_of(card, request.context), usual_launcher}).text(),
          .status = kFailure,
          .build_duration = parse_number(image["build_duration"].text()),
          .dataname = join(listed(card["data"]), ","),
          .build_number = environment_variable("BUILD_NUMBER").value_or("0"),
          .additional_docker_run_options =
              without_secret_options(card["additional_docker_run_options"].text(), left_out)};
}

std::vector<std::string> noted(const Facts& facts, const std::string& key) {
  std::vector<std::string> values;
  for (auto [fact, end] = facts.equal_range(key); fact != end; ++fact) values.push_back(fact->second);
  return values;
}

class Reader {
 public:
  Reader(const Request& request, const Plan& plan, const EndedTrial& trial)
      : request_(request),
        plan_(plan),
        trial_(trial),
        nodes_(read_node_records(trial.folder)),
        row_(row_for(request)) {}

  ModelOutcome read() {
    for (const NodeRecord& node : nodes_) read_log(node);
    describe_run();
    mask_tables(plan_, trial_.folder);
    judge();
    mask_rows(plan_, outcome_.rows);
    if (outcome_.rows.empty() && writes_a_row_) {
      row_.status = outcome_.status;
      outcome_.rows = {row_};
    }
    try {
      publish_files(request_, plan_, trial_, outcome_);
    } catch (const std::exception& error) {
      outcome_.notes.push_back(std::string(error.what()) + "; the files are in " + trial_.folder.string());
    }
    return std::move(outcome_);
  }

 private:
  /// Joins the output of the node's steps.
  void read_log(const NodeRecord& node) {
    LogScanner scanner(plan_.build.card, request_.context, plan_.tools);
    NodeLog& log = logs_.emplace_back();
    outcome_.logs.push_back(trial_.folder / ("mad-node-" + std::to_string(node.node) + ".log"));
    if (const auto left = noted(read_facts(trial_.folder, node.node), "left_behind"); !left.empty())
      outcome_.notes.push_back("lost with its copy of the repository, being in scripts/ or over 1 GiB: " +
                               printable(shortened(join(left, ", "), 300)));
    std::ofstream joined(outcome_.logs.back());
    for (const ProcessRecord& process : node.processes) {
      if (process.step == kMainStep)
        row_.test_duration = std::max(row_.test_duration.value_or(0), process.ended - process.started);
      for (const char* suffix : {".out", ".err"}) {
        const fs::path path = trial_.folder / (process.output + suffix);
        if (fs::exists(path)) scan_file(path, scanner, log, joined);
      }
    }
    write_tool_files(plan_, trial_.folder, node, scanner.counts_calls() ? &scanner.calls() : nullptr,
                     outcome_.notes);
  }

  static void scan_file(const fs::path& path, LogScanner& scanner, NodeLog& log, std::ostream& joined) {
    ByteSource source(path);
    logs::TextBlocks blocks(source);
    while (const auto block = blocks.next()) {
      for (std::string_view rest = block->text; !rest.empty();) {
        const std::string_view line =
            rest.substr(0, std::min(rest.find_first_of("\r\n"), rest.size() - 1) + 1);
        rest.remove_prefix(line.size());
        if (!scanner.read(line, log)) continue;
        const bool is_whole = line.ends_with('\n') || line.ends_with('\r');
        joined << line.substr(0, line.size() - (is_whole ? 0 : std::min(block->overlap, line.size())))
               << (is_whole || block->overlap > 0 ? "" : "\n");
      }
    }
  }

  void describe_run() {
    const Deployment& deployment = plan_.deployment;
    const Facts facts = read_facts(trial_.folder, 0);
    int gpus = 0;
    for (std::size_t node = 0; node < nodes_.size(); ++node) {
      const int found = static_cast<int>(nodes_[node].environment["gpu_count"].integer());
      const int given = deployment.gpus > 0 ? *deployment.gpus : found;
      gpus += deployment.is_local() || given == 0 ? given : logs_[node].local_gpus.value_or(given);
    }
    if (std::ssize(nodes_) == deployment.nodes) {
      row_.n_gpus = std::to_string(gpus);
      row_.gpus_per_node = std::to_string(gpus / deployment.nodes);
    }
    const auto lacks_gpus = [](const NodeRecord& node) { return node.environment["gpu_count"] == 0; };
    if (!deployment.is_local() && std::ranges::any_of(nodes_, lacks_gpus))
      outcome_.notes.emplace_back("the job found no GPU on its nodes, so the model ran on the CPU");
    row_.nnodes = std::to_string(deployment.nodes);
    row_.args = plan_.args;
    if (!deployment.is_local()) row_.machine_name = trial_.handle;
    if (!deployment.launcher_name.empty()) row_.launcher = deployment.launcher_name;
    row_.gpu_architecture = join(noted(facts, "architecture"), ",");
    if (row_.gpu_architecture.empty() && !nodes_.empty())
      row_.gpu_architecture = nodes_[0].environment["gpu_models"][0].text();
    row_.git_commit = join(noted(facts, "git_commit"), ",");
    row_.data_provider_type = join(plan_.data_providers, ",");
    row_.data_size = join(noted(facts, "data_size"), ",");
    for (const std::string& seconds : noted(facts, "data_seconds"))
      row_.data_download_duration =
          row_.data_download_duration.value_or(0) + parse_number(seconds).value_or(0);
    row_.configs = find_configs(plan_.args, fs::absolute(plan_.script_folder), fs::current_path());
    outcome_.duration = row_.test_duration;
  }

  /// Empty when every step ended well. What the engine reads in the output alone does not count here.
  std::string why_it_broke() const {
    const Outcome& seen = trial_.outcome;
    const auto was_stopped = [](const NodeRecord& node) { return node.stopped.has_value(); };
    if (seen.status == TrialStatus::kPassed) return "";
    const bool only_in_output = seen.status == TrialStatus::kFailed && !seen.exit &&
                                std::ranges::none_of(nodes_, was_stopped) &&
                                (seen.cause == Cause::kNan || seen.cause == Cause::kWrongResults);
    // The steps' errors are in the joined log, not in the file to which the engine points.
    const std::size_t end =
        seen.evidence.ends_with(".err") ? seen.evidence.rfind("; see ") : std::string::npos;
    return only_in_output ? "" : first_of({seen.evidence.substr(0, end), "the job failed"}).text();
  }

  void judge() {
    outcome_.error = why_it_broke();
    if (!outcome_.error.empty()) return;
    if (trial_.outcome.status != TrialStatus::kPassed)
      outcome_.notes.push_back("its output shows a fault that madengine does not look for: " +
                               trial_.outcome.evidence);
    const bool was_left_out = request_.flags.skip_model_run && plan_.deployment.is_local();
    if (was_left_out || fs::exists(trial_.folder / node_folder_name(0) / "skipped")) {
      outcome_.status = kSkipped;
      outcome_.error = was_left_out ? "--skip-model-run" : "its skip_gpu_arch names " + row_.gpu_architecture;
      writes_a_row_ = !was_left_out;
      return;
    }
    const auto hit = std::ranges::find_if(logs_, [](const NodeLog& log) { return !log.error_line.empty(); });
    if (hit != logs_.end()) {
      outcome_.error = "its log shows an error: " + hit->error_line;
      return;
    }
    row_.status = kSuccess;
    try {
      find_results();
    } catch (const InputError& error) {
      outcome_.error = error.what();
    }
    const auto failed =
        std::ranges::count_if(outcome_.rows, [](const Result& row) { return row.status == kFailure; });
    if (failed > 0)
      outcome_.error = count_of(failed, "row") + " of " + outcome_.performance +
                       " had no performance, or a status other than " + replaced(kGoodStatuses, " ", ", ");
    if (outcome_.error.empty()) outcome_.status = kSuccess;
  }

  void find_results() {
    if (plan_.deployment.runs_on_host() && take_scripts_own_file()) return;
    std::vector<fs::path> files;
    for (const NodeRecord& node : nodes_) {
      const fs::path file = trial_.folder / node_folder_name(node.node) / "results.csv";
      files.push_back(file);
    }
    if (std::ranges::any_of(files, [](const fs::path& file) { return fs::exists(file); })) {
      outcome_.performance = plan_.results_file;
      outcome_.rows = read_multiple_results(row_, files);
      return;
    }
    const std::string stated = request_.context["multi_node_results"].text();
    const Reporting reporting = stated == "global" ? Reporting::kGlobal
                                : stated == "per_node" || plan_.deployment.has_replicas()
                                    ? Reporting::kPerNode
                                    : Reporting::kUnknown;
    const bool needs_file = !plan_.results_file.empty() && plan_.deployment.is_local();
    const Text* collects = find_variable(plan_.job().env, "MAD_COLLECT_METRICS");
    if (const auto figure = needs_file ? std::nullopt : combined_figure(logs_, reporting, outcome_.notes)) {
      outcome_.performance = row_.performance = figure->text;
      row_.metric = figure->metric;
    } else if (plan_.deployment.is_local() && collects != nullptr && lowercase(collects->text) == "false") {
      writes_a_row_ = false;
    } else {
      outcome_.error = plan_.results_file.empty()
                           ? "it printed no line of the form \"performance: NUMBER METRIC\""
                           : "this run wrote no " + plan_.results_file;
    }
  }

  bool is_fresh(const fs::path& file) const {
    std::error_code absent;
    return fs::is_regular_file(file, absent) && fs::last_write_time(file, absent) > trial_.started;
  }

  /// A `slurm_multi` script chooses its own place.
  bool take_scripts_own_file() {
    std::vector<fs::path> files;
    const auto add_all = [&](const fs::path& folder, const std::string& part) {
      for (const fs::path& file : agent::folder_entries(folder)) {
        if (file.extension() == ".csv" && file.filename().string().find(part) != std::string::npos)
          files.push_back(file);
      }
    };
    add_all(plan_.deployment.settings["results_dir"].text(), "perf");
    const fs::path shared = fs::path("/shared_inference") / environment_variable("USER").value_or("");
    files.insert(files.end(), {shared / trial_.handle / "perf.csv",
                               shared / "model_blog_logs" / trial_.handle / "perf.csv"});
    for (const fs::path& folder : {fs::path("."), plan_.script_folder}) {
      if (const fs::path named = folder / plan_.results_file; is_fresh(named)) {
        outcome_.performance = plan_.results_file;
        outcome_.rows = read_multiple_results(row_, {named});
        return true;
      }
      add_all(folder / "slurm_output/perf_csv", trial_.handle);
    }
    files.insert(files.end(), {plan_.script_folder / "perf.csv", "perf.csv"});
    const auto file = std::ranges::find_if(files, [&](const fs::path& each) { return is_fresh(each); });
    if (file == files.end()) return false;
    outcome_.performance = file->string();
    outcome_.rows = read_script_perf_csv(row_, *file);
    std::error_code absent;
    if (!fs::equivalent(*file, request_.flags.output, absent)) return true;
    // The rows are in the output already, but they may be those of another run that ended meanwhile.
    const auto is_new = [&](const Result& row) { return &row >= outcome_.rows.data() + trial_.rows_before; };
    const auto is_own = [&](const Result& row) { return is_new(row) && row.machine_name == trial_.handle; };
    const bool has_own = std::ranges::any_of(outcome_.rows, is_own);
    if (std::ranges::any_of(outcome_.rows,
                            [&](const Result& row) { return is_own(row) && row.status == kFailure; }))
      outcome_.error = "a row that it added to " + file->string() + " failed";
    outcome_.rows.clear();
    writes_a_row_ = !has_own;
    return has_own;
  }

  const Request& request_;
  const Plan& plan_;
  const EndedTrial& trial_;
  std::vector<NodeRecord> nodes_;
  std::vector<NodeLog> logs_;
  Result row_;
  bool writes_a_row_ = true;
  ModelOutcome outcome_;
};

}  // namespace

ModelOutcome without_running(const Request& request, const char* status, const std::string& why) {
  Result row = row_for(request);
  row.status = status;
  return {.status = status, .error = why, .rows = {row}};
}

ModelOutcome read_model_outcome(const Request& request, const Plan& plan, const EndedTrial& trial) {
  return Reader(request, plan, trial).read();
}

bool skips_architecture(const Value& card, const std::string& architecture) {
  constexpr std::string_view kMaker = "NVIDIA ";
  const std::string model = architecture.starts_with(kMaker) ? architecture.substr(kMaker.size()) : "";
  const std::string name = model.empty() ? architecture : model.substr(0, model.find_first_of("- "));
  return std::ranges::count(listed(card["skip_gpu_arch"]), name) > 0;
}

std::string log_stem(const Build& build) {
  constexpr std::string_view kEnding = ".build.live.log";
  const std::string log = fs::path(build.image["log_file"].text()).filename();
  if (log.ends_with(kEnding)) return log.substr(0, log.size() - kEnding.size());
  const std::string stem = dockerfile_stem(build.image["dockerfile"].text());
  return file_label(build.card) + "_" + (stem.empty() ? as_image_name(image_of(build)) : stem);
}

}  // namespace paceline::madengine
