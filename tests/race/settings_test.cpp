#include <gmock/gmock.h>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "race/injector.h"
#include "race/schedule.h"
#include "ranks.h"

namespace paceline::race {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::string refusal(const std::function<void()>& attempt) {
  try {
    attempt();
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

Schedule plan_from(const std::string& yaml, Hardware hardware = Hardware::kCpu, int ranks = 4) {
  return make_schedule(config_from(yaml), hardware, ranks);
}

TEST(RaceConfig, AcceptsEveryKeyOfAorta) {
  const Config config = config_from(R"({
    mode: ddp, dtype: fp16, warmup_iterations: 1, verify_iterations: 2, stop_on_first_corruption: false,
    log_interval: 3, h2d_tensor_size: 4, alltoall_tensor_size: 5, allreduce_tensor_size: 6, fsdp_shard_size: 7,
    simulate_compute: true, compute_type: transformer, include_backward_compute: false, gemm_size: 8,
    gemm_layers: 9, model_dim: 10, num_layers: 11, num_heads: 2, ffn_size: 12, seq_len: 13, batch_size: 14,
    shared_layer_weights: true, real_backward: true, optimizer: adamw, optimizer_lr: 1e-4,
    optimizer_weight_decay: 0.01, optimizer_betas: [0.9, 0.999], optimizer_eps: 1e-8, deterministic: true,
    deterministic_seed: 15, ddp_bucketed: true, h2d_prefetch: true, pin_memory: false, same_stream_mode: true,
    reuse_buffers: false, gpu_max_hw_queues: null, expected_local_world_size: 8})");
  EXPECT_EQ(config.dtype, Dtype::kFloat16);
  EXPECT_EQ(config.fsdp_shard_size, 7);
  EXPECT_EQ(config.optimizer, Optimizer::kAdamw);
  EXPECT_EQ(config.gpu_max_hw_queues, std::nullopt);
  EXPECT_EQ(config.expected_local_world_size, 8);
  EXPECT_EQ(config_from("").gpu_max_hw_queues, 4);
}

TEST(RaceConfig, RefusalsNameThePlaceAndTheMend) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"mode: fsdp\ngem_size: 4", "race.yaml:2: gem_size: unknown key (did you mean \"gemm_size\"?)"},
      {"mode: fdsp", "did you mean \"fsdp\""},
      {"dtype: int8", "is not one of bfloat16"},
      {"fsdp_shard_size: 0", "at least 1"},
      {"fsdp_shard_size: 99999999999", "at most"},
      {"pin_memory: maybe", "true or false"},
      {"optimizer_betas: [0.9]", "two numbers"},
      {"{model_dim: 10, num_heads: 3}", "must divide model_dim"},
      {"{warmup_iterations: 0, verify_iterations: 0}", "nothing would be checked"},
      {"inject: {kind: stale}", "\"rank\" is required"},
      {"inject: [{kind: bitflip, rank: 0}]", "inject[0].kind: \"bitflip\" is not one of"},
      {"inject: {kind: stale, rank: 0, probability: 2}", "from 0 to 1"},
      {"inject: {kind: hang, rank: 0, side: sender}", "has a side"},
      {"inject: {kind: stale, rank: 0, delay: 1s}", "has a delay"},
      {"inject: {kind: stale, rank: 0, operation: all_gather}", "checks only h2d, all_to_all, all_reduce"},
      {"{iterations: 3, inject: {kind: stale, rank: 0, iteration: 3}}", "the last iteration is 2"},
      {"{shared_layer_weights: true, inject: {kind: stale, rank: 0, operation: compute}}",
       "cannot be stale"}};
  for (const auto& each : cases)
    EXPECT_THAT(refusal([&] { config_from(each.first); }), HasSubstr(each.second));
}

TEST(RaceConfig, AFaultRaisesTheFewestRanks) {
  EXPECT_EQ(minimum_ranks(config_from("")), 2);
  EXPECT_EQ(minimum_ranks(config_from("inject: [{kind: slow, rank: 5}, {kind: stale, rank: 0}]")), 6);
  EXPECT_THAT(refusal([] { plan_from("inject: {kind: slow, rank: 4}"); }), HasSubstr("the last rank is 3"));
  EXPECT_THAT(refusal([] { plan_from("inject: {kind: slow, rank: 0, iteration: 50}"); }), HasSubstr("is 49"));
  EXPECT_THAT(refusal([] { plan_from("", Hardware::kCpu, 1); }), HasSubstr("at least 2 ranks"));
}

TEST(RaceConfig, TakesTheCorpusWithoutComplaint) {
  SKIP_WITHOUT_CORPUS();
  for (const char* name :
       {"example-fsdp-smoke", "ainic-smoke", "ainic-gdr-flush-sdc", "ainic-sdc-stress-reproducer"}) {
    const Value recipe = read_document(testing::corpus_dir() / "aorta" / (std::string(name) + ".yaml"));
    const Value& settings = recipe["workload_config"];
    const Schedule schedule = make_schedule(read_config(Field(settings, name)), Hardware::kAmd, 16);
    EXPECT_EQ(schedule.iterations,
              settings["warmup_iterations"].integer() + settings["verify_iterations"].integer());
  }
}

