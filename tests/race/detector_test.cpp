#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <numeric>

#include "race/report.h"
#include "race/watchdog.h"
#include "ranks.h"
#include "stats/random.h"

namespace paceline::race {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Ranks = std::vector<int>;

Schedule small_plan(const std::string& mode, int ranks, const std::string& dtype = "bf16") {
  return make_schedule(
      config_from("{simulate_compute: false, gemm_layers: 2, h2d_tensor_size: 256, "
                  "alltoall_tensor_size: 256, allreduce_tensor_size: 256, fsdp_shard_size: 256, mode: " +
                  mode + ", dtype: " + dtype + "}"),
      Hardware::kCpu, ranks);
}

int task_of(const Schedule& schedule, Operation operation) {
  return static_cast<int>(std::ranges::find(schedule.tasks, operation, &Task::operation) -
                          schedule.tasks.begin());
}

std::vector<std::byte> copy_of(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

TEST(RaceNumbers, HalfPrecisionAgreesWithTheCompiler) {
  for (std::uint32_t each = 0; each <= 0xFFFF; ++each) {
    const auto bits = static_cast<std::uint16_t>(each);
    const auto other = static_cast<std::uint16_t>(stats::mix(1, each));
    const float exact = static_cast<float>(std::bit_cast<_Float16>(bits)) +
                        static_cast<float>(std::bit_cast<_Float16>(other));
    std::uint16_t sum = 0;
    add(Dtype::kFloat16, &sum, &bits, &other, 1);
    if (std::isnan(exact)) {
      ASSERT_GT(sum & 0x7FFF, 0x7C00);
    } else {
      ASSERT_EQ(sum, std::bit_cast<std::uint16_t>(static_cast<_Float16>(exact))) << bits << " + " << other;
    }
  }
}

TEST(RaceNumbers, MultipliesInColumnMajorOrder) {
  const std::vector<float> left = {1, 2, 3, 4, 5, 6};
  const std::vector<float> right = {1, 0, 2};
  std::vector<float> result(2);
  multiply(Dtype::kFloat32, {2, 1, 3, 0.5, left.data(), right.data(), result.data()});
  EXPECT_THAT(result, ElementsAre(5.5, 7));
}

TEST(RacePayloads, SumsAreExactInAnyOrderAtAnyWorldSize) {
  const std::vector<std::pair<const char*, int>> worlds = {{"bf16", 2},  {"bf16", 7}, {"bf16", 16},
                                                           {"bf16", 23}, {"fp16", 3}, {"fp16", 17},
                                                           {"fp32", 5},  {"fp32", 19}};
  for (const auto& [dtype, ranks] : worlds) {
    const Schedule schedule = small_plan("default", ranks, dtype);
    const int task = task_of(schedule, Operation::kAllReduce);
    std::vector<std::vector<std::byte>> terms;
    terms.reserve(static_cast<std::size_t>(ranks));
    for (int rank = 0; rank < ranks; ++rank) {
      terms.push_back(copy_of(Payloads(schedule, rank, 9).at({3, task, Part::kInput, rank})));
    }
    const std::vector<std::byte> expected = copy_of(Payloads(schedule, 0, 9).at({3, task, Part::kOutput}));
    for (const auto& term : terms)
      EXPECT_NE(term, std::vector<std::byte>(term.size())) << "every rank must count";
    stats::Random random(1);
    for (int order = 0; order < 20; ++order) {
      auto partial = terms;
      for (; partial.size() > 1; partial.pop_back()) {
        random.shuffle(partial);
        add(schedule.config.dtype, partial[0].data(), partial[0].data(), partial.back().data(), 256);
      }
      ASSERT_EQ(partial[0], expected) << dtype << " on " << ranks;
    }
  }
}

TEST(RacePayloads, DifferByRankDestinationIterationAndLayer) {
  for (const char* mode : {"default", "fsdp"}) {
    const Schedule schedule = small_plan(mode, 5);
    std::set<std::vector<std::byte>> distinct;
    std::size_t count = 0;
    for (int rank = 0; rank < schedule.ranks; ++rank) {
      const Payloads payloads(schedule, rank, 1);
      for (int iteration = 0; iteration < 4; ++iteration) {
        for (int task = 0; task < schedule.first_follow_up; ++task) {
          const Part part = task == Schedule::kBatchTask ? Part::kOutput : Part::kInput;
          for (int chunk = 0; chunk < schedule.chunks(task, part); ++chunk, ++count) {
            distinct.insert(copy_of(payloads.at({iteration, task, part, rank, chunk})));
          }
        }
      }
    }
    EXPECT_EQ(distinct.size(), count) << mode;
  }
}

TEST(RacePayloads, HoldNothingThatLooksLikePoison) {
  for (const char* dtype : {"bf16", "fp16", "fp32"}) {
    const Schedule schedule = small_plan("default", 2, dtype);
    const Payloads payloads(schedule, 0, 1);
    for (const auto pool : {Payloads::kCopies, Payloads::kTerms, Payloads::kSums}) {
      std::vector<float> numbers(payloads.pool(pool).size() / width_of(schedule.config.dtype));
      to_floats(schedule.config.dtype, payloads.pool(pool).data(), numbers.data(), numbers.size());
      EXPECT_TRUE(std::ranges::all_of(numbers, [](float number) { return std::isfinite(number); })) << dtype;
    }
  }
}

TEST(RaceDamage, SeesEverySingleBit) {
  const Schedule schedule = small_plan("default", 3);
  const Payloads payloads(schedule, 1, 1);
  const Place place{7, task_of(schedule, Operation::kAllToAll), Part::kOutput, 1, 2};
  std::vector<std::byte> actual = copy_of(payloads.at(place));
  EXPECT_FALSE(inspect(schedule, payloads, place, actual));
  for (std::size_t bit = 0; bit < 8 * actual.size(); ++bit) {
    actual[bit / 8] ^= std::byte{1} << (bit % 8);
    const Damage damage = damage_from(to_value(inspect(schedule, payloads, place, actual).value()));
    ASSERT_EQ(damage.kind, "bit_flip");
    ASSERT_EQ(damage.offset, bit / 16);
    ASSERT_EQ(damage.expected ^ damage.actual, 1U << (bit % 16));
    actual[bit / 8] ^= std::byte{1} << (bit % 8);
  }
}

TEST(RaceDamage, TracesOneWrongCacheLineToItsOrigin) {
  const Schedule schedule = small_plan("fsdp", 3);
  const Payloads payloads(schedule, 1, 1);
  const int task = task_of(schedule, Operation::kAllGather);
  const Place place{7, task + 1, Part::kOutput, 1, 2};
  const auto describe = [&](Bytes source) {
    std::vector<std::byte> actual = copy_of(payloads.at(place));
    std::copy_n(&source[128], 64, &actual[128]);
    const Damage damage = inspect(schedule, payloads, place, actual).value();
    EXPECT_EQ(damage.offset, 64);
    EXPECT_EQ(damage.wrong_elements, 32);
    return damage.kind + ": " + damage.origin;
  };
  EXPECT_EQ(describe(payloads.at({6, task + 1, Part::kOutput, 1, 2})),
            "stale: the data of the iteration before");
  EXPECT_EQ(describe(payloads.at({7, task, Part::kOutput, 1, 2})), "stale: another layer's data");
  EXPECT_EQ(describe(payloads.at({7, task + 1, Part::kOutput, 1, 0})), "misroute: the data of chunk 0");
  EXPECT_EQ(describe(payloads.at(place).subspan(2)), "misroute: data from another offset");
  EXPECT_EQ(describe(std::vector(256, kPoison)), "dropped_write: ");
  EXPECT_EQ(describe(std::vector(256, std::byte{0})), "zeroed: ");
  EXPECT_EQ(describe(std::vector(256, std::byte{0x5A})), "wrong_value: ");
}

/// What ranks saw, made up without any transport.
class Scene {
 public:
  Scene(Operation operation, int ranks)
      : schedule_(small_plan(
            operation == Operation::kAllGather || operation == Operation::kReduceScatter ? "fsdp" : "default",
            ranks)),
        task_(task_of(schedule_, operation)) {}

  Scene& output(int chunk, const Ranks& observers, std::uint64_t digest = 1, int later = 0) {
    for (const int rank : observers)
      seen_.push_back({.place = {0, task_ + later, Part::kOutput, rank, chunk}, .digest = digest});
    return *this;
  }
  Scene& input(int rank) {
    seen_.push_back({.place = {0, task_, Part::kInput, rank}});
    return *this;
  }
  Scene& follow_up(int source, const Ranks& observers) {
    return output(source, observers, 1, schedule_.first_follow_up - task_);
  }

  std::vector<Ruling> rulings() const { return judge(schedule_, seen_); }
  Ranks culprits() const {
    std::set<int> all;
    EXPECT_FALSE(rulings().empty());
    for (const Ruling& ruling : rulings()) {
      EXPECT_NE(ruling.culprits.empty(), ruling.suspects.empty());
      all.insert(ruling.culprits.begin(), ruling.culprits.end());
    }
    return {all.begin(), all.end()};
  }

 private:
  Schedule schedule_;
  int task_;
  std::vector<Damage> seen_;
};

TEST(RaceBlame, GatherNamesTheSenderOrTheLoneReceiver) {
  const auto gather = [](int ranks) { return Scene(Operation::kAllGather, ranks); };
  EXPECT_EQ(gather(4).output(2, {0, 1, 3}).culprits(), Ranks{2});
  EXPECT_EQ(gather(4).output(2, {3}).culprits(), Ranks{3});
  EXPECT_EQ(gather(4).output(2, {2}).culprits(), Ranks{2});
  EXPECT_EQ(gather(4).output(2, {3}).output(0, {3}).culprits(), Ranks{3});
  EXPECT_EQ(gather(2).output(1, {0, 1}).culprits(), Ranks{1});
}

TEST(RaceBlame, GatherNamesNobodyWhenTheEvidenceFitsSeveral) {
  const auto gather = [](int ranks) { return Scene(Operation::kAllGather, ranks); };
  EXPECT_THAT(gather(2).output(1, {0}).culprits(), IsEmpty());
  EXPECT_EQ(gather(2).output(1, {0}).rulings().at(0).suspects, (Ranks{0, 1}));
  // A rank in the middle of a ring.
  EXPECT_THAT(gather(5).output(0, {3, 4}).culprits(), IsEmpty());
  EXPECT_THAT(gather(3).output(0, {1}, 7).output(0, {2}, 8).culprits(), IsEmpty());
  // A sender that damages another transmission each time.
  EXPECT_THAT(gather(4).output(0, {1}).output(0, {2}, 1, 1).culprits(), IsEmpty());
}

TEST(RaceBlame, AFaultyRankOnARingDoesNotFrameItsNeighbour) {
  // Rank 2 damages what it receives, and passes it on.
  Scene first_hop = Scene(Operation::kAllGather, 4).output(1, {2, 3, 0});
  EXPECT_TRUE(first_hop.rulings().at(0).presumed);
  EXPECT_THAT(Scene(first_hop).output(0, {2, 3}).culprits(), IsEmpty());
  EXPECT_THAT(Scene(first_hop).output(3, {2}).culprits(), IsEmpty());
  EXPECT_EQ(first_hop.follow_up(0, {2}).follow_up(1, {2}).culprits(), Ranks{2});
}

TEST(RaceBlame, AllToAllNeedsMoreThanOnePath) {
  const auto exchange = [] { return Scene(Operation::kAllToAll, 5); };
  EXPECT_THAT(exchange().output(1, {3}).culprits(), IsEmpty());
  EXPECT_EQ(exchange().output(1, {3}).input(1).culprits(), Ranks{1});
  EXPECT_EQ(exchange().output(1, {3, 4}).culprits(), Ranks{1});
  EXPECT_EQ(exchange().output(1, {3}).follow_up(2, {3}).culprits(), Ranks{3});
  // One bad cable.
  EXPECT_THAT(exchange().output(1, {3}).follow_up(1, {3}).follow_up(3, {1}).culprits(), IsEmpty());
  // Two bad senders, or two bad receivers.
  EXPECT_THAT(exchange().output(0, {2, 3}).output(1, {2, 3}).culprits(), IsEmpty());
  // Rank 2 hears from two bad senders, and is innocent.
  EXPECT_EQ(exchange().output(0, {2, 3, 4}).output(1, {2}).culprits(), Ranks{0});
}

TEST(RaceBlame, ASumNeedsItsContributorShown) {
  const Ranks all = {0, 1, 2, 3};
  EXPECT_THAT(Scene(Operation::kAllReduce, 4).output(0, all).culprits(), IsEmpty());
  EXPECT_EQ(Scene(Operation::kAllReduce, 4).output(0, all).input(2).culprits(), Ranks{2});
  EXPECT_EQ(Scene(Operation::kAllReduce, 4).output(0, all).follow_up(1, {0, 3}).culprits(), Ranks{1});
  EXPECT_EQ(Scene(Operation::kAllReduce, 4).output(0, {3}).culprits(), Ranks{3});
  EXPECT_THAT(Scene(Operation::kAllReduce, 2).output(0, {1}).culprits(), IsEmpty());
  EXPECT_THAT(Scene(Operation::kReduceScatter, 4).output(0, {3}).culprits(), IsEmpty());
  EXPECT_EQ(Scene(Operation::kReduceScatter, 4).output(0, {3}).input(0).culprits(), Ranks{0});
}

TEST(RaceRollCall, NamesARankOnlyWhenItStandsAlone) {
  const Answer waits{.collectives_issued = 9, .waiting = true};
  const Answer behind{.collectives_issued = 7};
  const Answer ahead{.collectives_issued = 9};
  const Answer failed{.collectives_issued = 5, .error = "connection closed"};
  const auto headline_of = [](const std::vector<std::optional<Answer>>& answers) {
    return headline(judge_roll_call(answers, 1));
  };
  EXPECT_EQ(headline_of({waits, behind, waits}), "hang by rank 1");
  EXPECT_EQ(headline_of({waits, waits, std::nullopt}), "hang by rank 2");
  EXPECT_EQ(headline_of({failed, std::nullopt, waits}), "crash by rank 1");
  EXPECT_EQ(headline_of({waits, waits, waits}), "hang, rank unknown");
  EXPECT_EQ(headline_of({waits, ahead, waits}), "hang, rank unknown");
  EXPECT_EQ(headline_of({behind, behind, waits}), "hang, rank unknown");
  EXPECT_EQ(headline_of({failed, waits, waits}), "crash, rank unknown");
  EXPECT_EQ(headline_of({failed, std::nullopt, std::nullopt}), "crash, rank unknown");
}

}  // namespace
}  // namespace paceline::race
