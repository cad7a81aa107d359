#include <fmt/core.h>

#include "doors/cloudai/slurm/script.h"
#include "doors/cloudai/workloads/serving.h"
#include "doors/cloudai/workloads/workloads.h"

namespace paceline::cloudai {
namespace {

void add_flags(const Value& flags, CommandLine& line) {
  for (const auto& [key, value] : flags.entries()) {
    const bool is_off = value.kind() == Value::Kind::kBoolean && !value.boolean();
    if (value.kind() == Value::Kind::kBoolean || value == Value("")) {
      line.value(dashed_flag(is_off ? "no_" + key : key));
    } else {
      line.option(dashed_flag(key), value);
    }
  }
}

std::string ray_start(const std::string& words, const Value& settings) {
  CommandLine line("ray start " + words);
  for (const auto& [key, value] : settings.entries()) line.option_or_switch(dashed_flag(key), value);
  return line.text();
}

/// On several nodes the first runs the server, once the others have joined its Ray cluster.
std::string with_ray(const Role& role, const std::string& serve) {
  const std::string port = fmt::format("$(({} + SLURM_JOB_ID % 1000))", role.name == "decode" ? 7379 : 6379);
  return fmt::format(R"sh(export RAY_ADDRESS={0}:{1}
if ((SLURM_PROCID > 0)); then
  until {2}; do sleep 1; done
else
  {3} || exit
  until python3 -c "import ray; ray.init(); exit(sum(n[\"Alive\"] for n in ray.nodes()) < {4})"; do sleep 1; done
  {5} --distributed-executor-backend ray
fi)sh",
                     role.host(), port,
                     ray_start("--block --address=\"$RAY_ADDRESS\"", role.settings["ray_worker"]),
                     ray_start("--head --port=" + port, role.settings["ray_head"]), role.nodes, serve);
}

std::string server(const TestRun& run, const Role& role) {
  CommandLine line("vllm serve");
  line.value(run.argument("model")).option("--host", run.argument("host")).option("--port", role.port);
  add_flags(role.flags, line);
  std::string setup;
  if (role.name != "serve") {
    const bool is_prefill = role.name == "prefill";
    if (role.flags["kv_transfer_config"].is_null()) {
      line.option("--kv-transfer-config",
                  fmt::format(R"({{"kv_connector":"NixlConnector","kv_role":"kv_{}"}})",
                              is_prefill ? "producer" : "consumer"));
    }
    setup = fmt::format(
        "export VLLM_NIXL_SIDE_CHANNEL_HOST={} VLLM_NIXL_SIDE_CHANNEL_PORT=$(({} + SLURM_JOB_ID % 1000)); ",
        role.host(), is_prefill ? 5557 : 9557);
  }
  const std::string serve = profiled(run, line.extras(run.test["extra_cmd_args"]).text());
  return setup + (role.nodes > 1 ? with_ray(role, serve) : serve);
}

std::string router(const TestRun& run, const Role& prefill, const Role& decode) {
  CommandLine line("python3");
  line.value(run.argument("proxy_script"))
      .option("--host", run.argument("host"))
      .option("--port", run.argument("port"));
  line.option("--prefiller-hosts", prefill.host()).option("--prefiller-ports", prefill.port);
  return line.option("--decoder-hosts", decode.host()).option("--decoder-ports", decode.port).text();
}

std::string client(const TestRun& run, const std::string& url) {
  CommandLine line("vllm bench serve");
  line.option("--model", run.argument("model")).option("--base-url", url);
  add_flags(run.test["bench_cmd_args"], line);
  return line.shell("--result-dir")
      .literal(run.out.string())
      .shell("--result-filename vllm-bench.json --save-result")
      .text();
}

}  // namespace

Workload vllm() {
  Workload workload =
      serving_workload("vllm", "Qwen/Qwen3-0.6B", "/healthcheck",
                       {{.name = "proxy_script",
                         .fallback = "/opt/vllm/tests/v1/kv_connector/nixl_integration/toy_proxy_server.py"},
                        {"proxy_healthcheck"}},
                       Value::map({{"random_input_len", 16},
                                   {"random_output_len", 128},
                                   {"max_concurrency", 16},
                                   {"num_prompts", 30}}));
  workload.program = [](const TestRun& run) { return serving_program(run, {server, router, client}); };
  workload.read = [](const TestRun& run) { return read_serving(run, "vllm-bench.json"); };
  return workload;
}

}  // namespace paceline::cloudai
