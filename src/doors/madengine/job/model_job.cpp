#include "doors/madengine/job/model_job.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/errors.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/madengine/repository/cards.h"
#include "doors/madengine/repository/secrets.h"

namespace paceline::madengine {
namespace {

using Kind = Deployment::Kind;

constexpr const char* kNodeScript =
#include "data/node.sh.inc"
    ;
constexpr const char* kUsualFolder = "run_directory";

std::optional<double> time_limit(const Request& request) {
  constexpr int kUsualSeconds = 7200;
  const int seconds =
      request.flags.timeout.value_or(whole_number(request.build.card["timeout"]).value_or(kUsualSeconds));
  return seconds > 0 ? std::optional<double>(seconds) : std::nullopt;
}

fs::path in_repository(const std::string& name, const char* what) {
  fs::path path = fs::path(name).lexically_normal();
  if (path.is_absolute()) path = path.lexically_relative(fs::current_path());
  if (name.empty()) throw ModelError(std::string("its ") + what + " has no path");
  if (*path.begin() == "..")
    throw ModelError(std::string("its ") + what + " " + name + " lies outside the repository");
  return path;
}

std::string model_folder(const Value& card) {
  std::string url = card["url"].text();
  while (url.ends_with('/')) url.pop_back();
  const std::string name = url.substr(url.find_last_of("/:") + 1);
  return name.empty() || name.starts_with('.') || name == "scripts" ? kUsualFolder : name;
}

/// Working in the repository removes the model's folder and an earlier result, so neither may be precious.
/// Empty when nothing speaks against it.
std::string why_in_a_copy(const Request& request, const ModelJob& model, const std::string& folder) {
  const fs::path results = (fs::current_path() / model.record.results_file).lexically_normal();
  const bool is_history = results == fs::absolute(request.flags.output).lexically_normal() ||
                          is_among(model.record.results_file, "perf.csv perf_super.csv");
  const bool is_users =
      folder != kUsualFolder && fs::exists(folder) && !fs::exists(fs::path(folder) / ".paceline");
  if (!request.site.is_alone) return "another run is using the repository";
  if (is_history) return "its multiple_results has the name of the results of all runs";
  return is_users ? "the repository has a folder " + printable(folder) + " of its own" : "";
}

/// A JobMaker translates one model's card and context into steps, variables and a container.
class JobMaker {
 public:
  explicit JobMaker(const Request& request)
      : request_(request), card_(request.build.card), context_(request.context) {}

  ModelJob make() {
    const std::string name = card_["name"].text();
    model_.deployment = read_deployment(request_);
    model_.record = record_for(request_, model_.deployment);
    model_.experiment = {.name = file_label(card_),
                         .file = "models.json",
                         .cases = {{.name = file_label(card_), .place = "the model " + printable(name)}},
                         .target = model_.deployment.target};
    args_ = (context_.find("model_args") != nullptr ? context_["model_args"] : card_["args"]).text();
    model_.record.columns.set("args", args_);
    find_script();
    JobSpec& job = model_.job();
    job.nodes = model_.deployment.nodes;
    job.launcher = model_.deployment.launcher;
    const auto processes = model_.deployment.processes;
    job.ranks = processes ? Ranks{Ranks::Rule::kPerNode, *processes} : Ranks{Ranks::Rule::kPerGpu};
    job.timeout = time_limit(request_);
    job.env = {{"PACELINE_MAD_NODE", {Text::Kind::kExpand, "${NODE_RANK}"}}};
    add_usual_variables(request_, model_);
    if (model_.deployment.runs_on_host()) {
      run_on_host();
    } else {
      run_in_container();
    }
    move_rank_variables();
    job.pass = pass_rule_for(request_, model_.deployment, model_.record, job.env);
    warn_of_short_secrets(model_.experiment.secrets, request_.warn);
    return std::move(model_);
  }

 private:
  void find_script() {
    script_ = in_repository(card_["scripts"].text(), "script");
    if (fs::is_directory(script_)) script_ /= "run.sh";
    if (!fs::is_regular_file(script_)) throw ModelError("there is no script " + script_.string());
    model_.record.script_folder = script_.has_parent_path() ? script_.parent_path() : ".";
    shipped_ = {model_.record.script_folder, "scripts/common", "data.json"};
  }

