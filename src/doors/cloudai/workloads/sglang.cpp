#include <fmt/core.h>

#include "doors/cloudai/slurm/script.h"
#include "doors/cloudai/workloads/serving.h"
#include "doors/cloudai/workloads/workloads.h"

namespace paceline::cloudai {
namespace {

CommandLine module_line(const TestRun& run, const char* key) {
  return CommandLine("python3 -m").value(run.argument(key));
}

std::string address_of(const Role& role) { return fmt::format("http://{}:{}", role.host(), role.port); }

std::string server(const TestRun& run, const Role& role) {
  CommandLine line = module_line(run, "serve_module");
  line.option("--model-path", run.argument("model"))
      .option("--host", run.argument("host"))
      .option("--port", role.port);
  if (role.name != "serve") {
    line.option("--disaggregation-mode", role.name);
    if (role.flags["disaggregation_transfer_backend"].is_null())
      line.shell("--disaggregation-transfer-backend nixl");
  }
  for (const auto& [key, value] : role.flags.entries()) line.option_or_switch(dashed_flag(key), value);
  if (role.nodes > 1) {
    line.shell(
        fmt::format("--dist-init-addr {}:$(({} + SLURM_JOB_ID % 1000)) --nnodes {} --node-rank $SLURM_PROCID",
                    role.host(), role.name == "decode" ? 21000 : 20000, role.nodes));
  }
  return profiled(run, line.extras(run.test["extra_cmd_args"]).text());
}

std::string router(const TestRun& run, const Role& prefill, const Role& decode) {
  CommandLine line = module_line(run, "router_module");
  line.shell("--pd-disaggregation")
      .option("--prefill", address_of(prefill))
      .option("--decode", address_of(decode));
  return line.option("--host", run.argument("host")).option("--port", run.argument("port")).text();
}

std::string client(const TestRun& run, const std::string& url) {
  Value settings = run.test["bench_cmd_args"];
  CommandLine line = module_line(run, "bench_module");
  line.option("--backend", settings["backend"])
      .option("--base-url", url)
      .option("--model", run.argument("model"));
  const Value details = settings["output_details"];
  for (const char* key : {"backend", "output_details"}) settings.erase(key);
  for (const auto& [key, value] : settings.entries()) line.option_or_switch(dashed_flag(key), value);
  line.shell("--output-file")
      .literal((run.out / "sglang-bench.jsonl").string())
      .option_or_switch("--output-details", details);
  return line.shell(run.argument("prefill").is_null() ? "" : "--pd-separated").text();
}

}  // namespace

Workload sglang() {
  Workload workload = serving_workload("sglang", "Qwen/Qwen3-8B", "/v1/models",
                                       {{.name = "serve_module", .fallback = "sglang.launch_server"},
                                        {.name = "router_module", .fallback = "sglang_router.launch_router"},
                                        {.name = "bench_module", .fallback = "sglang.bench_serving"}},
                                       Value::map({{"backend", "sglang"},
                                                   {"dataset_name", "random"},
                                                   {"num_prompts", 30},
                                                   {"max_concurrency", 16},
                                                   {"random_input", 16},
                                                   {"random_output", 128},
                                                   {"warmup_requests", 2},
                                                   {"random_range_ratio", 1.0},
                                                   {"output_details", true}}));
  workload.program = [](const TestRun& run) { return serving_program(run, {server, router, client}); };
  workload.read = [](const TestRun& run) { return read_serving(run, "sglang-bench.jsonl"); };
  return workload;
}

}  // namespace paceline::cloudai
