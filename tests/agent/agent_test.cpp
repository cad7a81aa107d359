#include <fcntl.h>
#include <unistd.h>

#include "agent/node/hardware.h"
#include "agent/node/watches.h"
#include "agent/requests.h"
#include "agent/streams/channel.h"
#include "base/json.h"
#include "support/expectations.h"
#include "support/places.h"

constexpr std::string_view kWithheld = "withheld";

/// Stands in for a control group, which answers EPERM for a device that it withholds. Here such a device is a
/// file of just this size under a folder dev/.
extern "C" int access(const char* name, int type) noexcept {
  std::error_code absent;
  const bool is_withheld = type != F_OK && std::string_view(name).find("/dev/") != std::string_view::npos &&
                           std::filesystem::file_size(name, absent) == kWithheld.size();
  if (!is_withheld) return faccessat(AT_FDCWD, name, type, 0);
  errno = EPERM;
  return -1;
}

namespace paceline::agent {
namespace {

TEST(Gpus, CountsTheAmdDevicesThatAreReallyThere) {
  const testing::TempDir root;
  const std::string nodes = "sys/class/kfd/kfd/topology/nodes/";
  root.write(nodes + "0/properties", "cpu_cores_count 64\nsimd_count 0\n");
  for (const std::string minor : {"128", "129", "130"}) {
    root.write(fs::path(nodes) / minor / "properties",
               "simd_count 1216\ngfx_target_version 90010\ndrm_render_minor " + minor + "\n");
    root.write("sys/class/drm/renderD" + minor + "/device/mem_info_vram_used", "3145728\n");
  }
  root.write("dev/dri/renderD128", "");
  root.write("dev/dri/renderD130", "");
  const Gpus gpus = find_gpus({}, root.path());
  EXPECT_EQ(gpus.vendor, "amd");
  EXPECT_EQ(gpus.models, (std::vector<std::string>{"gfx90a", "gfx90a"}));
  EXPECT_EQ(find_gpus({{"ROCR_VISIBLE_DEVICES", "1"}}, root.path()).count, 1);
  EXPECT_EQ(vram_used_mib(root.path()), 9);
}

TEST(Gpus, FollowsNvidiasVisibleDevices) {
  const testing::TempDir root;
  EXPECT_EQ(find_gpus({}, root.path()).count, 0);
  for (const char* name : {"nvidiactl", "nvidia-uvm", "nvidia0", "nvidia1", "nvidia2"})
    root.write(fs::path("dev") / name, "");
  EXPECT_EQ(find_gpus({{"HIP_VISIBLE_DEVICES", "0"}}, root.path()).count, 3);
  EXPECT_EQ(find_gpus({{"CUDA_VISIBLE_DEVICES", "0,2,-1,1"}}, root.path()).count, 2);
  EXPECT_EQ(find_gpus({{"CUDA_VISIBLE_DEVICES", ""}}, root.path()).count, 0);
}

TEST(Gpus, CountsMigInstancesBeyondTheNumberOfGpus) {
  const testing::TempDir root;
  for (const char* name : {"nvidiactl", "nvidia0"}) root.write(fs::path("dev") / name, "");
  EXPECT_EQ(find_gpus({{"CUDA_VISIBLE_DEVICES", "MIG-a1,MIG-b2,MIG-GPU-c3/1/0"}}, root.path()).count, 3);
  EXPECT_EQ(find_gpus({{"CUDA_VISIBLE_DEVICES", "0,1,2"}}, root.path()).count, 1);
}

TEST(Gpus, LeavesOutNvidiaDevicesThatAControlGroupWithholds) {
  const testing::TempDir root;
  root.write("dev/nvidiactl", "");
  root.write("dev/nvidia0", kWithheld);
  EXPECT_EQ(find_gpus({{"CUDA_VISIBLE_DEVICES", "0"}}, root.path()).count, 0);
  root.write("dev/nvidia1", "");
  EXPECT_EQ(find_gpus({}, root.path()).count, 1);
}

TEST(Snapshot, HoldsTuningVariablesButNoSecret) {
  const Value snapshot =
      environment_snapshot({{"NCCL_ALGO", "Ring"}, {"NVIDIA_API_KEY", "abcdefgh"}, {"HOME", "/h"}});
  EXPECT_EQ(to_json(snapshot["variables"]), R"({"NCCL_ALGO":"Ring"})");
}

TEST(Expansion, HappensOnceAndOnlyWhereAskedFor) {
  const Environment variables = {{"A", "$B 'q'"}, {"B", "no"}, {"PATH", "/usr/bin:/bin"}};
  const auto resolved = [&](Text::Kind kind, const char* text) {
    return resolve({kind, text}, variables, {{"S", "v"}}, {});
  };
  EXPECT_EQ(resolved(Text::Kind::kLiteral, "$A"), "$A");
  EXPECT_EQ(resolved(Text::Kind::kExpand, "${A}|${NONE}|$${A}|$A"), "$B 'q'||${A}|$A");
  EXPECT_EQ(resolved(Text::Kind::kShell, "\"$A\" * $(echo x)\nEND_OF_VALUE\n\\"),
            "\"$B 'q'\" * x\nEND_OF_VALUE\n\\");
  EXPECT_EQ(resolved(Text::Kind::kSecret, "S"), "v");
  EXPECT_THROW(resolved(Text::Kind::kShell, "${NONE:?is needed}"), RunError);
}

TEST(IdleWatch, NeedsTwoSignsAfterTheGracePeriod) {
  const auto idle_after = [](double seconds, bool prints, bool reads, std::optional<std::int64_t> gpu) {
    IdleWatcher watcher({.grace = 60, .window = 30});
    for (std::uint64_t now = 5; static_cast<double>(now) <= seconds; now += 5) {
      watcher.look(static_cast<double>(now), {prints ? now : 0, reads ? now : 0, gpu});
    }
    return watcher.went_idle();
  };
  EXPECT_FALSE(idle_after(55, false, false, 0));
  EXPECT_TRUE(idle_after(60, false, false, 100));
  EXPECT_TRUE(idle_after(60, false, true, 0));
  EXPECT_FALSE(idle_after(600, false, true, std::nullopt));
  EXPECT_FALSE(idle_after(600, true, true, 0));
}

TEST(KernelLog, KeepsOnlyWhatConcernsGpus) {
  EXPECT_TRUE(concerns_gpus("NVRM: Xid (PCI:0000:3b:00): 79"));
  EXPECT_TRUE(concerns_gpus("pcieport 0000:00:01.0: AER: Fatal error received"));
  EXPECT_FALSE(concerns_gpus("eth0: link up"));
}

TEST(Channel, ANodeCannotWriteOutsideItsTrialsFolder) {
  const testing::TempDir dir;
  for (const char* name : {"../x", "a/../../x", "/x", ""}) {
    EXPECT_THROW(receive_file(Value::map({{"file", name}, {"size", 0}}), -1, dir / "trial"), RunError)
        << name;
  }
}

}  // namespace
}  // namespace paceline::agent
