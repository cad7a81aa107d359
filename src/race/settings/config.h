#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/field.h"
#include "base/value.h"
#include "race/settings/aim.h"

// This header has race's settings. Each enum lists the choices for the key of its name.
namespace paceline::race {

enum class Mode { kDefault, kDdp, kFsdp };
enum class Dtype { kBfloat16, kFloat16, kFloat32 };
enum class TransportKind { kAuto, kTcp, kMpi, kNccl, kBest };
enum class ComputeType { kGemm, kTransformer };
enum class Optimizer { kNone, kAdamw, kSgd, kShampoo };
enum class Operation { kH2d, kAllToAll, kAllReduce, kAllGather, kReduceScatter, kCompute };
enum class FaultKind { kBitFlip, kStale, kDroppedWrite, kMisroute, kHang, kCrash, kSlow };
/// Side says where data is damaged: in the buffer that is sent, on its way out, or in the buffer that
/// receives it.
enum class Side { kSender, kLink, kReceiver };

const std::string& name_of(Mode mode);
const std::string& name_of(TransportKind transport);
const std::string& name_of(Operation operation);
const std::string& name_of(FaultKind kind);

constexpr bool damages_data(FaultKind kind) { return kind < FaultKind::kHang; }

/// Fault describes a fault that the user asks for, to prove the detector.
struct Fault {
  FaultKind kind = FaultKind::kBitFlip;
  /// It counts among the ranks of the host, when the fault is aimed at one.
  int rank = 0;
  Side side = Side::kSender;
  /// Every collective when unset.
  std::optional<Operation> operation;
  std::optional<std::int64_t> iteration;
  /// Strikes one time, and not throughout its iteration.
  bool once = false;
  /// That a trial has the fault at all.
  double probability = 1;
  /// The fault is absent when all of these variables have these values.
  std::map<std::string, std::string> unless_env;
  double delay_seconds = 0.05;
  Aim aim;
};

/// Config holds the settings as the user gave them. Sizes count elements.
struct Config {
  TransportKind transport = TransportKind::kAuto;
  Mode mode = Mode::kDefault;
  Dtype dtype = Dtype::kBfloat16;
  /// The total, warm-up included. The defaults of these three depend on the transport.
  std::optional<std::int64_t> iterations;
  std::optional<std::int64_t> warmup_iterations;
  std::optional<std::int64_t> verify_iterations;
  bool stop_on_first_corruption = true;
  std::int64_t log_interval = 100;
  double timeout_seconds = 300;

  std::int64_t h2d_tensor_size = 1'000'000;
  std::int64_t alltoall_tensor_size = 100'000;
  std::int64_t allreduce_tensor_size = 100'000;
  std::int64_t fsdp_shard_size = 100'000;

  bool simulate_compute = true;
  ComputeType compute_type = ComputeType::kGemm;
  bool include_backward_compute = true;
  int gemm_size = 5120;
  int gemm_layers = 26;
  int model_dim = 2048;
  int num_layers = 4;
  /// 0 derives these two from `model_dim`.
  int num_heads = 0;
  int ffn_size = 0;
  int seq_len = 512;
  int batch_size = 1;
  bool shared_layer_weights = false;
  bool real_backward = false;
  Optimizer optimizer = Optimizer::kNone;

  bool deterministic = false;
  std::int64_t deterministic_seed = 42;
  bool ddp_bucketed = false;
  bool h2d_prefetch = false;
  bool pin_memory = true;
  bool same_stream_mode = false;
  bool reuse_buffers = true;
  std::optional<int> gpu_max_hw_queues = 4;
  /// The ranks on each node that the config was written for.
  std::optional<int> expected_local_world_size;

  std::vector<Fault> inject;
  /// The keys that were written, so that those without an effect can be pointed out.
  std::set<std::string> given;
};

/// Null reads as an empty map. Throws InputError for a bad value or an unknown key.
Config read_config(const Field& root);
std::vector<std::string> config_keys();

/// 2, or more when a fault is planted on a higher rank.
int minimum_ranks(const Config& config);

/// Whether each layer's result is compared with a known good one.
bool checks_compute(const Config& config);

/// The settings with every value under `unless_env` as a string. JSON would turn `1.10` or `on` into another
/// spelling, which no longer equals the variable's.
Value with_variables_as_text(Value settings);

}  // namespace paceline::race
