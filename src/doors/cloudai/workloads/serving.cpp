#include "doors/cloudai/workloads/serving.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/documents/toml.h"
#include "base/errors.h"
#include "base/text.h"
#include "doors/cloudai/results/folders.h"
#include "doors/cloudai/slurm/script.h"
#include "doors/cloudai/workloads/output.h"
#include "logs/scan/numbers.h"
#include "logs/scan/pattern.h"

namespace paceline::cloudai {
namespace {

using enum Key::Type;

constexpr const char* kPreamble = R"sh(trap 'kill "${servers[@]}" 2>/dev/null; wait' EXIT
servers=()
await() {
  local deadline=$((SECONDS + $2)) server
  until curl --silent --fail --noproxy '*' --max-time 5 --output /dev/null "$1"; do
    for server in "${servers[@]}"; do
      kill -0 "$server" 2>/dev/null || { echo "A server ended before $1 answered; see its log" >&2; exit 1; }
    done
    ((SECONDS < deadline)) || { echo "$1 did not answer in $2 s" >&2; exit 1; }
    sleep 1
  done
}
)sh";

std::vector<std::string> comma_list(const std::string& text) {
  std::vector<std::string> items;
  for (const std::string_view item : split(text, ',')) {
    if (!trim(item).empty()) items.emplace_back(trim(item));
  }
  return items;
}

Role role_named(const TestRun& run, const std::string& name, int port_offset) {
  Role role{.name = name, .settings = run.argument(name == "prefill" ? "prefill" : "decode")};
  role.port = run.argument("port").integer() + port_offset;
  for (const auto& [key, value] : role.settings.entries()) {
    if (key != "gpu_ids" && key != "num_nodes" && !value.is_map()) role.flags.set(key, value);
  }
  const Value& ids = role.settings["gpu_ids"];
  role.gpus =
      comma_list(ids.is_list() ? join(texts_of(ids), ",")
                               : (ids.is_null() ? run.variables()["CUDA_VISIBLE_DEVICES"] : ids).text());
  if (role.gpus.empty()) {
    for (int gpu = 0; gpu < run.system->gpus_per_node.value_or(1); ++gpu)
      role.gpus.push_back(std::to_string(gpu));
  }
  role.nodes = static_cast<int>(
      std::clamp<std::int64_t>(parse_integer(role.settings["num_nodes"].text()).value_or(0), 0, kMaxRanks));
  return role;
}

std::string layout_problem(const TestRun& run) {
  const std::vector<Role> roles = roles_of(run);
  if (roles.back().first_node + roles.back().nodes > run.nodes || roles.front().nodes > run.nodes)
    return "the roles' num_nodes add up to more than the case's " + count_of(run.nodes, "node");
  return roles.front().gpus.empty() ? "prefill and decode need at least two GPUs on their one node" : "";
}

std::string objection(const TestRun& run) {
  if (std::string problem = layout_problem(run); !problem.empty() || run.workload().name != "vllm")
    return problem;
  for (const Role& role : roles_of(run)) {
    double needed = 1;
    for (const char* key : {"tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size"})
      needed *= parse_number(role.flags[key].text()).value_or(1);
    const std::int64_t has = std::ssize(role.gpus) * role.nodes;
    if (needed > static_cast<double>(has))
      return fmt::format("{} needs tp * pp * dp = {} GPUs, and has {}", role.name, needed, has);
  }
  return "";
}

void check(const Field& file, Value& definition) {
  const Workload& workload = *find_workload(file.at("test_template_name"));
  const Value& defaults = std::ranges::find(workload.own_keys, "bench_cmd_args", &Key::name)->fallback;
  definition.set("bench_cmd_args", merged(defaults, definition["bench_cmd_args"]));
  if (const auto table = file.find("semantic_eval_cmd_args"))
    read_table(*table, {required("entrypoint"), {"cli"}});
  const auto custom = file.find("custom_bash");
  if (!custom) return;
  for (const Field& entry : custom->value().is_map() ? custom->entries() : std::vector{*custom}) {
    entry.string();
    try {
      if (custom->value().is_map()) logs::Pattern(entry.key()).check();
    } catch (const InputError& error) {
      entry.fail(error.what());
    }
  }
}

std::vector<Installable> needs(const TestRun& run) {
  const std::string model = run.argument("model").text();
  const fs::path& home = run.system->hf_home;
  std::vector<Installable> items = {{.name = "the folder for models",
                                     .path = home,
                                     .commands = {{"mkdir", "-p", home}},
                                     .is_shared_cache = true}};
  if (model.find_first_of("/.$-") == 0 || std::ranges::count(model, '/') != 1) return items;
  const std::size_t slash = model.find('/');
  items.push_back(
      {.name = "the model " + model,
       .path = home / "hub" / ("models--" + model.substr(0, slash) + "--" + model.substr(slash + 1)),
       .commands = {{"hf", "download", "--quiet", "--cache-dir", home / "hub", model}},
       .is_shared_cache = true});
  return items;
}

class Steps {
 public:
  Steps(const TestRun& run, const Program& program) : run_(run), program_(program) {}

