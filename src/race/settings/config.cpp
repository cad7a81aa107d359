#include "race/settings/config.h"

#include <algorithm>

#include "base/text.h"
#include "job/fields.h"

namespace paceline::race {
namespace {

// MPI and BLAS count in 32 bits.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 30;
constexpr int kMaxDimension = 1 << 15;
constexpr int kMaxLayers = 4096;
constexpr int kMaxRank = (1 << 20) - 1;
constexpr std::int64_t kMaxIterations = 1'000'000'000;

const EnumNames<Mode> kModes = {"default", "ddp", "fsdp"};
const EnumNames<TransportKind> kTransports = {"auto", "tcp", "mpi", "nccl", "best"};
const EnumNames<Operation> kOperations = {"h2d",        "all_to_all",     "all_reduce",
                                          "all_gather", "reduce_scatter", "compute"};
const EnumNames<FaultKind> kFaultKinds = {"bit_flip", "stale", "dropped_write", "misroute",
                                          "hang",     "crash", "slow"};
const EnumNames<Side> kSides = {"sender", "link", "receiver"};
const EnumNames<ComputeType> kComputeTypes = {"gemm", "transformer"};
const EnumNames<Optimizer> kOptimizers = {"none", "adamw", "sgd", "shampoo"};

/// Calls `visit(key, member, limits...)` for each key that is a plain switch or number.
template <typename Visit>
void for_each_plain_key(Config& config, const Visit& visit) {
  visit("iterations", config.iterations, 1, kMaxIterations);
  visit("warmup_iterations", config.warmup_iterations, 0, kMaxIterations);
  visit("verify_iterations", config.verify_iterations, 0, kMaxIterations);
  visit("stop_on_first_corruption", config.stop_on_first_corruption);
  visit("log_interval", config.log_interval, 0, kMaxIterations);
  visit("h2d_tensor_size", config.h2d_tensor_size, 1, kMaxElements);
  visit("alltoall_tensor_size", config.alltoall_tensor_size, 1, kMaxElements);
  visit("allreduce_tensor_size", config.allreduce_tensor_size, 1, kMaxElements);
  visit("fsdp_shard_size", config.fsdp_shard_size, 1, kMaxElements);
  visit("simulate_compute", config.simulate_compute);
  visit("include_backward_compute", config.include_backward_compute);
  visit("gemm_size", config.gemm_size, 1, kMaxDimension);
  visit("gemm_layers", config.gemm_layers, 1, kMaxLayers);
  visit("model_dim", config.model_dim, 1, kMaxDimension);
  visit("num_layers", config.num_layers, 1, kMaxLayers);
  visit("num_heads", config.num_heads, 0, 512);
  visit("ffn_size", config.ffn_size, 0, 4 * kMaxDimension);
  visit("seq_len", config.seq_len, 1, kMaxDimension);
  visit("batch_size", config.batch_size, 1, 4096);
  visit("shared_layer_weights", config.shared_layer_weights);
  visit("real_backward", config.real_backward);
  visit("deterministic", config.deterministic);
  visit("deterministic_seed", config.deterministic_seed, INT64_MIN, INT64_MAX);
  visit("ddp_bucketed", config.ddp_bucketed);
  visit("h2d_prefetch", config.h2d_prefetch);
  visit("pin_memory", config.pin_memory);
  visit("same_stream_mode", config.same_stream_mode);
  visit("reuse_buffers", config.reuse_buffers);
  visit("gpu_max_hw_queues", config.gpu_max_hw_queues, 1, 1024);
  visit("expected_local_world_size", config.expected_local_world_size, 1, kMaxRank);
}

void read_into(const Field& field, bool& member) { member = field.boolean(); }

template <typename Integer>
void read_into(const Field& field, Integer& member, std::int64_t least, std::int64_t most) {
  member = static_cast<Integer>(field.integer(least, most));
}

template <typename Integer>
void read_into(const Field& field, std::optional<Integer>& member, std::int64_t least, std::int64_t most) {
  read_into(field, member.emplace(), least, most);
}

/// The load has no weights to train, so these are checked and not kept.
void check_optimizer_settings(const Field& root) {
  for (const char* key : {"optimizer_lr", "optimizer_weight_decay", "optimizer_eps"}) {
    if (const auto field = root.find(key); field && field->number() < 0) field->fail("must not be negative");
  }
  if (const auto betas = root.find("optimizer_betas")) {
    if (betas->items().size() != 2) betas->fail("expected two numbers, such as [0.9, 0.999]");
    for (const Field& beta : betas->items()) beta.number();
  }
}

std::vector<Operation> operations_of(const Config& config) {
  std::vector<Operation> operations = {Operation::kH2d};
  if (config.mode == Mode::kDefault) operations.push_back(Operation::kAllToAll);
  if (config.mode != Mode::kFsdp) operations.push_back(Operation::kAllReduce);
  if (config.mode == Mode::kFsdp) operations.push_back(Operation::kAllGather);
  if (config.mode == Mode::kFsdp) operations.push_back(Operation::kReduceScatter);
  if (checks_compute(config)) operations.push_back(Operation::kCompute);
  return operations;
}

Operation read_operation(const Field& field, const Config& config) {
  const Operation operation = kOperations.read(field);
  std::vector<std::string> present;
  for (const Operation each : operations_of(config)) {
    if (each == operation) return operation;
    present.push_back(name_of(each));
  }
  field.fail("the fault would never strike: with these settings mode " + name_of(config.mode) +
             " checks only " + join(present, ", "));
}

Fault read_fault(const Field& field, const Config& config) {
  field.allow_only({"kind", "rank", "host", "peer", "side", "operation", "iteration", "once", "probability",
                    "unless_env", "delay"});
  Fault fault{.kind = kFaultKinds.read(field.at("kind")),
              .probability = read_probability(field),
              .aim = read_aim(field)};
  if (fault.aim.host.empty() || field.find("rank")) fault.rank = field.at("rank").small_integer(0, kMaxRank);
  if (const auto side = field.find("side")) {
    if (!damages_data(fault.kind)) side->fail("only a fault that damages data has a side");
    fault.side = kSides.read(*side);
  }
  if (const auto operation = field.find("operation")) fault.operation = read_operation(*operation, config);
  if (fault.kind == FaultKind::kStale && fault.operation == Operation::kCompute) {
    field.at("kind").fail("compute gives the same result each time, so it cannot be stale");
  }
  if (const auto iteration = field.find("iteration")) {
    fault.iteration = iteration->integer(0, kMaxIterations);
    std::optional<std::int64_t> total = config.iterations;
    if (!total && config.warmup_iterations && config.verify_iterations) {
      total = *config.warmup_iterations + *config.verify_iterations;
    }
    if (total && *fault.iteration >= *total) {
      iteration->fail("the fault would never strike: the last iteration is " + std::to_string(*total - 1));
    }
  }
  if (const auto once = field.find("once")) fault.once = once->boolean();
  if (const auto variables = field.find("unless_env")) {
    for (const Field& variable : variables->entries()) fault.unless_env[variable.key()] = variable.text();
  }
  if (const auto delay = field.find("delay")) {
    if (fault.kind != FaultKind::kSlow) delay->fail("only a fault of kind slow has a delay");
    fault.delay_seconds = delay->duration();
  }
  return fault;
}

void read_choices(const Field& root, Config& config) {
  if (const auto transport = root.find("transport")) {
    const std::map<std::string, TransportKind> aliases = {{"gloo", TransportKind::kTcp},
                                                          {"rccl", TransportKind::kNccl}};
    const auto alias = aliases.find(transport->text());
    config.transport = alias != aliases.end() ? alias->second : kTransports.read(*transport);
  }
  if (const auto mode = root.find("mode")) config.mode = kModes.read(*mode);
  if (const auto dtype = root.find("dtype")) {
    const std::size_t spelling = dtype->choice({"bfloat16", "bf16", "float16", "fp16", "float32", "fp32"});
    config.dtype = static_cast<Dtype>(spelling / 2);
  }
  if (const auto type = root.find("compute_type")) config.compute_type = kComputeTypes.read(*type);
  if (const auto optimizer = root.find("optimizer")) config.optimizer = kOptimizers.read(*optimizer);
}

}  // namespace

const std::string& name_of(Mode mode) { return kModes[mode]; }
const std::string& name_of(TransportKind transport) { return kTransports[transport]; }
const std::string& name_of(Operation operation) { return kOperations[operation]; }
const std::string& name_of(FaultKind kind) { return kFaultKinds[kind]; }

std::vector<std::string> config_keys() {
  std::vector<std::string> keys = {"transport",     "mode",           "dtype",
                                   "timeout",       "inject",         "compute_type",
                                   "optimizer",     "optimizer_lr",   "optimizer_weight_decay",
                                   "optimizer_eps", "optimizer_betas"};
  Config unused;
  for_each_plain_key(unused, [&](const char* key, const auto&...) { keys.emplace_back(key); });
  return keys;
}

Config read_config(const Field& root) {
  Config config;
  if (root.value().is_null()) return config;
  root.allow_only(config_keys());
  for (const Field& entry : root.entries()) {
    if (!entry.value().is_null()) config.given.insert(entry.key());
  }

  // An explicit null turns the default off.
  if (root.value().find("gpu_max_hw_queues") != nullptr) config.gpu_max_hw_queues.reset();
  for_each_plain_key(config, [&](const char* key, auto& member, auto... limits) {
    if (const auto field = root.find(key)) read_into(*field, member, limits...);
  });
  read_choices(root, config);
  check_optimizer_settings(root);
  if (const auto timeout = root.find("timeout")) config.timeout_seconds = timeout->duration();

  if (!config.iterations && config.warmup_iterations == 0 && config.verify_iterations == 0) {
    root.at("verify_iterations").fail("with no warm-up either, nothing would be checked");
  }
  if (config.num_heads > 0 && config.model_dim % config.num_heads != 0) {
    root.at("num_heads").fail("must divide model_dim, which is " + std::to_string(config.model_dim));
  }
  if (const auto inject = root.find("inject")) {
    for (const Field& fault : one_or_more(*inject)) {
      config.inject.push_back(read_fault(fault, config));
    }
  }
  return config;
}

int minimum_ranks(const Config& config) {
  int ranks = 2;
  for (const Fault& fault : config.inject) ranks = std::max(ranks, fault.rank + 1);
  return ranks;
}

bool checks_compute(const Config& config) { return config.simulate_compute && config.shared_layer_weights; }

Value with_variables_as_text(Value settings) {
  return settings.walk([](const std::string& key, Value& value) {
    if (key != "unless_env") return Walk::kInto;
    value.walk([](const std::string& /*name*/, Value& variable) {
      if (!variable.is_map() && !variable.is_list()) variable = variable.text();
      return Walk::kPast;
    });
    return Walk::kPast;
  });
}

}  // namespace paceline::race