TEST(RaceFaults, ProbabilityFollowsTheSeed) {
  const Config config = config_from("inject: {kind: stale, rank: 1, probability: 0.3}");
  std::size_t present = 0;
  for (std::uint64_t seed = 0; seed < 2000; ++seed) present += present_faults(config, seed, {}).size();
  EXPECT_NEAR(static_cast<double>(present), 600, 70);
}

TEST(RaceFaults, AllTheNamedVariablesMakeTheCure) {
  const Config config = config_from("inject: {kind: stale, rank: 1, unless_env: {A: 1, B: off}}");
  EXPECT_THAT(present_faults(config, 0, {{"A", "1"}, {"B", "off"}, {"C", "x"}}), IsEmpty());
  EXPECT_EQ(present_faults(config, 0, {{"A", "1"}}).size(), 1);
  EXPECT_EQ(present_faults(config, 0, {{"A", "1"}, {"B", "on"}}).size(), 1);
}

TEST(RacePlan, LengthAndLoadDependOnTheHardware) {
  const Schedule gpu = plan_from("", Hardware::kNvidia);
  EXPECT_EQ(gpu.iterations, 10'100);
  EXPECT_EQ(gpu.warmup, 100);
  EXPECT_EQ(gpu.task(Schedule::kBatchTask).elements, 5120 * 5120);
  EXPECT_EQ(plan_from("").iterations, 50);
  EXPECT_EQ(plan_from("").model.dimension, 64);

  const Schedule total = plan_from("{iterations: 3, warmup_iterations: 100, verify_iterations: 100}");
  EXPECT_EQ(total.iterations, 3);
  EXPECT_EQ(total.warmup, 2);
}

TEST(RacePlan, CutsTheSizesOfALongRunOnlyWhenItFallsBackToTheCpu) {
  const std::string large = "mode: fsdp\nfsdp_shard_size: 1000000\n";
  const Schedule cut = plan_from(large + "iterations: 200");
  EXPECT_EQ(cut.task(1).elements, 100'000);
  EXPECT_THAT(notes_on(cut), Contains(HasSubstr("cuts fsdp_shard_size to 100000")));
  for (const Schedule& whole :
       {plan_from(large + "iterations: 2"), plan_from(large + "iterations: 200\ntransport: gloo"),
        plan_from(large + "iterations: 200", Hardware::kAmd)}) {
    EXPECT_EQ(whole.task(1).elements, 1'000'000);
    EXPECT_EQ(whole.actions.size(), cut.actions.size());
    EXPECT_THAT(notes_on(whole), ::testing::Not(Contains(HasSubstr("cuts"))));
  }
}

TEST(RacePlan, FinishesEachTaskBeforeItsBuffersAreUsedAgain) {
  for (const char* yaml : {"mode: default", "mode: ddp", "{mode: ddp, ddp_bucketed: true}", "mode: fsdp",
                           "{mode: fsdp, gemm_layers: 1}", "{mode: fsdp, shared_layer_weights: true}"}) {
    const Schedule schedule = plan_from(yaml);
    std::set<int> busy = {schedule.task(Schedule::kBatchTask).buffers};
    int finished = 0;
    for (const auto& [kind, index] : schedule.actions) {
      if (kind == Action::Kind::kStart) {
        EXPECT_TRUE(busy.insert(schedule.task(index).buffers).second) << yaml;
      } else if (kind == Action::Kind::kFinish) {
        finished += static_cast<int>(busy.erase(schedule.task(index).buffers));
      }
    }
    EXPECT_EQ(finished, schedule.first_follow_up) << yaml;
  }
  EXPECT_EQ(plan_from("{mode: fsdp, simulate_compute: false}").first_follow_up, 1 + 3 * 26);
}

TEST(RacePlan, SaysWhichKeysHaveNoEffect) {
  const std::string yaml =
      "{mode: fsdp, iterations: 5, reuse_buffers: false, pin_memory: true, ddp_bucketed: true, optimizer: "
      "sgd, "
      "model_dim: 128, fsdp_shard_size: 5}";
  EXPECT_THAT(notes_on(plan_from(yaml, Hardware::kAmd)),
              ElementsAre("reuse_buffers has no effect here, as buffers are always reused",
                          "ddp_bucketed, optimizer have no effect in mode fsdp",
                          "model_dim has no effect with compute_type gemm"));
  EXPECT_THAT(notes_on(plan_from(yaml)), Contains("pin_memory has no effect on a CPU transport"));
  EXPECT_THAT(notes_on(plan_from("", Hardware::kAmd)), IsEmpty());
}

}  // namespace
}  // namespace paceline::race
