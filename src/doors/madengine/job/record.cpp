#include "doors/madengine/job/record.h"

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "base/text.h"
#include "doors/madengine/repository/secrets.h"

namespace paceline::madengine {
namespace {

Value known_columns(const Build& build, const Deployment& deployment) {
  const Value& card = build.card;
  const Value& image = build.image;
  const bool on_slurm = deployment.kind == Deployment::Kind::kSlurm;
  const char* usual_launcher = deployment.is_local() ? "docker" : on_slurm ? "torchrun" : "native";
  std::set<std::string> left_out;
  return Value::map({{"model", card["name"].text()},
                     {"training_precision", card["training_precision"].text()},
                     {"pipeline", environment_variable("pipeline")},
                     {"args", card["args"].text()},
                     {"tags", join(listed(card["tags"]), ",")},
                     {"docker_file", image["dockerfile"].text()},
                     {"base_docker", image["base_docker"].text()},
                     {"docker_sha", image["docker_sha"].text()},
                     {"docker_image", first_of({image["docker_image"], build.key}).text()},
                     {"machine_name", deployment.is_local() ? host_name() : ""},
                     {"deployment_type", deployment.is_local() ? "local"
                                         : on_slurm            ? "slurm"
                                                               : "kubernetes"},
                     {"launcher", first_of({deployment.launcher_name, usual_launcher})},
                     {"build_duration", parse_number(image["build_duration"].text())},
                     {"dataname", join(listed(card["data"]), ",")},
                     {"build_number", environment_variable("BUILD_NUMBER").value_or("0")},
                     {"additional_docker_run_options",
                      without_secret_options(card["additional_docker_run_options"].text(), left_out)}});
}

/// Makes a regular expression that matches any of the texts.
std::string any_of_texts(const std::vector<std::string>& texts) {
  std::string regex;
  for (const std::string& text : texts) {
    if (!regex.empty() && !text.empty()) regex += '|';
    for (const char c : text) {
      if (std::string_view(R"(\^$.|?*+()[]{})").find(c) != std::string_view::npos) regex += '\\';
      regex += c;
    }
  }
  return regex;
}

std::vector<Check> error_checks(const Value& card, const Value& context) {
  const Value& usual = built_in("log_errors.yaml");
  const std::string errors = any_of_texts(
      listed(first_of({context["log_error_patterns"], card["log_error_patterns"], usual["errors"]})));
  if (errors.empty() ||
      !is_on(context["log_error_pattern_scan"], is_on(card["log_error_pattern_scan"], true)))
    return {};
  std::vector<std::string> benign = listed(usual["benign"]);
  for (const Value* source : {&card, &context})
    std::ranges::copy(listed((*source)["log_error_benign_patterns"]), std::back_inserter(benign));
  const std::string harmless = any_of_texts(benign) + "|" + usual["profilers"].text();
  // An error's text after a search is only what was sought, but one before the search still counts.
  // `join_node_log` takes the first group for the error.
  const std::string line = "(" + errors + ")|(?P<unless>" + any_of_texts(listed(usual["searches"])) + ")";
  const Sign sign{.line = line, .unless = harmless, .file = "every-step"};
  return {{{sign}, "its log shows an error: {line}"}};
}

/// A `slurm_multi` script chooses the place for its results. These are the usual ones, from its own folder.
void add_usual_places(const Deployment& deployment, const ModelRecord& record, PerformanceRule& rule) {
  const fs::path own = record.script_folder;
  const fs::path shared = fs::path("/shared_inference") / environment_variable("USER").value_or("");
  const auto from_script = [&](const fs::path& path) -> std::string {
    return path.is_absolute() ? path : path.lexically_normal().lexically_relative(own.lexically_normal());
  };
  if (!record.results_file.empty()) rule.files = {from_script(record.results_file), record.results_file};
  if (const fs::path folder = deployment.settings["results_dir"].text(); !folder.empty())
    rule.files.push_back(from_script(folder / "*perf*.csv"));
  const fs::path by_job = "slurm_output/perf_csv/*{job}*.csv";
  for (const fs::path& path : {shared / "{job}/perf.csv", shared / "model_blog_logs/{job}/perf.csv", by_job,
                               own / by_job, own / "perf.csv", fs::path("perf.csv")})
    rule.files.push_back(from_script(path));
  if (record.perf_csv != record.results_file) rule.shared = from_script(record.perf_csv);
}

}  // namespace

ModelRecord record_for(const Request& request, const Deployment& deployment) {
  const bool on_slurm = deployment.kind == Deployment::Kind::kSlurm;
  const Value output_dir =
      first_of({deployment.settings["output_dir"], on_slurm ? "./slurm_results" : "./k8s_manifests"});
  ModelRecord record{
      .columns = known_columns(request.build, deployment),
      .log_stem = log_stem(request.build),
      .results_file = request.build.card["multiple_results"].text(),
      .perf_csv = request.flags.output,
      .output_dir = on_slurm || is_on(request.context["debug"], false) ? output_dir.text() : "",
      .kubeconfig = deployment.settings["kubeconfig"].text(),
      .gpus = deployment.gpus.value_or(0),
      .skips_model = request.flags.skip_model_run && deployment.is_local(),
      .adds_rows = !is_on(request.context["skip_perf_collection"], false),
      .was_just_built = request.flags.builds_first};
  for (const std::string_view start : {"../", "./", "/myworkspace/"}) {
    if (record.results_file.starts_with(start)) record.results_file.erase(0, start.size());
  }
  return record;
}

Value to_value(const ModelRecord& record) {
  return Value::map({{"columns", record.columns},
                     {"log_stem", record.log_stem},
                     {"results_file", record.results_file},
                     {"script_folder", record.script_folder},
                     {"perf_csv", record.perf_csv},
                     {"output_dir", record.output_dir},
                     {"kubeconfig", record.kubeconfig},
                     {"gpus", record.gpus},
                     {"skips_model", record.skips_model},
                     {"adds_rows", record.adds_rows},
                     {"was_just_built", record.was_just_built},
                     {"tools", record.tools},
                     {"samplers", record.samplers},
                     {"library_trace_file", record.library_trace_file}});
}

ModelRecord read_model_record(const Value& stored) {
  const Field root(stored, "the journal's record of the model");
  return {
      root.at("columns").value(),      root.at("log_stem").text(),          root.at("results_file").text(),
      root.at("script_folder").text(), root.at("perf_csv").text(),          root.at("output_dir").text(),
      root.at("kubeconfig").text(),    root.at("gpus").small_integer(),     root.at("skips_model").boolean(),
      root.at("adds_rows").boolean(),  root.at("was_just_built").boolean(), root.at("tools").texts(),
      root.at("samplers").value(),     root.at("library_trace_file").text()};
}

PassRule pass_rule_for(const Request& request, const Deployment& deployment, const ModelRecord& record,
                       const Variables& variables) {
  using enum PerformanceRule::Nodes;
  // madengine does not look for these two in a log.
  PassRule rule{.tolerate = {Cause::kNan, Cause::kWrongResults}};
  if (record.skips_model) return rule;
  rule.forbid = error_checks(request.build.card, request.context);
  const std::string stated = request.context["multi_node_results"].text();
  const Text* collects = find_variable(variables, "MAD_COLLECT_METRICS");
  rule.performance = {
      .nodes = stated == "global"                                  ? kGlobal
               : stated == "per_node" || deployment.has_replicas() ? kPerNode
                                                                   : kAuto,
      .line = record.results_file.empty() || !deployment.is_local(),
      .optional = deployment.is_local() && collects != nullptr && lowercase(collects->text) == "false",
      .skipped = node_folder_name(0) + "/skipped",
      .table = "mad-node-{node}/results.csv",
      .name = record.results_file};
  if (deployment.runs_on_host()) add_usual_places(deployment, record, *rule.performance);
  return rule;
}

ModelRecord recover_record(Experiment& experiment, const Warn& warn) {
  JobSpec& job = experiment.cases.front().job;
  const auto variable = [&](const char* name) {
    const Text* text = find_variable(job.env, name);
    return text != nullptr ? text->text : "";
  };
  const std::string& command = job.command.back().text;
  const RunFlags flags{.skip_model_run = job.command.front() == "sh"};
  Build build{first_of({job.image, variable("DOCKER_IMAGE_NAME")}).text(), Value::map(),
              Value::map({{"name", variable("MAD_MODEL_NAME")}})};
  Manifest manifest;
  try {
    manifest = read_manifest("build_manifest.json", {}, ignore_warning);
  } catch (const InputError& error) {
    warn(error.what());
  }
  const auto own = std::ranges::find_if(manifest.builds, [&](const Build& each) {
    const Value& args =
        manifest.context.find("model_args") != nullptr ? manifest.context["model_args"] : each.card["args"];
    return each.card["name"] == build.card["name"] && image_of(each) == build.key &&
           command.ends_with(" " + args.text());
  });
  warn(
      "release 0.1.0 did not store this run's flags and context, so its rows go to perf.csv and its tools' "
      "tables are not made");
  if (own == manifest.builds.end()) {
    manifest.context = Value::map();
    warn(
        "build_manifest.json does not describe this run, so the columns that come from the card are empty, "
        "and the usual error patterns apply");
  } else {
    build = *own;
  }
  build.card.set("multiple_results", variable("MAD_OUTPUT_CSV"));
  const Value& context = manifest.context;
  const std::string type = variable("MAD_DEPLOYMENT_TYPE");
  using enum Deployment::Kind;
  const Deployment deployment{
      .kind = type == "slurm"        ? kSlurm
              : type == "kubernetes" ? kKubernetes
                                     : kLocal,
      .settings = type == "slurm" ? merged(build.card["slurm"], context["slurm"]) : context["k8s"],
      .gpus = whole_number(variable("MAD_RUNTIME_NGPUS")),
      .launcher_name = first_of({variable("MAD_LAUNCHER_TYPE"), launcher_of(build.card, context)}).text()};
  const Request request{build, context, {}, flags, {}};
  ModelRecord record = record_for(request, deployment);
  record.columns.set("build_number", variable("JENKINS_BUILD_NUMBER"));
  if (!context["model_args"].is_null()) record.columns.set("args", context["model_args"].text());
  const auto stage = std::ranges::find(job.before, "stage", &Step::name);
  record.script_folder = stage == job.before.end() ? job.directory : stage->command.back().text;
  job.pass = pass_rule_for(request, deployment, record, job.env);
  return record;
}

std::string node_folder_name(int node) { return "mad-node-" + std::to_string(node); }

}  // namespace paceline::madengine