  /// On `role`'s nodes, or its first alone.
  std::string line(const std::string& log, const Role& role, int nodes, const std::string& command) const {
    const std::string file = slurm_file_pattern(run_.out / (run_.workload().name + "-" + log + ".log"));
    const std::string shape = fmt::format(
        R"sh(--overlap --nodelist="$(IFS=,; echo "${{hosts[*]:{0}:{1}}}")" -N{1} --ntasks={1} --ntasks-per-node=1 {2})sh",
        role.first_node, nodes, shell_quote("--output=" + file));
    return srun_line(run_, program_, shape) + " " + in_task_shell(run_, custom_lines(command) + command);
  }

  std::string await(const Role& role, std::int64_t port, const char* own_key) const {
    const Value& path = run_.argument(run_.argument(own_key).is_null() ? "healthcheck" : own_key);
    return fmt::format("await {} {}\n",
                       expanding_word(fmt::format("http://{}:{}{}", role.host(), port, path.text())),
                       run_.argument("serve_wait_seconds").text());
  }

 private:
  std::string custom_lines(const std::string& command) const {
    const Value& custom = run_.test["custom_bash"];
    if (custom.is_string()) return custom.text() + "\n";
    for (const auto& [pattern, text] : custom.entries()) {
      if (logs::Pattern(pattern).is_in(command)) return text.text() + "\n";
    }
    return "";
  }

  const TestRun& run_;
  const Program& program_;
};

std::string evaluation_command(const TestRun& run, const std::string& host) {
  const Value& settings = run.test["semantic_eval_cmd_args"];
  std::string text = settings["entrypoint"].text() + " " + settings["cli"].text();
  // vLLM's script wants a scheme before the host, and SGLang's adds one.
  const bool needs_scheme = run.workload().name == "vllm" && text.find("://{host}") == std::string::npos;
  const std::string address = (needs_scheme ? "http://" : "") + host;
  for (const auto& [name, value] : {std::pair<std::string, std::string>{"{host}", expanding_word(address)},
                                    {"{port}", run.argument("port").text()},
                                    {"{model}", argument_word(run.argument("model").text())},
                                    {"{output_path}", shell_quote(run.out.string())}}) {
    for (auto at = text.find(name); at != std::string::npos; at = text.find(name, at + value.size()))
      text.replace(at, name.size(), value);
  }
  return text;
}

std::optional<double> read_accuracy(const TestRun& run) {
  std::optional<double> accuracy;
  const auto look = [&](std::string_view line) {
    for (const char* key : {"Score", "Accuracy", "accuracy"}) {
      if (const auto number = logs::number_after(line, key)) accuracy = number;
    }
  };
  for_each_line(run.out / (run.workload().name + "-semantic-eval.log"), look);
  for_each_line(run.out / (run.workload().name + "-gsm8k.json"), look);
  return accuracy;
}

}  // namespace

std::string Role::host() const {
  std::string variable = name;
  std::ranges::transform(variable, variable.begin(), [](unsigned char c) { return std::toupper(c); });
  return "${" + variable + "_NODE}";
}

std::vector<Role> roles_of(const TestRun& run) {
  if (run.argument("prefill").is_null()) {
    Role role = role_named(run, "serve", 0);
    if (role.nodes == 0) role.nodes = run.nodes;
    return {role};
  }
  Role prefill = role_named(run, "prefill", 100);
  Role decode = role_named(run, "decode", 200);
  if (prefill.nodes == 0)
    prefill.nodes = std::max(decode.nodes == 0 ? run.nodes / 2 : run.nodes - decode.nodes, 1);
  if (decode.nodes == 0) decode.nodes = std::max(run.nodes - prefill.nodes, 1);
  if (run.nodes > 1) {
    decode.first_node = prefill.nodes;
    return {prefill, decode};
  }
  if (prefill.settings["gpu_ids"].is_null()) prefill.gpus.resize(prefill.gpus.size() / 2);
  if (decode.settings["gpu_ids"].is_null())
    decode.gpus.erase(decode.gpus.begin(), decode.gpus.begin() + std::ssize(decode.gpus) / 2);
  return {prefill, decode};
}

