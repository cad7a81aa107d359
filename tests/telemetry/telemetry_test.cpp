#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>

#include "base/text.h"
#include "recorder/layout.h"
#include "stand_ins/gpu_monitors/devices.h"
#include "support/places.h"
#include "support/programs.h"
#include "trace/readers/reader.h"

namespace paceline::trace {
namespace {

using namespace paceline::testing;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::SizeIs;

std::string sampler_program() { return build_dir() / "libexec/paceline/paceline-telemetry"; }

std::vector<double> values_of(const std::deque<Counter>& counters, const std::string& name) {
  std::vector<double> values;
  for (const Counter& counter : counters) {
    if (counter.name != name) continue;
    for (const CounterSample& sample : counter.samples) values.push_back(sample.value);
  }
  return values;
}

class Telemetry : public ::testing::Test {
 protected:
  ~Telemetry() override {
    if (sampler_ != 0) stop(SIGKILL);
  }

  /// The stand-ins come before any real library.
  void start(const std::vector<std::string>& stand_ins, Environment environment = {}) {
    std::vector<std::string> folders;
    folders.reserve(stand_ins.size());
    for (const std::string& name : stand_ins) folders.push_back(build_dir() / "test-bin/stand-ins" / name);
    environment.insert({{"LD_LIBRARY_PATH", join(folders, ":")}, {"ROCM_PATH", ""}});
    const Descriptor output = open_to_write(scratch_ / "output");
    sampler_ = spawn({.arguments = {sampler_program(), folder_.path(), "--interval", "0.01"},
                      .environment = environment,
                      .output = output.get(),
                      .errors = output.get()});
  }

  ExitStatus stop(int signal) {
    kill(sampler_, signal);
    return wait_for(std::exchange(sampler_, 0));
  }

  EventTable read_so_far(EventTable table = {}) const {
    std::vector<fs::path> files(fs::directory_iterator(folder_.path()), {});
    std::erase_if(files, [](const fs::path& file) { return file.extension() != ".telemetry"; });
    read_telemetry(files, {}, table);
    return table;
  }

  std::vector<double> gpu_values(const std::string& name) const {
    return values_of(read_so_far().host_counters[host_name()], name);
  }

