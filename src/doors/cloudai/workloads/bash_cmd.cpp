#include "doors/cloudai/shell.h"
#include "doors/cloudai/workloads/workloads.h"

namespace paceline::cloudai {

Workload bash_cmd() {
  return {.name = "BashCmd",
          .arguments = {required("cmd"), {"docker_image_url"}},
          .program = [](const TestRun& run) {
            const bool is_pod = run.system->scheduler == System::Scheduler::kKubernetes;
            return Program{.command = CommandLine(script_text(run.argument("cmd").text()))
                                          .extras(run.test["extra_cmd_args"])
                                          .text(),
                           .start = Program::Start::kInBatchShell,
                           .image = is_pod ? run.argument("docker_image_url").text() : "",
                           .needs_gpus = false};
          }};
}

}  // namespace paceline::cloudai
