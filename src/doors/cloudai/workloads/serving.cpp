// This is the logic of vllm and sglang: it lays out their servers on the nodes, and writes the script that
// starts them, perhaps a router, and then a client. The command lines are in data/cloudai/.
#include <fmt/core.h>

#include <algorithm>

#include "base/errors.h"
#include "base/text.h"
#include "doors/cloudai/results/folders.h"
#include "doors/cloudai/shell.h"
#include "doors/cloudai/slurm/script.h"
#include "doors/cloudai/workloads/templates.h"
#include "job/fields.h"
#include "logs/scan/pattern.h"

namespace paceline::cloudai {
namespace {

/// A Role is one server, on one node or several.
struct Role {
  /// "serve", "prefill" or "decode"
  std::string name;
  /// The role's table of the test, and those of its keys that are the server's own flags.
  Value settings;
  Value flags = Value::map();
  int first_node = 0;
  int nodes = 1;
  /// The GPUs that it uses on each node.
  std::vector<std::string> gpus;
  std::int64_t port = 0;

  /// The script exports the name of the role's first node in this variable.
  std::string variable() const { return uppercase(name) + "_NODE"; }
  std::string host() const { return "${" + variable() + "}"; }
};

Role role_named(const TestRun& run, const std::string& name, int port_offset) {
  Role role{.name = name, .settings = run.argument(name == "prefill" ? "prefill" : "decode")};
  role.port = run.argument("port").integer() + port_offset;
  for (const auto& [key, value] : role.settings.entries()) {
    if (key != "gpu_ids" && key != "num_nodes" && !value.is_map()) role.flags.set(key, value);
  }
  const Value& ids = role.settings["gpu_ids"];
  role.gpus = comma_items(
      ids.is_list() ? texts_of(ids)
                    : std::vector{(ids.is_null() ? run.variables()["CUDA_VISIBLE_DEVICES"] : ids).text()});
  if (role.gpus.empty()) {
    for (int gpu = 0; gpu < run.system->gpus_per_node.value_or(1); ++gpu)
      role.gpus.push_back(std::to_string(gpu));
  }
  role.nodes = static_cast<int>(
      std::clamp<std::int64_t>(parse_integer(role.settings["num_nodes"].text()).value_or(0), 0, kMaxRanks));
  return role;
}

/// Gives the one server, or with [prefill] that role and then decode.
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

std::string layout_problem(const TestRun& run) {
  const std::vector<Role> roles = roles_of(run);
  if (roles.back().first_node + roles.back().nodes > run.nodes || roles.front().nodes > run.nodes)
    return "the roles' num_nodes add up to more than the case's " + count_of(run.nodes, "node");
  return roles.front().gpus.empty() ? "prefill and decode need at least two GPUs on their one node" : "";
}

std::string serving_objection(const TestRun& run) {
  if (std::string problem = layout_problem(run); !problem.empty()) return problem;
  for (const Role& role : roles_of(run)) {
    double needed = 1;
    for (const std::string& key : texts_of(run.workload().data["parallel_sizes"]))
      needed *= parse_number(role.flags[key].text()).value_or(1);
    const std::int64_t has = std::ssize(role.gpus) * role.nodes;
    if (needed > static_cast<double>(has))
      return fmt::format("{} needs tp * pp * dp = {} GPUs, and has {}", role.name, needed, has);
  }
  return "";
}

void check_serving(const Field& file, Value& definition) {
  const Workload& workload = *find_workload(file.at("test_template_name"));
  const Value& defaults = std::ranges::find(workload.own_keys, "bench_cmd_args", &Key::name)->fallback;
  definition.set("bench_cmd_args", merged(defaults, definition["bench_cmd_args"]));
  const auto custom = file.find("custom_bash");
  if (!custom) return;
  for (const Field& entry : custom->value().is_map() ? custom->entries() : std::vector{*custom}) {
    entry.string();
    if (custom->value().is_map())
      parse_at(entry, entry.key(), [](const std::string& regex) { logs::Pattern(regex).check(); });
  }
}

std::vector<Installable> serving_needs(const TestRun& run) {
  const std::string model = run.argument("model").text();
  const fs::path& home = run.system->hf_home;
  std::vector<Installable> items = {{.name = "the folder for models",
                                     .path = home,
                                     .commands = {{"mkdir", "-p", home}},
                                     .is_shared_cache = true}};
  if (model.find_first_of("/.$-") == 0 || std::ranges::count(model, '/') != 1) return items;
  items.push_back({.name = "the model " + model,
                   .path = home / "hub" / ("models--" + replaced(model, "/", "--")),
                   .commands = {{"hf", "download", "--quiet", "--cache-dir", home / "hub", model}},
                   .is_shared_cache = true});
  return items;
}

void count_gpus(const TestRun& run, Value& values) {
  std::int64_t gpus = 0;
  for (const Role& role : roles_of(run)) gpus += std::ssize(role.gpus) * role.nodes;
  values.set("gpus", gpus);
}

/// Gives the lines of custom_bash that go before a command.
std::string custom_lines(const Value& custom, const std::string& command) {
  if (custom.is_string()) return custom.text() + "\n";
  for (const auto& [pattern, text] : custom.entries()) {
    if (logs::Pattern(pattern).is_in(command)) return text.text() + "\n";
  }
  return "";
}

/// The path at which a server says that it is ready.
std::string server_health_path(const TestRun& run, const Role& role) {
  if (std::string own = run.argument("serve_healthcheck").text(); !own.empty()) return own;
  const Value& data = run.workload().data;
  const std::string shared = run.argument("healthcheck").text();
  const bool is_routers = role.name != "serve" || shared == data["router_only_path"].text();
  return is_routers ? data["health_path"].text() : shared;
}

std::string router_health_path(const TestRun& run) {
  return run.argument(run.argument("proxy_healthcheck").is_null() ? "healthcheck" : "proxy_healthcheck")
      .text();
}

std::string await_line(const TestRun& run, const Role& role, std::int64_t port, const std::string& path) {
  return fmt::format("await {} {}\n", expanding_word(fmt::format("http://{}:{}{}", role.host(), port, path)),
                     run.argument("serve_wait_seconds").text());
}

std::string evaluation_command(const TestRun& run, const std::string& host) {
  const Value& settings = run.test["semantic_eval_cmd_args"];
  std::string text = settings["entrypoint"].text() + " " + settings["cli"].text();
  const bool has_scheme = text.find("://{host}") != std::string::npos;
  text = replaced(text, "{host}",
                  expanding_word(has_scheme ? host : run.workload().data["evaluation_scheme"].text() + host));
  text = replaced(text, "{port}", run.argument("port").text());
  text = replaced(text, "{model}", argument_word(run.argument("model").text()));
  return replaced(text, "{output_path}", shell_quote(run.out.string()));
}

std::string serving_script(const TestRun& run, const Program& program, Value& values) {
  if (const std::string problem = layout_problem(run); !problem.empty())
    throw InputError(run.of->place + ": " + problem);
  const Value& data = run.workload().data;
  const auto step = [&](const std::string& log, const Role& role, int nodes, const std::string& command) {
    const std::string file = slurm_file_pattern(run.out / (run.workload().name + "-" + log + ".log"));
    const std::string shape = fmt::format(
        R"sh(--overlap --nodelist="$(IFS=,; echo "${{hosts[*]:{0}:{1}}}")" -N{1} --ntasks={1} --ntasks-per-node=1 {2})sh",
        role.first_node, nodes, shell_quote("--output=" + file));
    return srun_line(run, program, shape) + " " +
           in_task_shell(run, custom_lines(run.test["custom_bash"], command) + command);
  };
  const std::string in_background = " &\nservers+=($!)\n";
  const std::vector<Role> roles = roles_of(run);
  const Role& front = roles.front();
  std::string text =
      data["preamble"].text() +
      fmt::format("mapfile -t hosts < <(scontrol show hostname {})\n",
                  run.hosts.empty() ? "\"$SLURM_JOB_NODELIST\"" : shell_quote(join(run.hosts, ",")));
  for (const Role& role : roles) {
    values.set("role", Value::map({{"name", role.name},
                                   {"settings", role.settings},
                                   {"flags", role.flags},
                                   {"nodes", role.nodes},
                                   {"host", role.host()},
                                   {"port", role.port},
                                   {"url", fmt::format("http://{}:{}", role.host(), role.port)}}));
    values.set("roles", Value(values["roles"]).set(role.name, values["role"]));
    for (const auto& [part, words] : data["server"].entries())
      values.set(part,
                 part == "serve" ? profiled(run, shell_text(words, values)) : shell_text(words, values));
    const std::string gpus = "export CUDA_VISIBLE_DEVICES=" + expanding_word(join(role.gpus, ",")) + "; ";
    text += fmt::format("export {}=${{hosts[{}]}}\n{}{}", role.variable(), role.first_node,
                        step(role.name, role, role.nodes, gpus + values["line"].text()), in_background);
  }
  for (const Role& role : roles) text += await_line(run, role, role.port, server_health_path(run, role));
  const std::int64_t port = run.argument("port").integer();
  if (roles.size() > 1)
    text += step("router", front, 1, shell_text(data["router"], values)) + in_background +
            await_line(run, front, port, router_health_path(run));
  const std::string host =
      run.argument("bench_host").is_null() ? front.host() : run.argument("bench_host").text();
  values.set("url", fmt::format("http://{}:{}", host, port));
  text += step("bench", front, 1, shell_text(data["client"], values)) + " || exit\ncat " +
          shell_quote(values["run"]["log"].text()) + "\n";
  if (!run.test["semantic_eval_cmd_args"].is_null())
    text += step("semantic-eval", front, 1, evaluation_command(run, host)) + "\n";
  return text;
}

}  // namespace

const Logic kServingLogic{.check = check_serving,
                          .objection = serving_objection,
                          .needs = serving_needs,
                          .add_values = count_gpus,
                          .command = serving_script};

}  // namespace paceline::cloudai
