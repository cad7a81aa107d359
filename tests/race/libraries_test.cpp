#include <gmock/gmock.h>

#include "base/json.h"
#include "race/device/device.h"
#include "ranks.h"

namespace paceline::race {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;
using testing::TempDir;

fs::path built(const std::string& name) { return testing::build_dir() / "tests/stand_ins" / name; }

/// A virtual environment, and a folder of broken files that hide this machine's own GPU libraries.
class Wheels : public ::testing::Test {
 protected:
  Wheels() {
    EXPECT_EQ(testing::run({testing::plain_python(), "-m", "venv", "--without-pip", folder / "venv"}).status,
              0);
    site = fs::directory_iterator(folder / "venv/lib")->path() / "site-packages";
    for (const char* name : {"libcudart.so.13", "libcudart.so.12", "libcudart.so", "libnccl.so.2",
                             "libnccl.so", "libcublas.so.13", "libcublas.so.12", "libcublas.so"})
      folder.write(fs::path("system") / name, "");
    variables = {{"PATH", (folder / "venv/bin").string() + ":" + testing::plain_path()},
                 {"LD_LIBRARY_PATH", folder / "system"}};
    variables.merge(stand_in_gpus("", folder));
  }

  void install(const fs::path& path, const fs::path& library = built("nvidia/libnccl.so.2")) {
    make_directories((site / path).parent_path());
    fs::create_symlink(library, site / path);
  }

  /// For each name, "yes: DETAIL" or "no: DETAIL".
  std::map<std::string, std::string> doctor() {
    const Value report = parse_json(
        testing::run_paceline({"doctor", "--offline", "--json"}, variables, folder.path()).out, "the report");
    std::map<std::string, std::string> said;
    for (const Value& check : report["checks"].items())
      said[check["name"].text()] = (check["available"].boolean() ? "yes: " : "no: ") + check["detail"].text();
    return said;
  }

  void expect_race_on_gpus() {
    const Job job = run_processes(2, small({"--transport", "nccl"}), variables);
    EXPECT_THAT(job.statuses, Each(0)) << job.err;
    EXPECT_THAT(job.err, HasSubstr("products overlapped a collective"));
  }

  TempDir folder;
  fs::path site;
  Environment variables;
};

TEST_F(Wheels, NvidiasAreFoundByRaceAndDoctor) {
  EXPECT_THAT(doctor()["nccl"], Not(HasSubstr(folder.path())));
  for (const char* path : {"nvidia/cuda_runtime/lib/libcudart.so.12", "nvidia/nccl/lib/libnccl.so.2",
                           "nvidia/cu13/lib/libcublas.so.13"})
    install(path);
  expect_race_on_gpus();
  EXPECT_EQ(doctor()["nccl"], "yes: " + (site / "nvidia/nccl/lib/libnccl.so.2").string());
}

TEST_F(Wheels, AmdsAndPytorchsAreFoundToo) {
  if (fs::exists("/opt/rocm")) GTEST_SKIP() << "this machine's own ROCm comes before any wheel";
  for (const char* path : {"_rocm_sdk_core/lib/libamdhip64.so.7", "torch/lib/librccl.so",
                           "_rocm_sdk_libraries_gfx94X/lib/librocblas.so.5"})
    install(path);
  expect_race_on_gpus();
  EXPECT_EQ(doctor()["rccl"], "yes: " + (site / "torch/lib/librccl.so").string());
}

TEST_F(Wheels, AWheelsRcclIsNotMixedWithTheSystemsHip) {
  install("torch/lib/librccl.so");
  fs::create_symlink(built("amd/libamdhip64.so.7"), folder / "system/libamdhip64.so.7");
  EXPECT_THAT(doctor()["rccl"], Not(HasSubstr(folder.path())));
}

TEST_F(Wheels, ALibraryGetsWhatItNeedsFromAnotherWheel) {
  install("nvidia/nccl/lib/libnccl.so.2", built("librace_needy.so"));
  EXPECT_THAT(doctor()["nccl"], Not(HasSubstr(folder.path())));
  install("nvidia/other/lib/librace_driverless.so", built("librace_driverless.so"));
  EXPECT_THAT(doctor()["nccl"], StartsWith("yes: " + site.string()));
}

TEST_F(Wheels, NothingIsLoadedFromTheWorkingFolder) {
  install(folder / "nvidia/nccl/lib/libnccl.so.2");
  EXPECT_THAT(doctor()["nccl"], Not(HasSubstr(folder.path())));
}

TEST_F(Wheels, ARuntimeThatTheDriverRefusesGivesWayToAnOlderOne) {
  install("nvidia/cu13/lib/libcudart.so.13", built("librace_driverless.so"));
  for (const char* name : {"libcudart.so.12", "libnccl.so.2", "libcublas.so.12"})
    install(fs::path("torch/lib") / name);
  expect_race_on_gpus();
}

TEST_F(Wheels, AMissingDriverIsNamedAndIsNoUserError) {
  if (has_gpu_driver()) GTEST_SKIP() << "this machine has a GPU's driver";
  fs::remove(folder / "system/libcudart.so.13");
  fs::create_symlink(built("librace_driverless.so"), folder / "system/libcudart.so.13");
  folder.write("workload.yaml", "{workload: race, config: {transport: nccl}}");
  folder.write("command.yaml",
               to_json(Value::map({{"ranks", 2},
                                   {"command", Value::List{testing::paceline_program().string(), "race",
                                                           "--transport", "nccl"}}})));
  for (const std::string name : {"workload", "command"}) {
    testing::run_paceline({"run", name + ".yaml", "--out", name}, variables, folder.path());
    const Value cause =
        testing::read_json(folder / name / "result.json")["cases"].items().at(0)["causes"].items().at(0);
    EXPECT_EQ(cause["cause"].text(), "unknown") << name;
    EXPECT_THAT(cause["evidence"].text(), HasSubstr("this machine has no NVIDIA driver")) << name;
  }
}

TEST_F(Wheels, DoctorTellsRocmSmiFromAmdSmi) {
  fs::create_symlink(built("librace_driverless.so"), folder / "system/librocm_smi64.so");
  auto said = doctor();
  EXPECT_THAT(said["rocm-smi"], StartsWith("yes: "));
  EXPECT_THAT(said["amd-smi"], Not(HasSubstr("rocm_smi")));
}

}  // namespace
}  // namespace paceline::race