Workload serving_workload(const std::string& name, const char* model, const char* healthcheck,
                          const std::vector<Key>& more_arguments, const Value& bench_defaults) {
  Workload workload{.name = name,
                    .arguments = {required("docker_image_url"),
                                  {"model", kString, model},
                                  {"port", kInteger, 8300},
                                  {"host", kString, "0.0.0.0"},
                                  {"bench_host"},
                                  {"healthcheck", kString, healthcheck},
                                  {"serve_healthcheck"},
                                  {"serve_wait_seconds", kInteger, 300},
                                  {"prefill", kTable},
                                  {"decode", kTable, Value::map()}},
                    .allows_unknown_arguments = false,
                    .own_keys = {{"bench_cmd_args", kTable, bench_defaults},
                                 {"semantic_eval_cmd_args", kTable},
                                 {"custom_bash", kAny}},
                    .check = check,
                    .objection = objection,
                    .needs = needs,
                    .metrics = [](const Value&) -> std::vector<WorkloadMetric> {
                      constexpr Direction kMore = Direction::kHigherIsBetter;
                      return {{"throughput", kMore}, {"tps-per-user", kMore}, {"tps-per-gpu", kMore},
                              {"accuracy", kMore},   {"mean_ttft_ms"},        {"mean_tpot_ms"}};
                    },
                    .log = name + "-bench.log",
                    .comparison = name + "_comparison"};
  workload.arguments.insert(workload.arguments.end(), more_arguments.begin(), more_arguments.end());
  return workload;
}

Program serving_program(const TestRun& run, const Engine& engine) {
  if (const std::string problem = layout_problem(run); !problem.empty())
    throw InputError(run.of->place + ": " + problem);
  Program program{.start = Program::Start::kOwnSteps,
                  .image = run.argument("docker_image_url").text(),
                  .mounts = {run.system->hf_home.string() + ":/root/.cache/huggingface"},
                  .mpi = "none"};
  const Steps steps(run, program);
  const std::vector<Role> roles = roles_of(run);
  const Role& front = roles.front();
  std::string text = kPreamble + fmt::format("mapfile -t hosts < <(scontrol show hostname {})\n",
                                             run.hosts.empty() ? "\"$SLURM_JOB_NODELIST\""
                                                               : shell_quote(join(run.hosts, ",")));
  for (const Role& role : roles) {
    text += fmt::format("export {}=${{hosts[{}]}}\n", role.host().substr(2, role.host().size() - 3),
                        role.first_node);
    const std::string gpus = "export CUDA_VISIBLE_DEVICES=" + expanding_word(join(role.gpus, ",")) + "; ";
    text += steps.line(role.name, role, role.nodes, gpus + engine.server(run, role)) + " &\nservers+=($!)\n";
  }
  for (const Role& role : roles) text += steps.await(role, role.port, "serve_healthcheck");
  const std::int64_t port = run.argument("port").integer();
  if (roles.size() > 1) {
    text += steps.line("router", front, 1, engine.router(run, front, roles.back())) + " &\nservers+=($!)\n" +
            steps.await(front, port, "proxy_healthcheck");
  }
  const std::string host =
      run.argument("bench_host").is_null() ? front.host() : run.argument("bench_host").text();
  text += steps.line("bench", front, 1, engine.client(run, fmt::format("http://{}:{}", host, port))) +
          " || exit\n" + "cat " + shell_quote((run.out / run.workload().log).string()) + "\n";
  if (!run.test["semantic_eval_cmd_args"].is_null())
    text += steps.line("semantic-eval", front, 1, evaluation_command(run, host)) + "\n";
  program.command = std::move(text);
  return program;
}

Reading read_serving(const TestRun& run, const std::string& results) {
  // The clients write NaN and Infinity, which no JSON reader takes.
  const std::string stored = fs::is_regular_file(run.out / results) ? read_file(run.out / results) : "";
  const auto printed = read_log(run.out / run.workload().log).metrics;
  Reading reading{.figures = {{}, {{}}}};
  const auto figure = [&](const std::string& key, const char* name_in_log = "") {
    const auto at = stored.find("\"" + key + "\":");
    auto number = at == std::string::npos ? std::nullopt : logs::number_after(stored.substr(at, 100), key);
    if (!number && printed.contains(name_in_log)) number = printed.at(name_in_log);
    if (number && !std::isfinite(*number)) number.reset();
    reading.figures.headings.push_back(key);
    reading.figures.rows[0].push_back(number ? number_text(*number) : "");
    return number;
  };
  figure("num_prompts");
  if (!(figure("completed", "successful_requests") > 0))
    return {.problem = "the benchmark completed no request"};
  const auto users = figure("max_concurrency");
  for (const std::string delay : {"ttft", "tpot"}) {
    for (const std::string statistic : {"mean", "median", "p99"}) {
      const std::string key = fmt::format("{}_{}_ms", statistic, delay);
      if (const auto number = figure(key, fmt::format("{}_ms_{}", delay, statistic).c_str()))
        reading.metrics[key] = *number;
    }
  }
  if (const auto tokens = figure("output_throughput", "output_tokens_per_s")) {
    double gpus = 0;
    for (const Role& role : roles_of(run)) gpus += static_cast<double>(role.gpus.size()) * role.nodes;
    reading.metrics.insert({{"throughput", *tokens}, {"tps-per-gpu", *tokens / gpus}});
    if (users > 0) reading.metrics["tps-per-user"] = *tokens / *users;
    reading.summary = fmt::format("{:.1f} tokens/s", *tokens);
  }
  if (const auto accuracy = read_accuracy(run)) reading.metrics["accuracy"] = *accuracy;
  return reading;
}

}  // namespace paceline::cloudai
