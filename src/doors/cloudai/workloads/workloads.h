#pragma once

#include "doors/cloudai/workload.h"

namespace paceline::cloudai {

Workload megatron_run();
Workload megatron_bridge();
Workload nccl_test();
Workload ucc_test();
Workload osu_bench();
Workload vllm();
Workload sglang();
Workload slurm_container();
Workload bash_cmd();
Workload fio();
Workload sleep_workload();

}  // namespace paceline::cloudai