  TempDir folder_;
  TempDir scratch_;
  pid_t sampler_ = 0;
};

struct Vendor {
  std::string library;
  std::vector<std::string> stand_ins;
  std::string rocm_release;
};

class GpuTelemetry : public Telemetry, public ::testing::WithParamInterface<Vendor> {};
INSTANTIATE_TEST_SUITE_P(Vendors, GpuTelemetry,
                         ::testing::Values(Vendor{"NVML", {"nvml"}},
                                           Vendor{"AMD-SMI", {"amd_smi", "rocm_smi"}, "5.7"},
                                           Vendor{"AMD-SMI", {"amd_smi"}, "6.2"},
                                           Vendor{"AMD-SMI", {"amd_smi"}, "7.0"},
                                           Vendor{"ROCm-SMI", {"amd_smi", "rocm_smi"}, "none"}));

TEST_P(GpuTelemetry, AFailureLeavesOnlyAGapAndSamplesSurviveAKill) {
  const std::string& library = GetParam().library;
  const auto values = [&](const std::string& name) {
    return gpu_values("GPU " + name + " (" + library + ")");
  };
  start(GetParam().stand_ins, {{"STAND_IN_ROCM", GetParam().rocm_release}});
  ASSERT_TRUE(eventually([&] { return values("2 busy").size() >= 8; }));
  stop(SIGKILL);

  const auto steadily = [](double value) { return AllOf(SizeIs(::testing::Ge(8)), Each(value)); };
  for (const std::string device : {"0", "1"}) {
    EXPECT_THAT(values(device + " busy"), steadily(stand_in::kBusyPercent));
    EXPECT_THAT(values(device + " temperature"), steadily(stand_in::kDegrees));
    EXPECT_THAT(values(device + " memory"), steadily(stand_in::kUsedBytes));
  }
  EXPECT_THAT(values("0 power"), steadily(stand_in::kWatts));
  EXPECT_THAT(values("1 power"), SizeIs(0));
  EXPECT_THAT(values("2 busy"), steadily(stand_in::kBusyPercent));
  EXPECT_GT(values("2 memory").size(), values("2 busy").size() + stand_in::kFailedReadings);

  // The file itself, since the reader drops repeats.
  const std::string text = read_file(fs::directory_iterator(folder_.path())->path());
  const std::vector<std::string_view> lines = split(text, '\n');
  EXPECT_THAT(lines,
              Contains(HasSubstr(library + " does not report the metric \\\"power\\\" for GPU 1")).Times(1));
  EXPECT_THAT(lines, Contains(AllOf(HasSubstr("GPU 2 failed"), HasSubstr("GPU is lost"))).Times(1));
  EXPECT_EQ(read_file(scratch_ / "output"), "");
}

TEST_F(Telemetry, TheRealRocmSmiFailsWithOneWarningAndNoNoise) {
  if (fs::exists("/dev/kfd")) GTEST_SKIP() << "the library would start, as this machine has an AMD GPU";
  if (environment_variable("PACELINE_CONDA")) GTEST_SKIP() << "this needs Debian's ROCm-SMI";
  start({"nvml"});
  ASSERT_TRUE(eventually([&] { return !gpu_values("GPU 0 busy (NVML)").empty(); }));
  EXPECT_TRUE(stop(SIGTERM).ok());
  EXPECT_THAT(read_so_far().warnings(),
              Contains(HasSubstr("ROCm-SMI is installed but did not start (status 8")).Times(1));
  EXPECT_EQ(read_file(scratch_ / "output"), "");
}

/// A process that keeps a core busy, with the header that the recorder would write for it.
class BusyRank {
 public:
  /// `wrapper` may start it in a namespace, as its only child.
  explicit BusyRank(std::vector<std::string> wrapper = {}) {
    wrapper.insert(
        wrapper.end(),
        {"sh", "-c", R"(read -r stat </proc/self/stat; echo "$$ $stat" >"$0"; while :; do :; done)",
         scratch_ / "self"});
    child_ = spawn({.arguments = wrapper, .dies_with_parent = true});
  }
  ~BusyRank() {
    kill(child_, SIGKILL);
    wait_for(child_);
  }

  recorder::Header header() const {
    EXPECT_TRUE(eventually(
        [&] { return fs::exists(scratch_ / "self") && read_file(scratch_ / "self").ends_with('\n'); }));
    const std::string self = read_file(scratch_ / "self");
    const std::vector<std::string_view> fields = split(self, ' ');
    recorder::Header header{.version = recorder::kFormatVersion,
                            .pid = static_cast<int>(parse_integer(fields.at(0)).value()),
                            .start_time = static_cast<std::uint64_t>(parse_integer(fields.at(22)).value()),
                            .host = "container"};
    std::ranges::copy(recorder::kMagic, header.magic);
    std::ranges::copy(trim(read_file("/proc/sys/kernel/random/boot_id")), header.boot_id);
    return header;
  }

 private:
  TempDir scratch_;
  pid_t child_;
};

class RankTelemetry : public Telemetry {
 protected:
  void announce(const std::string& name, const recorder::Header& header) {
    folder_.write(name + recorder::kFileExtension, {reinterpret_cast<const char*>(&header), sizeof header});
  }

  /// Of the rank with this header.
  std::vector<double> values(const recorder::Header& header, const std::string& name) const {
    EventTable table;
    table.rank(0) = {.host = header.host, .pid = header.pid};
    return values_of(read_so_far(std::move(table)).rank(0).counters, name);
  }