  void run_on_host() {
    JobSpec& job = model_.job();
    if (!context_["tools"].items().empty() || !context_["pre_scripts"].items().empty() ||
        !context_["post_scripts"].items().empty()) {
      throw InputError(
          "tools, pre_scripts and post_scripts are not supported with slurm_multi, whose script "
          "starts its own containers");
    }
    add_docker_variables(request_, model_);
    const Value& split = model_.deployment.distributed["sglang_disagg"];
    for (const auto& [name, key] : {std::pair{"xP", "prefill_nodes"}, {"yD", "decode_nodes"}}) {
      if (find_variable(job.env, name) == nullptr && !split[key].is_null())
        model_.set_variable(name, split[key].text());
    }
    const std::string image = image_of(request_.build);
    model_.set_variable("DOCKER_IMAGE_NAME", image);
    // The script's own steps share the nodes with Paceline's agents.
    model_.set_variable("SLURM_OVERLAP", "1");
    if (!request_.build.image["registry_image"].text().empty() || image.find('/') != std::string::npos)
      job.before = {{.name = "pull", .command = {"docker", "pull", image}, .optional = true}};
    job.directory = model_.record.script_folder;
    job.command = {"bash", "-c", "exec 2>&1; bash " + shell_quote(script_.filename().string()) + " " + args_};
  }

  void run_in_container() {
    JobSpec& job = model_.job();
    const std::string folder = model_folder(card_);
    if (model_.deployment.nodes == 1 && model_.deployment.kind != Kind::kKubernetes) {
      const std::string reason = why_in_a_copy(request_, model_, folder);
      model_.is_in_place = reason.empty();
      if (!reason.empty())
        request_.warn(printable(card_["name"].text()) + " works in a copy of the repository, since " +
                      reason + "; its new files come back when it ends");
    }
    const Scripts scripts = add_tools(request_, model_);

    add_set_up();
    add_scripts(scripts.before, "before", "pre", job.before);
    if (is_on(first_of({context_["gen_sys_env_details"], context_["generate_sys_env_details"]}), true))
      add_step("environment", {"before", "environment", first_of({context_["rocenv_mode"], "lite"}).text()});
    add_step("stage", {"before", "stage", model_.record.script_folder});
    add_data(request_, model_, shipped_);
    if (!model_.record.samplers.items().empty()) add_step("gpu_memory", {"note_gpu_memory"});
    add_model();
    add_scripts(scripts.after, "after", "post", job.after);
    job.after.push_back({.name = "finish", .command = node_command({"finish"})});

    add_docker_variables(request_, model_);
    add_run_options(request_, model_);
    describe_container(request_, model_);
    if (model_.deployment.kind == Kind::kKubernetes) ship_files(shipped_, model_, request_.warn);
    job.files["mad-node.sh"] = kNodeScript;
    job.files["mad-settings.sh"] = settings(folder);
  }

  void add_step(const char* name, const std::vector<std::string>& words) {
    model_.job().before.push_back({.name = name, .command = node_command(words)});
  }

  void add_set_up() {
    const std::string url = card_["url"].text();
    if (url.empty()) return add_step("set_up", {"before", "set_up"});
    add_step("set_up", {"before", "set_up", url});
    Variables& variables = model_.job().before.back().env;
    const Value& credential = request_.credentials[card_["cred"].text()];
    const std::string user = credential["username"].text();
    if (const std::string key = credential["ssh_key_file"].text(); !key.empty()) {
      // It may be a file of the image.
      const bool is_here = fs::is_regular_file(key) && model_.deployment.kind != Kind::kKubernetes;
      const std::string inside = is_here ? "/.paceline-ssh-key" : key;
      if (is_here) model_.job().container.mounts.push_back({fs::absolute(key), inside, true});
      variables = {
          {"GIT_SSH_COMMAND", shell_command({"ssh", "-l", user, "-i", inside, "-o", "IdentitiesOnly=yes",
                                             "-o", "StrictHostKeyChecking=accept-new"})}};
    } else if (!credential["password"].is_null()) {
      variables = {{"PACELINE_GIT_USER", user},
                   model_.secret("PACELINE_GIT_PASSWORD", credential["password"].text())};
    }
  }

  void add_scripts(const Value::List& scripts, const char* when, const std::string& prefix,
                   std::vector<Step>& steps) {
    for (int number = 1; const Value& script : scripts) {
      const std::string args = script["args"].text();
      std::vector<std::string> words = {when, "script", "", args};
      if (const std::string name = script["path"].text(); !name.empty()) {
        const fs::path path = in_repository(name, "pre- or post-script");
        // That is madengine's environment report, which is made anyway.
        if (!fs::exists(path) && path.filename() == "run_rocenv_tool.sh") continue;
        if (!fs::is_regular_file(path))
          throw ModelError(fmt::format("there is no {}-script {}", prefix, name));
        shipped_.insert(path);
        words = {when, "script", path, script_line(path.filename(), args)};
      }
      steps.push_back({.name = prefix + std::to_string(number++), .command = node_command(words)});
    }
  }

