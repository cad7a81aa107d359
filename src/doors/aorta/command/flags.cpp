#include "base/documents/yaml.h"
#include "base/lists.h"
#include "base/text.h"
#include "doors/aorta/command/aorta.h"
#include "doors/aorta/recipe.h"
#include "driver/options.h"

namespace paceline::aorta {
namespace {

constexpr const char* kFlags = "the command line";

std::vector<Option> flag_mode_options() {
  return {{"--workload", "NAME", "Without --recipe: the workload"},
          {"--mitigation-axis", "NAME,...", "Without --recipe: the mitigations"},
          {"--environment-axis", "NAME,...", "Without --recipe: the environments; image:REF for a container"},
          {"--trials", "N", "Without --recipe: trials of each cell"},
          {"--steps", "N", "Without --recipe: passed to the workload"},
          {"--baseline-cell", "NAME", "Without --recipe: the baseline"},
          {"--confound-threshold", "RATIO",
           "Without --recipe: the slow-down that may mask a fault (default 1.15)"}};
}

std::vector<Option> probe_options() {
  return {{"--env-passthrough-mode", "inherit|file",
           "With file, the cell's variables are also written to probe.env"},
          {"--stop-after-events", "K", "End a cell after so many failures"},
          {"--max-trials", "N", "With that, the most trials of a cell"},
          {"--disable-detector", "TIER[:ID]", "Turn a detector or a tier of them off", false, true}};
}

void refuse(const Arguments& arguments, const std::vector<Option>& options, const std::string& why) {
  for (const Option& option : options) {
    if (arguments.has(option.names)) throw UsageError(option.names + " " + why);
  }
}

/// 1 when the flag is absent.
Value whole_number(const Arguments& arguments, const char* name) {
  try {
    return arguments.integer(name, 1).value_or(1);
  } catch (const InputError& error) {
    throw UsageError(error.what());
  }
}

Value axis_cell(const std::string& mitigation, const std::string& environment) {
  constexpr std::string_view kImage = "image:";
  Value cell = Value::map();
  cell.set("name", mitigation + "-" + environment).set("environment", environment);
  if (environment.starts_with(kImage)) {
    const std::string image = environment.substr(kImage.size());
    cell.set("name", mitigation + "-" + inline_environment_name(image));
    cell.set("environment", Value::map().set("docker", image));
  }
  return cell.set("mitigations", Value::list().push(mitigation));
}

Value document_from_flags(const Arguments& arguments) {
  for (const char* name : {"--workload", "--mitigation-axis", "--environment-axis", "--trials", "--steps"}) {
    if (!arguments.has(name)) throw UsageError(std::string(name) + " is required without --recipe");
  }
  Value confound = Value::map({{"baseline_cell", arguments.value("--baseline-cell")}});
  if (const auto threshold = arguments.positive_number("--confound-threshold"))
    confound.set("threshold", *threshold);
  Value cells = Value::list();
  for (const std::string& mitigation : comma_items(arguments.values("--mitigation-axis"))) {
    for (const std::string& environment : comma_items(arguments.values("--environment-axis")))
      cells.push(axis_cell(mitigation, environment));
  }
  return Value::map({{"schema_version", 1},
                     {"workload", arguments.value("--workload")},
                     {"trials", whole_number(arguments, "--trials")},
                     {"steps", whole_number(arguments, "--steps")},
                     {"confound", confound},
                     {"cells", cells}});
}

void override_probe_keys(const Arguments& arguments, Value& document) {
  if (const auto mode = arguments.value("--env-passthrough-mode")) {
    if (*mode != "inherit" && *mode != "file") throw UsageError("--env-passthrough-mode is inherit or file");
    document.set("env_passthrough_mode", *mode);
  }
  if (arguments.has("--stop-after-events") || arguments.has("--max-trials")) {
    Value rule = document["stop_after"];
    for (const auto& [flag, key] :
         {std::pair{"--stop-after-events", "events"}, {"--max-trials", "max_trials"}}) {
      if (arguments.has(flag)) rule.set(key, whole_number(arguments, flag));
    }
    if (rule["events"].is_null() || rule["events"].integer() > rule["max_trials"].integer()) {
      throw UsageError("stopping early needs --stop-after-events K and --max-trials N, with N at least K");
    }
    document.set("stop_after", rule);
  }
  for (const std::string& name : arguments.values("--disable-detector")) {
    const char* key = name.find(':') == std::string::npos ? "disable_detector_tiers" : "disable_detectors";
    document.set(key, Value(document[key]).push(name));
  }
}

/// The names that are left keep their options.
void override_collectors(const std::vector<std::string>& names, Value& document) {
  const auto chosen = [&](const Value& own, const Value& inherited) {
    Value collectors = Value::map();
    for (const std::string& name : names)
      collectors.set(name, own.find(name) != nullptr ? own[name] : inherited[name]);
    return collectors;
  };
  const Value shared = document["collect"];
  Value::List cells = document["cells"].items();
  for (Value& cell : cells) {
    if (cell.find("collect") != nullptr) cell.set("collect", chosen(cell["collect"], shared));
  }
  if (!cells.empty()) document.set("cells", std::move(cells));
  document.set("collect", chosen(shared, shared));
}

Value read_recipe_file(const fs::path& path, Invocation& invocation) {
  if (!fs::exists(path)) throw UsageError("--recipe: there is no file " + path.string());
  const std::string bytes = read_file(path, kMaxDocumentBytes);
  invocation.source.set("path", path.string()).set("sha256", sha256_hex(bytes));
  Value document = parse_document(bytes, path, RepeatedKeys::kKeepLast);
  Field(document, path).entries();
  return document;
}

void check_flow(const Arguments& arguments, Flow flow, bool is_probe) {
  const bool wants_probe = flow == Flow::kProbe || !arguments.command.empty();
  if (flow == Flow::kWorkload && is_probe)
    throw UsageError("this recipe has mode: probe; run it with: aorta probe --recipe FILE -- COMMAND");
  if (wants_probe && !is_probe) throw UsageError("probing a command needs a --recipe with mode: probe");
  if (!is_probe) refuse(arguments, probe_options(), "is only for a probe");
  if (is_probe && arguments.command.empty() && !arguments.has("--dry-run"))
    throw UsageError("a probe needs its command after --");
  if (!arguments.command.empty() && arguments.command.front().starts_with('-'))
    throw UsageError("the command after -- cannot start with a dash");
  if (arguments.value("--mode").value_or("matrix") != "matrix") throw UsageError("--mode can only be matrix");
}

}  // namespace

std::vector<Option> matrix_options(Flow flow) {
  std::vector<Option> options = {
      {"--recipe", "FILE", "The recipe, as YAML or JSON"},
      {"--dry-run", "", "Check the recipe and print its cells; write nothing"},
      {"--output-dir,--output", "DIR", "Default: triage_results, or for a probe probe_results"},
      {"--ticket", "NAME", "Groups the output"},
      driver::mitigations_file_option(),
      {"--collect", "NAME,...", "Replaces the recipe's collectors"},
      {"-v,--verbose", "", "Accepted; progress is always shown"}};
  if (flow != Flow::kProbe) {
    extend(options, flag_mode_options());
    extend(options, {{"--mode", "matrix", "The only mode"},
                     {"--strict", "", "Accepted; a cell that could not run always gives exit status 1"}});
  }
  if (flow != Flow::kWorkload) extend(options, probe_options());
  if (flow == Flow::kProbe) {
    extend(options, {{"--list-patterns", "", "Print the built-in output patterns"},
                     {"--version", "", "With that, only their version"}});
  }
  return options;
}

std::vector<Option> single_cell_options() {
  return {{"--workload", "NAME", "The workload", true},
          {"--trials", "N", "Default 1"},
          {"--steps", "N", "Passed to the workload"},
          {"--environment", "NAME", "Default: local"},
          {"--image", "REF", "Run in this container image"},
          {"--buck-target", "TARGET", "Passed to the workload"},
          {"--mitigations", "NAME,...", "Default: none"},
          driver::mitigations_file_option(),
          {"--extra-env", "K=V,...", "More variables", false, true},
          {"--collect", "NAME,...", "Passed to the workload"},
          {"--results-dir", "DIR", "Default: results"},
          {"-v,--verbose", "", "Accepted; progress is always shown"}};
}

Request matrix_request(const Arguments& arguments, Flow flow) {
  Invocation invocation{.sidecars = driver::mitigations_files(arguments), .command = arguments.command};
  const auto file = arguments.value("--recipe");
  if (!file) check_flow(arguments, flow, false);
  Value document = file ? read_recipe_file(*file, invocation) : document_from_flags(arguments);
  const bool is_probe = document["mode"] == "probe";
  if (document["mode"] != "sanitizer") check_flow(arguments, flow, is_probe);
  if (file) refuse(arguments, flag_mode_options(), "cannot be given beside --recipe");
  if (file && !is_probe) refuse(arguments, {{"--ticket"}}, "cannot be given beside this --recipe");
  if (const auto ticket = arguments.value("--ticket")) document.set("ticket", *ticket);
  if (arguments.has("--collect")) override_collectors(comma_items(arguments.values("--collect")), document);
  if (is_probe) override_probe_keys(arguments, document);

  Registry registry = load_registry(invocation.sidecars);
  Recipe recipe = read_recipe(std::move(document), file.value_or(kFlags), registry);
  return {std::move(registry), std::move(recipe), std::move(invocation)};
}

Request single_cell_request(const Arguments& arguments) {
  Value variables = Value::map();
  for (const std::string& pair : comma_items(arguments.values("--extra-env"))) {
    const auto equals = pair.find('=');
    if (equals == std::string::npos)
      throw UsageError("--extra-env takes NAME=VALUE pairs, separated by commas");
    variables.set(pair.substr(0, equals), pair.substr(equals + 1));
  }
  const Value cell =
      Value::map({{"name", "run"},
                  {"mitigations", comma_items({arguments.value("--mitigations").value_or("none")})},
                  {"environment", arguments.value("--environment").value_or("local")},
                  {"extra_env", variables}});
  Request request{.registry = load_registry(driver::mitigations_files(arguments))};
  request.recipe = read_recipe(Value::map({{"schema_version", 1},
                                           {"workload", arguments.value("--workload")},
                                           {"trials", whole_number(arguments, "--trials")},
                                           {"steps", whole_number(arguments, "--steps")},
                                           {"collect", comma_items(arguments.values("--collect"))},
                                           {"cells", Value::List{cell}}}),
                               kFlags, request.registry);
  for (const auto& [flag, field] : {std::pair{"--image", "docker"}, {"--buck-target", "buck_target"}}) {
    if (const auto value = arguments.value(flag))
      request.recipe.cells.front().environment.fields[field] = *value;
  }
  return request;
}

}  // namespace paceline::aorta
