#include "doors/cloudai/workloads/workloads.h"

namespace paceline::cloudai {

Workload sleep_workload() {
  return {.name = "Sleep",
          .arguments = {{"docker_image_url", Key::Type::kString, "ubuntu:22.04"},
                        {"seconds", Key::Type::kInteger, 5}},
          .program = [](const TestRun& run) {
            const bool is_pod = run.system->scheduler == System::Scheduler::kKubernetes;
            return Program{.command = "sleep " + run.argument("seconds").text(),
                           .image = is_pod ? run.argument("docker_image_url").text() : "",
                           .needs_gpus = false};
          }};
}

}  // namespace paceline::cloudai
