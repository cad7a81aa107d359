#include <cstring>

#include "base/json.h"
#include "base/lists.h"
#include "inspect/hardware/devices.h"
#include "inspect/hardware/kernel_lines.h"
#include "inspect/hardware/made_node.h"

namespace paceline::inspect {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::MadeNode;
using ::testing::Pair;

Health change_of(const Health& first, const Health& last) {
  HealthTally tally;
  tally.add(first, 0, true);
  tally.add(last, 10, true);
  return tally.over(10);
}

template <typename Member>
void put(std::string& table, std::size_t offset, Member member) {
  std::memcpy(table.data() + offset, &member, sizeof member);
}

std::string metrics_table(char revision) {
  std::string table(200, '\xff');
  table[2] = 1;
  table[3] = revision;
  return table;
}

TEST(XidLines, GiveTheCodeTheAddressAndTheProcess) {
  const auto named =
      parse_xid("[12.5] NVRM: Xid (PCI:0000:9B:00): 31, pid=7, name=python3, Ch 08, MMU Fault");
  EXPECT_EQ(named->code, 31);
  EXPECT_EQ(named->address, "0000:9b:00");
  EXPECT_EQ(named->process, "python3");
  EXPECT_EQ(parse_xid("NVRM: Xid (0000:03:00): 79, pid='<unknown>', name=<unknown>, gone")->process, "");
  const auto of_switch = parse_xid("nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32");
  EXPECT_TRUE(of_switch->is_switch);
  EXPECT_EQ(of_switch->is_fatal, false);
  EXPECT_EQ(parse_xid("nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30")->is_fatal, true);
  for (const char* line : {"", "NVRM: Xid (", "NVRM: Xid (PCI:0000:03:00): x,", "NVRM: loading (a): 5,",
                           "NVRM: Xid (PCI:0000:03:00): 99999999999999,"})
    EXPECT_FALSE(parse_xid(line)) << line;
}

TEST(Ports, GiveOnlyWhatGrewOrChangedDuringTheTrial) {
  const MadeNode node;
  const fs::path sick = node.add_port("mlx5_0");
  const fs::path reset = node.add_port("mlx5_1");
  node.add_port("mlx5_2", "1: DOWN");
  node.add_port("mlx5_3");
  const Health first = read_ports(node.path());
  node.write(sick / "counters/symbol_error", "530\n");
  node.write(sick / "state", "1: DOWN\n");
  node.write(reset / "counters/symbol_error", "3\n");
  fs::remove_all(node / "sys/class/infiniband/mlx5_3");

  const Health health = change_of(first, read_ports(node.path()));
  ASSERT_EQ(health.devices.size(), 4);
  EXPECT_EQ(health.devices[0].name, "mlx5_0 port 1");
  EXPECT_THAT(health.devices[0].counters, ElementsAre(Pair("symbol_error", 30)));
  EXPECT_THAT(health.devices[0].earlier_facts, ElementsAre(Pair("state", "ACTIVE")));
  EXPECT_THAT(health.devices[1].counters, IsEmpty());
  EXPECT_EQ(health.devices[1].fact("rate"), "400");
  EXPECT_EQ(health.devices[2].fact("rate"), "");
  EXPECT_EQ(health.devices[3].fact("lost"), "yes");
  EXPECT_THAT(health.unread, IsEmpty());
  EXPECT_EQ(health_from(parse_json(to_json(to_value(health)), "")), health);
}

TEST(Ports, SayWhenACounterIsFullOrAStateIsMissing) {
  const MadeNode node;
  node.write(node.add_port("mlx5_0") / "counters/link_downed", "255\n");
  fs::remove(node / node.add_port("mlx5_1") / "state");
  node.add_port("mlx5_2");
  node.write("sys/class/infiniband/mlx5_2/device/physfn", "");
  const Health health = read_ports(node.path());
  EXPECT_THAT(health.unread, ElementsAre("link_downed of mlx5_0 port 1 (the counter is full)",
                                         "the state of mlx5_1 port 1"));
  EXPECT_EQ(health.devices.size(), 2) << "a virtual function is no port of its own";
}

TEST(GpuFiles, KnowWhichGpusAreTheJobs) {
  const MadeNode node;
  for (int gpu = 0; gpu < 4; ++gpu) node.add_nvidia_gpu(gpu);
  fs::remove(node / "dev/nvidia0");
  const auto used = [&](const Environment& variables) {
    return mapped(those(GpuFiles(variables, node.path()).read(true).devices, &Device::is_in_use),
                  &Device::name);
  };
  EXPECT_THAT(used({}), ElementsAre("GPU 1", "GPU 2", "GPU 3"));
  EXPECT_THAT(used({{"CUDA_VISIBLE_DEVICES", "0,2"}}), ElementsAre("GPU 1", "GPU 3"));
  EXPECT_THAT(used({{"CUDA_VISIBLE_DEVICES", "GPU-2a"}}), ElementsAre("GPU 2"));
  EXPECT_THAT(used({{"CUDA_VISIBLE_DEVICES", "MIG-1"}}), ElementsAre("GPU 1", "GPU 2", "GPU 3"));
}

TEST(GpuFiles, FindANarrowLinkAboveASwitchButNotANarrowSlot) {
  const MadeNode node;
  node.add_amd_gpu(0, 4);
  node.add_amd_gpu(1, 8);
  node.write("sys/devices/pci0000:00/0000:00:01.0/max_link_width", "8\n");
  const Health health = GpuFiles({}, node.path()).read(true);
  EXPECT_EQ(health.devices[0].fact("pcie_width"), "4");
  EXPECT_EQ(health.devices[0].fact("pcie_full_width"), "16");
  EXPECT_EQ(health.devices[1].fact("pcie_width"), health.devices[1].fact("pcie_full_width"));
  EXPECT_THAT(health.unread, Contains("ECC counts (the driver gives none)"));
}

TEST(GpuFiles, ReadAmdsErrorsAndTheResidenciesOfItsThrottlers) {
  for (const auto& [revision, offset] : {std::pair('\6', std::size_t{32}), {'\7', 40}, {'\10', 40}}) {
    const MadeNode node;
    const fs::path gpu = node.add_amd_gpu(0);
    GpuFiles files({}, node.path());
    HealthTally tally;
    for (std::uint32_t second = 0; second <= 4; ++second) {
      std::string table = metrics_table(revision);
      put(table, offset,
          std::array<std::uint32_t, 6>{5000 + 1000 * second, 7, 250 * second, 9, 0, 800 * second});
      node.write(gpu / "gpu_metrics", table);
      node.write(gpu / "ras/umc_err_count", second < 4 ? "ue: 1\nce: 5\n" : "ue: 3\nce: 5\nde: 0\n");
      tally.add(files.read(second % 4 == 0), second, second % 4 == 0);
    }
    const Health health = tally.over(4);
    EXPECT_THAT(health.devices[0].throttled,
                ElementsAre(Pair("hardware", 0), Pair("heat", 0.8), Pair("power", 0.25)));
    EXPECT_THAT(health.devices[0].counters, ElementsAre(Pair("ecc_uncorrected", 2)));
    EXPECT_THAT(health.unread, IsEmpty());
  }
}

TEST(GpuFiles, ReadTheResidenciesInAmdsListOfAttributes) {
  const MadeNode node;
  const fs::path file = node.add_amd_gpu(0) / "gpu_metrics";
  const auto table_after = [](std::uint32_t rounds) {
    std::string table = metrics_table(9).substr(0, 8);
    const auto append = [&](std::uint64_t id, std::uint64_t type, auto value) {
      table.resize(table.size() + 8 + sizeof value);
      put(table, table.size() - 8 - sizeof value, type << 20 | id << 10 | 1);
      put(table, table.size() - sizeof value, value);
    };
    append(0, 2, std::uint16_t{60});
    append(7, 6, std::uint64_t{12345});
    append(9, 4, rounds);
    for (std::uint64_t id = 10; id <= 14; ++id) append(id, 4, id == 12 ? rounds / 2 : 0);
    return table;
  };
  GpuFiles files({}, node.path());
  node.write(file, table_after(1000));
  files.read(false);
  node.write(file, table_after(3000));
  EXPECT_THAT(files.read(false).devices[0].throttled,
              ElementsAre(Pair("hardware", 0), Pair("heat", 0.5), Pair("power", 0)));
  node.write(file, table_after(4000) + "more");
  EXPECT_THAT(files.read(false).unread, ElementsAre(HasSubstr("gpu_metrics 1.9")));
}

TEST(GpuFiles, BelieveAmdsHotspotBitOnlyOfAHotGpuAndGuessNoLayout) {
  const MadeNode node;
  const fs::path file = node.add_amd_gpu(0) / "gpu_metrics";
  const auto read = [&](const std::string& table) {
    node.write(file, table);
    return GpuFiles({}, node.path()).read(false);
  };
  std::string table = metrics_table(3);
  EXPECT_THAT(read(table).unread, ElementsAre(HasSubstr("gpu_metrics 1.3")));
  put(table, 112, std::uint64_t{1} << 36);
  put(table, 6, std::uint16_t{40});
  EXPECT_EQ(read(table).devices[0].throttled.at("heat"), 0);
  put(table, 6, std::uint16_t{104});
  EXPECT_EQ(read(table).devices[0].throttled.at("heat"), 1);
  EXPECT_THAT(read(table.substr(0, 115)).devices[0].throttled, IsEmpty());
  EXPECT_THAT(read(metrics_table(9)).unread, ElementsAre("throttling (not known in gpu_metrics 1.9)"));
}

TEST(HealthTally, WeighsEachSampleByItsTimeAndNeedsSeveral) {
  const auto reading = [](double heat) { return Health{{{.name = "GPU 0", .throttled = {{"heat", heat}}}}}; };
  HealthTally tally;
  tally.add(reading(1), 0, true);
  tally.add(reading(0), 1, false);
  EXPECT_THAT(tally.over(1).unread, ElementsAre("throttling (the trial was too short)"));
  EXPECT_THAT(tally.over(1).devices[0].throttled, IsEmpty());
  tally.add(reading(0), 2, false);
  tally.add(reading(1), 10, true);
  EXPECT_EQ(tally.over(10).devices[0].throttled.at("heat"), 0.8);
}

TEST(HealthTally, KeepsTheWidestLinkOfAGpuThatNarrowsItWhenIdle) {
  const auto reading = [](const char* lanes) {
    return Health{{{.name = "GPU 0", .facts = {{"pcie_width", lanes}}}}};
  };
  EXPECT_EQ(change_of(reading("16"), reading("1")).devices[0].fact("pcie_width"), "16");
  EXPECT_EQ(change_of(reading("1"), reading("16")).devices[0].fact("pcie_width"), "16");
}

}  // namespace
}  // namespace paceline::inspect