  bool seen_busy(const recorder::Header& header) const {
    return eventually([&] {
      return std::ranges::any_of(values(header, "CPU"), [](double percent) { return percent > 5; });
    });
  }
};

TEST_F(RankTelemetry, OnlyThisMachinesRanksAreSampledEvenWhileTheGpuLibraryHangs) {
  start({"nvml"}, {{"STAND_IN_HANGS", "1"}});
  const BusyRank rank;
  const recorder::Header own = rank.header();
  recorder::Header elsewhere = own;
  elsewhere.host[0] = 'x';
  elsewhere.boot_id[0] = 'x';
  recorder::Header gone = own;
  gone.host[0] = 'y';
  gone.start_time -= 1;
  announce("xontainer-1-0", elsewhere);
  announce("yontainer-1-0", gone);
  announce("container-1-0", own);
  ASSERT_TRUE(seen_busy(own));
  EXPECT_TRUE(stop(SIGTERM).ok());
  EXPECT_THAT(values(own, "CPU"), Each(::testing::Le(200)));
  EXPECT_THAT(values(own, "resident memory"),
              AllOf(Not(SizeIs(0)), Each(AllOf(::testing::Gt(1e5), ::testing::Lt(1e8)))));
  EXPECT_THAT(values(elsewhere, "resident memory"), SizeIs(0));
  EXPECT_THAT(values(gone, "resident memory"), SizeIs(0));
}

TEST_F(RankTelemetry, ARankIsFoundInItsOwnPidNamespace) {
  if (run({"unshare", "--pid", "--fork", "true"}).status != 0)
    GTEST_SKIP() << "this user may not make a namespace";
  const BusyRank rank({"unshare", "--pid", "--kill-child"});
  ASSERT_EQ(rank.header().pid, 1);
  announce("container-1-0", rank.header());
  start({});
  EXPECT_TRUE(seen_busy(rank.header()));
}

TEST_F(Telemetry, ItEndsWithItsParent) {
  // The sampler holds the pipe open, so the output ends only when it does.
  const Ran ran = run({"sh", "-c", R"(("$0" "$1" 3>&1 & until [ -s "$1"/* ]; do sleep 0.05; done) | cat)",
                       sampler_program(), folder_.path()});
  EXPECT_EQ(ran.status, 0) << ran.err;
}

TEST_F(Telemetry, BadUsageAndAnUnwritableFolderAreErrors) {
  EXPECT_EQ(run({sampler_program()}).status, 2);
  EXPECT_THAT(run({sampler_program(), folder_.path(), "--interval", "0"}).err,
              HasSubstr("--interval must be"));
  EXPECT_EQ(run({sampler_program(), scratch_.write("file", "") / "below"}).status, 3);
}

TEST_F(Telemetry, TheReaderKeepsWhatIsSoundAndMergesWarnings) {
  const auto start_of = [](const std::string& host, int format = 1) {
    return R"({"paceline":"telemetry","format":)" + std::to_string(format) + R"(,"host":")" + host +
           "\"}\r\n{\"warning\":\"no power\"}\n";
  };
  const std::vector<fs::path> files{
      folder_.write("a", start_of("a") +
                             R"({"time_ns":1,"host":"a","pid":7,"rank":1,"cpu_percent":50})"
                             "\n" +
                             std::string(200'000, 'x') + "\n" +
                             R"({"time_ns":2,"host":"a","pid":8,"cpu_percent":60})"
                             "\n"
                             R"({"time_ns":3,"host":"a","pid":7,"rank":1,"cpu_percent":7)"),
      folder_.write("b", start_of("b")), folder_.write("c", start_of("c", 2))};
  EventTable table;
  for (const int rank : {0, 1}) table.rank(rank) = {.host = "a", .pid = 7};
  read_telemetry(files, {}, table);
  EXPECT_THAT(values_of(table.rank(1).counters, "CPU"), ElementsAre(50));
  EXPECT_THAT(table.rank(0).counters, SizeIs(0));
  EXPECT_THAT(table.warnings(), ElementsAre(HasSubstr("left out 1 damaged line"), HasSubstr("format"),
                                            "telemetry on a and 1 other host: no power"));
}

}  // namespace
}  // namespace paceline::trace
