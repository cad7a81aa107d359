#include "base/text.h"
#include "race/plan.h"

namespace paceline::race {
namespace {

struct Rule {
  bool applies;
  std::string where;
  std::vector<std::string> keys;
};

/// A key is reported under the first rule that covers it.
std::vector<Rule> rules_for(const Plan& plan) {
  const Config& config = plan.config;
  const bool cpu = plan.hardware == Hardware::kCpu;
  const bool transformer = config.compute_type == ComputeType::kTransformer;
  const std::string in_mode = "in mode " + name_of(config.mode);
  const std::vector<std::string> block = {"model_dim", "num_heads", "ffn_size", "seq_len", "batch_size"};
  return {
      {true,
       "here, as the load trains no weights",
       {"optimizer_lr", "optimizer_weight_decay", "optimizer_betas", "optimizer_eps"}},
      {!config.reuse_buffers, "here, as buffers are always reused", {"reuse_buffers"}},
      {config.iterations.has_value(), "when iterations gives the total", {"verify_iterations"}},
      {!config.deterministic, "without deterministic", {"deterministic_seed"}},
      {cpu, "on a CPU transport", {"pin_memory", "gpu_max_hw_queues"}},
      {plan.hardware == Hardware::kNvidia, "on NVIDIA GPUs", {"gpu_max_hw_queues"}},
      {config.mode != Mode::kDefault, in_mode, {"alltoall_tensor_size"}},
      {config.mode != Mode::kDdp, in_mode, {"ddp_bucketed"}},
      {config.mode != Mode::kFsdp, in_mode, {"fsdp_shard_size"}},
      {config.mode == Mode::kFsdp, in_mode, {"allreduce_tensor_size", "optimizer"}},
      {!config.simulate_compute, "without simulate_compute", block},
      {!config.simulate_compute,
       "without simulate_compute",
       {"gemm_size", "include_backward_compute", "shared_layer_weights", "real_backward", "optimizer"}},
      {!config.simulate_compute && config.mode == Mode::kDefault,
       "without simulate_compute",
       {"compute_type", "gemm_layers", "num_layers"}},
      {!config.include_backward_compute, "without include_backward_compute", {"real_backward"}},
      {transformer, "with compute_type transformer", {"gemm_size", "gemm_layers"}},
      {!transformer, "with compute_type gemm", block},
      {!transformer, "with compute_type gemm", {"num_layers"}},
  };
}

std::vector<std::string> reduced_sizes(const Plan& plan) {
  const Config& config = plan.config;
  const std::map<Operation, std::pair<std::string, std::int64_t>> sizes = {
      {Operation::kH2d, {"h2d_tensor_size", config.h2d_tensor_size}},
      {Operation::kAllToAll, {"alltoall_tensor_size", config.alltoall_tensor_size}},
      {Operation::kAllReduce, {"allreduce_tensor_size", config.allreduce_tensor_size}},
      {Operation::kAllGather, {"fsdp_shard_size", config.fsdp_shard_size}}};
  std::set<std::string> reduced;
  for (int index = 0; index < plan.first_follow_up; ++index) {
    const Task& task = plan.task(index);
    if (!sizes.contains(task.operation)) continue;
    const auto& [key, asked] = sizes.at(task.operation);
    if (config.given.contains(key) && task.elements < static_cast<std::size_t>(asked)) {
      reduced.insert(key + " to " + std::to_string(task.elements));
    }
  }
  return {reduced.begin(), reduced.end()};
}

}  // namespace

std::vector<std::string> notes_on(const Plan& plan) {
  const Config& config = plan.config;
  std::set<std::string> unreported = config.given;
  std::map<std::string, std::vector<std::string>> idle;
  for (const Rule& rule : rules_for(plan)) {
    for (const std::string& key : rule.keys) {
      if (rule.applies && unreported.erase(key) > 0) idle[rule.where].push_back(key);
    }
  }
  std::vector<std::string> notes;
  notes.reserve(idle.size());
  for (const auto& [where, keys] : idle) {
    notes.push_back(join(keys, ", ") + (keys.size() == 1 ? " has" : " have") + " no effect " + where);
  }

  if (plan.hardware != Hardware::kCpu) return notes;
  if (config.simulate_compute) {
    const Model& model = plan.model;
    std::string note =
        "on a CPU transport the compute load is held to dimension " + std::to_string(model.dimension);
    if (config.compute_type == ComputeType::kTransformer) {
      note += " and one sequence of " + count_of(model.seq_len, "token");
    }
    notes.push_back(note);
  }
  if (const auto reduced = reduced_sizes(plan); !reduced.empty()) {
    notes.push_back("with no GPU, this long run cuts " + join(reduced, " and ") +
                    "; transport: gloo runs it at full size");
  }
  if (!config.iterations && !config.verify_iterations) {
    notes.push_back("on a CPU transport the default length is " + count_of(plan.iterations, "iteration"));
  }
  return notes;
}

}  // namespace paceline::race