  void add_model() {
    JobSpec& job = model_.job();
    const std::string name = script_.filename();
    const bool is_launched =
        model_.deployment.kind == Kind::kKubernetes &&
        is_among(model_.deployment.launcher_name, "torchrun torchtitan megatron megatron-lm deepspeed");
    const std::string line =
        script_.extension() != ".py"
            ? script_line(name, args_)
            : (is_launched ? "$MAD_MULTI_NODE_RUNNER " : "python3 ") + shell_quote(name) + " " + args_;
    if (model_.record.skips_model) {
      job.tools.clear();
      job.command = node_command({"model", "true"});
      return;
    }
    const std::string prefix = context_["encapsulate_script"].text();
    job.command = {"bash", "-c", prefix.empty() ? line : prefix + " " + line};
    // Outermost, because the other tools' commands count on the model's folder.
    job.tools.insert(job.tools.begin(), {.name = "model_folder", .command = node_command({"model"})});
  }

  std::string settings(const std::string& folder) const {
    const Deployment& deployment = model_.deployment;
    const bool in_pod = deployment.kind == Kind::kKubernetes;
    const auto is_rocprof = [](const std::string& tool) { return tool.starts_with("rocprof"); };
    const Value values =
        Value::map({{"mode", in_pod               ? "shipped"
                             : model_.is_in_place ? "in-place"
                                                  : "copy"},
                    {"repository", in_pod || model_.is_in_place ? kWorkspace : kRepositoryInside},
                    {"folder", folder},
                    {"results", model_.record.results_file},
                    {"label", file_label(card_)},
                    {"vendor", first_of({context_["gpu_vendor"], "AMD"})},
                    {"skip_architectures",
                     request_.flags.disable_skip_gpu_arch ? "" : join(listed(card_["skip_gpu_arch"]), ",")},
                    {"keep_folder", request_.flags.keep_model_dir && deployment.is_local()},
                    {"on_cluster", !deployment.is_local()},
                    {"uses_ray", deployment.has_replicas() || deployment.launcher_name == "sglang-disagg"},
                    {"gathers_profiles", std::ranges::any_of(model_.record.tools, is_rocprof)}});
    std::string text;
    for (const auto& [name, value] : values.entries())
      text.append(name).append("=").append(shell_quote(value.text())) += '\n';
    return text;
  }

  /// An experiment may not set these for its ranks, so they are put before the command.
  void move_rank_variables() {
    JobSpec& job = model_.job();
    Variables ranks;
    if (!model_.deployment.is_local())
      ranks = {{"RANK", {Text::Kind::kExpand, "${NODE_RANK}"}},
               {"WORLD_SIZE", {Text::Kind::kExpand, "${NNODES}"}}};
    std::erase_if(job.env, [&](const Variable& each) {
      if (!is_among(each.name, "RANK LOCAL_RANK WORLD_SIZE")) return false;
      paceline::set_variable(ranks, each.name, each.value);
      return true;
    });
    if (model_.deployment.runs_on_host() || job.tools.empty()) return;
    job.tools.front().env = ranks;
    for (std::vector<Step>* steps : {&job.before, &job.after}) {
      for (Step& step : *steps) step.env.insert(step.env.end(), ranks.begin(), ranks.end());
    }
  }

  const Request& request_;
  const Value& card_;
  const Value& context_;
  ModelJob model_;
  fs::path script_;
  std::string args_;
  std::set<fs::path> shipped_;
};

}  // namespace

Variable ModelJob::secret(const std::string& name, const std::string& value) {
  std::string key = name;
  while (experiment.secrets.emplace(key, value).first->second != value) key += "_";
  return {name, {Text::Kind::kSecret, key}};
}

void ModelJob::set_variable(const std::string& name, const std::string& value) {
  Text text = value;
  if (has_url_password(value)) {
    text = secret(name, value).value;
  } else if (is_secret(name) && !value.empty()) {
    // The engine goes by the name alone, and would hide a count that is given as a literal.
    text = is_secret(name, value) ? secret(name, value).value : Text(Text::Kind::kExpand, value);
  }
  paceline::set_variable(job().env, name, std::move(text));
}

std::vector<Text> node_command(const std::vector<std::string>& words) {
  std::vector<Text> command = {"sh", {Text::Kind::kExpand, "${PACELINE_TRIAL_DIR}/mad-node.sh"}};
  command.insert(command.end(), words.begin(), words.end());
  return command;
}

std::string script_line(const std::string& name, const std::string& args) {
  return "\"$PACELINE_SHELL\" " + shell_quote(name) + " " + args;
}

ModelJob make_model_job(const Request& request) { return JobMaker(request).make(); }

}  // namespace paceline::madengine
