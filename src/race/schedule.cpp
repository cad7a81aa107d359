#include "race/schedule.h"

#include <algorithm>
#include <climits>

#include "base/errors.h"
#include "base/text.h"

namespace paceline::race {
namespace {

using Kind = Action::Kind;

constexpr int kCpuDimension = 64;
constexpr int kCpuSequence = 32;
constexpr int kCpuHeads = 4;
/// What one rank checks in about ten seconds.
constexpr double kCpuRunBytes = 0x1p33;
constexpr int kFollowUpRounds = 8;
constexpr std::size_t kFollowUpElements = std::size_t{1} << 22;

void set_length(Schedule& schedule) {
  const Config& config = schedule.config;
  const bool cpu = schedule.hardware == Hardware::kCpu;
  schedule.warmup = config.warmup_iterations.value_or(cpu ? 5 : 100);
  if (config.iterations) {
    schedule.iterations = *config.iterations;
    if (!config.warmup_iterations) schedule.warmup = std::min(schedule.warmup, schedule.iterations / 5);
    schedule.warmup = std::min(schedule.warmup, schedule.iterations - 1);
  } else {
    schedule.iterations = schedule.warmup + config.verify_iterations.value_or(cpu ? 45 : 10'000);
  }
}

/// Queries, keys and values; scores; their weighted sum; the projection; and a gated feed-forward.
std::vector<Shape> transformer_products(const Model& model) {
  const std::size_t rows = area(model.seq_len, model.batch_size) * static_cast<std::size_t>(model.heads);
  if (rows > INT_MAX) throw InputError("seq_len x batch_size x num_heads must stay below 2^31");
  const int tokens = model.seq_len * model.batch_size;
  const int head = std::max(1, model.dimension / model.heads);
  return {{tokens, 3 * model.dimension, model.dimension}, {tokens * model.heads, model.seq_len, head},
          {tokens * model.heads, head, model.seq_len},    {tokens, model.dimension, model.dimension},
          {tokens, 2 * model.ffn_size, model.dimension},  {tokens, model.dimension, model.ffn_size}};
}

Model make_model(const Config& config, Hardware hardware) {
  const bool transformer = config.compute_type == ComputeType::kTransformer;
  Model model{.dimension = transformer ? config.model_dim : config.gemm_size,
              .layers = transformer ? config.num_layers : config.gemm_layers,
              .heads = config.num_heads > 0 ? config.num_heads : std::max(1, config.model_dim / 128),
              .ffn_size = config.ffn_size > 0 ? config.ffn_size : 4 * config.model_dim,
              .seq_len = config.seq_len,
              .batch_size = config.batch_size};
  if (hardware == Hardware::kCpu) {
    model.dimension = std::min(model.dimension, kCpuDimension);
    model.heads = std::min(model.heads, kCpuHeads);
    model.ffn_size = std::min(model.ffn_size, 4 * kCpuDimension);
    model.seq_len = std::min(model.seq_len, kCpuSequence);
    model.batch_size = 1;
  }
  if (!config.simulate_compute) return model;
  model.products = transformer ? transformer_products(model)
                               : std::vector<Shape>{{model.dimension, model.dimension, model.dimension}};
  return model;
}

/// Scheduler fills in a schedule's tasks and actions for the chosen mode.
class Scheduler {
 public:
  Scheduler(Schedule& schedule, const Config& config)
      : schedule_(schedule), config_(config), layers_(schedule.model.layers) {}

  void fill() {
    schedule_.tasks.clear();
    schedule_.actions.clear();
    // The batch is started apart from the actions, since a prefetch starts it an iteration early.
    schedule_.tasks.push_back({Operation::kH2d, std::max(size(config_.h2d_tensor_size), weight_elements())});
    act(Kind::kFinish, Schedule::kBatchTask);
    if (config_.mode == Mode::kDefault) recommender();
    if (config_.mode == Mode::kDdp) data_parallel();
    if (config_.mode == Mode::kFsdp) sharded();
    follow_ups();
  }

 private:
  // The batch has the first two sets of buffers.
  static constexpr int kComputeBuffers = 2;
  static constexpr int kFollowUpBuffers = 3;
  static constexpr int kModeBuffers = 4;

  static std::size_t size(std::int64_t elements) { return static_cast<std::size_t>(elements); }

  std::size_t weight_elements() const {
    return config_.simulate_compute ? area(schedule_.model.dimension, schedule_.model.dimension) : 0;
  }

  void act(Kind kind, int index = 0) { schedule_.actions.push_back({kind, index}); }

  int start(const Task& task) {
    const int index = static_cast<int>(schedule_.tasks.size());
    schedule_.tasks.push_back(task);
    act(Kind::kStart, index);
    return index;
  }

  void forward(int layer) {
    if (checks_compute(config_)) {
      std::size_t elements = 0;
      for (const Shape& shape : schedule_.model.products) elements += area(shape.m, shape.n);
      act(Kind::kFinish, start({Operation::kCompute, elements, kComputeBuffers, layer}));
    } else if (config_.simulate_compute) {
      act(Kind::kForward, layer);
    }
  }

  void backward(int layer) {
    if (config_.simulate_compute && config_.include_backward_compute) act(Kind::kBackward, layer);
  }

  void prefetch() {
    if (config_.h2d_prefetch) act(Kind::kPrefetch);
  }

  void forward_pass() {
    for (int layer = 0; layer < layers_; ++layer) forward(layer);
    prefetch();
  }

  void backward_pass() {
    for (int layer = layers_ - 1; layer >= 0; --layer) backward(layer);
  }

  void optimize() {
    if (!config_.simulate_compute || config_.optimizer == Optimizer::kNone) return;
    for (int layer = 0; layer < layers_; ++layer) act(Kind::kOptimize, layer);
  }

  void recommender() {
    forward_pass();
    const int exchange = start({Operation::kAllToAll, size(config_.alltoall_tensor_size), kModeBuffers});
    backward_pass();
    act(Kind::kFinish, exchange);
    optimize();
    act(Kind::kFinish, start({Operation::kAllReduce, size(config_.allreduce_tensor_size), kModeBuffers + 1}));
  }

  void data_parallel() {
    const bool sized_by_user = !config_.simulate_compute || config_.given.contains("allreduce_tensor_size");
    const std::size_t elements = sized_by_user ? size(config_.allreduce_tensor_size) : weight_elements();
    forward_pass();
    if (!config_.ddp_bucketed) backward_pass();
    std::vector<int> gradients;
    for (int layer = layers_ - 1; layer >= 0; --layer) {
      if (config_.ddp_bucketed) backward(layer);
      gradients.push_back(start({Operation::kAllReduce, elements, kModeBuffers + layer, layer, true}));
    }
    for (const int gradient : gradients) act(Kind::kFinish, gradient);
    optimize();
  }

  /// Each layer's gather runs under the compute of the layer before, and its scatter under that of the next.
  void sharded() {
    const std::size_t shard = size(config_.fsdp_shard_size);
    const auto start_gather = [&](int turn) {
      const bool back = turn >= layers_;
      const int layer = back ? 2 * layers_ - 1 - turn : turn;
      return start({Operation::kAllGather, shard, kModeBuffers + turn % 2, layer, back});
    };
    int gather = start_gather(0);
    std::optional<int> scatter;
    for (int turn = 0; turn < 2 * layers_; ++turn) {
      const int layer = *schedule_.task(gather).layer;
      act(Kind::kFinish, gather);
      if (turn + 1 < 2 * layers_) gather = start_gather(turn + 1);
      if (turn < layers_) {
        forward(layer);
        if (turn + 1 == layers_) prefetch();
        continue;
      }
      backward(layer);
      if (scatter) act(Kind::kFinish, *scatter);
      scatter = start({Operation::kReduceScatter, shard, kModeBuffers + 2, layer, true});
    }
    act(Kind::kFinish, *scatter);
  }

  void follow_ups() {
    std::size_t largest = 0;
    for (const Task& task : schedule_.tasks) {
      if (is_collective(task.operation)) largest = std::max(largest, task.elements);
    }
    const std::size_t elements =
        std::clamp<std::size_t>(kFollowUpElements / size(schedule_.ranks), 1, largest);
    schedule_.first_follow_up = static_cast<int>(schedule_.tasks.size());
    schedule_.tasks.insert(schedule_.tasks.end(), kFollowUpRounds,
                           {Operation::kAllToAll, elements, kFollowUpBuffers});
  }

  Schedule& schedule_;
  const Config& config_;
  int layers_;
};

double run_bytes(const Schedule& schedule) {
  std::size_t bytes = 0;
  for (int task = 0; task < schedule.first_follow_up; ++task) {
    bytes += schedule.bytes(task, Part::kInput) + schedule.bytes(task, Part::kOutput);
  }
  return static_cast<double>(bytes) * static_cast<double>(schedule.iterations);
}

Config with_default_sizes_at_most(Config config) {
  const Config defaults;
  for (const auto size : {&Config::h2d_tensor_size, &Config::alltoall_tensor_size,
                          &Config::allreduce_tensor_size, &Config::fsdp_shard_size}) {
    config.*size = std::min(config.*size, defaults.*size);
  }
  return config;
}

void check_faults(const Schedule& schedule) {
  for (const Fault& fault : schedule.config.inject) {
    if (fault.rank >= schedule.ranks) {
      throw InputError("inject: a fault is planted on rank " + std::to_string(fault.rank) +
                       ", but the last rank is " + std::to_string(schedule.ranks - 1));
    }
    if (fault.iteration.value_or(0) >= schedule.iterations) {
      throw InputError("inject: a fault is planted in iteration " + std::to_string(*fault.iteration) +
                       ", but the last iteration is " + std::to_string(schedule.iterations - 1));
    }
  }
}

/// Rule lists the settings that have no effect when it `applies`.
struct Rule {
  bool applies;
  std::string where;
  std::vector<std::string> keys;
};

/// A key is reported under the first rule that covers it.
std::vector<Rule> rules_for(const Schedule& schedule) {
  const Config& config = schedule.config;
  const bool cpu = schedule.hardware == Hardware::kCpu;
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
      {schedule.hardware == Hardware::kNvidia, "on NVIDIA GPUs", {"gpu_max_hw_queues"}},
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

std::vector<std::string> reduced_sizes(const Schedule& schedule) {
  const Config& config = schedule.config;
  const std::map<Operation, std::pair<std::string, std::int64_t>> sizes = {
      {Operation::kH2d, {"h2d_tensor_size", config.h2d_tensor_size}},
      {Operation::kAllToAll, {"alltoall_tensor_size", config.alltoall_tensor_size}},
      {Operation::kAllReduce, {"allreduce_tensor_size", config.allreduce_tensor_size}},
      {Operation::kAllGather, {"fsdp_shard_size", config.fsdp_shard_size}}};
  std::set<std::string> reduced;
  for (int index = 0; index < schedule.first_follow_up; ++index) {
    const Task& task = schedule.task(index);
    if (!sizes.contains(task.operation)) continue;
    const auto& [key, asked] = sizes.at(task.operation);
    if (config.given.contains(key) && task.elements < static_cast<std::size_t>(asked)) {
      reduced.insert(key + " to " + std::to_string(task.elements));
    }
  }
  return {reduced.begin(), reduced.end()};
}

}  // namespace

int Schedule::chunks(int index, Part part) const {
  const Operation operation = task(index).operation;
  if (!is_collective(operation)) return part == Part::kInput ? 0 : 1;
  const Operation spread = part == Part::kInput ? Operation::kReduceScatter : Operation::kAllGather;
  return operation == Operation::kAllToAll || operation == spread ? ranks : 1;
}

Schedule make_schedule(const Config& config, Hardware hardware, int ranks) {
  if (ranks < 2) {
    throw InputError("race needs at least 2 ranks to exchange data, and was started with " +
                     std::to_string(ranks));
  }
  Schedule schedule{
      .config = config, .hardware = hardware, .ranks = ranks, .model = make_model(config, hardware)};
  set_length(schedule);
  check_faults(schedule);
  Scheduler(schedule, config).fill();
  // Settings that were written for GPUs, and did not ask for a CPU, should not take hours on one.
  const bool is_open = config.transport == TransportKind::kAuto || config.transport == TransportKind::kBest;
  if (hardware == Hardware::kCpu && is_open && run_bytes(schedule) > kCpuRunBytes) {
    Scheduler(schedule, with_default_sizes_at_most(config)).fill();
  }
  return schedule;
}

std::vector<std::string> notes_on(const Schedule& schedule) {
  const Config& config = schedule.config;
  std::set<std::string> unreported = config.given;
  std::map<std::string, std::vector<std::string>> idle;
  for (const Rule& rule : rules_for(schedule)) {
    for (const std::string& key : rule.keys) {
      if (rule.applies && unreported.erase(key) > 0) idle[rule.where].push_back(key);
    }
  }
  std::vector<std::string> notes;
  notes.reserve(idle.size());
  for (const auto& [where, keys] : idle) {
    notes.push_back(join(keys, ", ") + (keys.size() == 1 ? " has" : " have") + " no effect " + where);
  }

  if (schedule.hardware != Hardware::kCpu) return notes;
  if (config.simulate_compute) {
    const Model& model = schedule.model;
    std::string note =
        "on a CPU transport the compute load is held to dimension " + std::to_string(model.dimension);
    if (config.compute_type == ComputeType::kTransformer) {
      note += " and one sequence of " + count_of(model.seq_len, "token");
    }
    notes.push_back(note);
  }
  if (const auto reduced = reduced_sizes(schedule); !reduced.empty()) {
    notes.push_back("with no GPU, this long run cuts " + join(reduced, " and ") +
                    "; transport: tcp runs it at full size");
  }
  if (!config.iterations && !config.verify_iterations) {
    notes.push_back("on a CPU transport the default length is " + count_of(schedule.iterations, "iteration"));
  }
  return notes;
}

}  // namespace paceline::race
