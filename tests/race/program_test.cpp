#include <gmock/gmock.h>

#include <csignal>

#include "base/documents/yaml.h"
#include "ranks.h"

namespace paceline::race {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using testing::Ran;
using testing::TempDir;
using Words = std::vector<std::string>;

Words headlines(const std::string& json) {
  Words all;
  for (const Finding& finding : report_from(json).findings) all.push_back(headline(finding));
  return all;
}

Ran under(Words launcher, const Words& arguments, const Environment& more = {}) {
  launcher.insert(launcher.end(), {testing::paceline_program(), "race"});
  launcher.insert(launcher.end(), arguments.begin(), arguments.end());
  Environment environment = more;
  environment.merge(testing::open_mpi_environment());
  return testing::run(launcher, environment);
}

TEST(RaceCommand, WithoutALauncherShowsHowToStart) {
  const Ran ran = testing::run_paceline({"race"});
  EXPECT_EQ(ran.status, 2);
  EXPECT_THAT(ran.err, HasSubstr("mpirun -n 4 paceline race"));
}

TEST(RaceCommand, RefusesBadSettingsBeforeAnythingStarts) {
  const TempDir folder;
  const std::string file = folder.write("race.yaml", "\xEF\xBB\xBFmode: fsdp\r\ndtype: bf61\r\n");
  const std::vector<std::pair<Words, std::string>> cases = {
      {{"--config", file}, file + ":2: dtype: \"bf61\" is not one of"},
      {{"--config", file, "--set", "dtype=fp16", "--set", "gem_size=1"}, "paceline: gem_size: unknown key"},
      {{"--config", folder / "absent.yaml"}, "No such file"},
      {{"--mode", "fdsp"},
       "paceline: mode: \"fdsp\" is not one of default, ddp, fsdp (did you mean \"fsdp\"?)"},
      {{"--iterations", "0"}, "--iterations"},
      {{"--set", "gemm_size"}, "--set: expected KEY=VALUE"},
      {{"--inject", "kind=stale"}, "\"rank\" is required"},
      {{"--inject", "{kind: stale, rank: 1, sied: link}"}, "did you mean \"side\""}};
  for (auto [arguments, message] : cases) {
    arguments.insert(arguments.begin(), "race");
    const Ran ran = testing::run_paceline(arguments);
    EXPECT_EQ(ran.status, 2);
    EXPECT_THAT(ran.err, HasSubstr(message));
  }
}

TEST(RaceCommand, DefaultsPassAndPrintForAPerson) {
  const Job job = run_processes(2, {}, {{"CUDA_VISIBLE_DEVICES", ""}, {"ROCR_VISIBLE_DEVICES", ""}});
  EXPECT_THAT(job.statuses, Each(0)) << job.err;
  EXPECT_THAT(job.out, HasSubstr("PASSED: 50 of 50 iterations checked on 2 ranks"));
  EXPECT_THAT(job.err, HasSubstr("over tcp (CPU)"));
}

TEST(RaceCommand, LeavesItsReportInTheTrialFolder) {
  const TempDir trial;
  const Job job = run_processes(3, small({"--inject", "kind=stale,rank=2", "--set", "pin_memory=true"}),
                                {{kTrialDirVariable, trial.path()}});
  EXPECT_THAT(job.statuses, Each(1));
  EXPECT_THAT(headlines(job.out), ElementsAre("corruption by rank 2 (planted)"));
  EXPECT_EQ(read_file(trial / kWorkloadReportFile), job.out);
  EXPECT_THAT(job.err, HasSubstr("pin_memory has no effect on a CPU transport"));
  EXPECT_THAT(report_from(job.out).notes, ::testing::Contains(HasSubstr("pin_memory")));

  const Job lost = run_processes(2, small({}), {{kTrialDirVariable, trial / "absent"}});
  EXPECT_THAT(lost.statuses, ElementsAre(3, 0));
}

TEST(RaceCommand, KeepsTheSpellingOfAVariable) {
  const Words arguments = small({"--inject", "{kind: stale, rank: 1, unless_env: {A: on, B: 1.10}}"});
  EXPECT_THAT(run_processes(2, arguments, {{"A", "on"}, {"B", "1.10"}}).statuses, Each(0));
}

TEST(RaceCommand, RunsTheCorpusRecipes) {
  SKIP_WITHOUT_CORPUS();
  const TempDir folder;
  for (const std::string name :
       {"example-fsdp-smoke", "ainic-smoke", "ainic-gdr-flush-sdc", "ainic-sdc-stress-reproducer"}) {
    const Value recipe = read_document(testing::corpus_dir() / "aorta" / (name + ".yaml"));
    const std::string file = folder.write("race.yaml", to_yaml(recipe["workload_config"]));
    const Job job = run_processes(2, {"--config", file, "--iterations", "2", "--transport", "gloo"});
    EXPECT_THAT(job.statuses, Each(0)) << name << job.err;
  }
}

TEST(RaceBreakdown, AHungRankIsNamedAndAllRanksEnd) {
  for (const std::string rank : {"0", "2"}) {
    const Job job = run_processes(3, small({"--mode", rank == "0" ? "fsdp" : "ddp", "--inject",
                                            "kind=hang,rank=" + rank, "--set", "timeout=2s"}));
    EXPECT_THAT(job.statuses, Each(1));
    EXPECT_THAT(headlines(job.out), ElementsAre("hang by rank " + rank + " (planted)"));
  }
}

TEST(RaceBreakdown, ACrashedRankIsNamedAndAllRanksEnd) {
  const Job job = run_processes(3, small({"--inject", "kind=crash,rank=1"}));
  EXPECT_THAT(job.statuses, ElementsAre(1, 128 + SIGABRT, 1));
  EXPECT_THAT(headlines(job.out), ElementsAre("crash by rank 1 (planted)"));
}

TEST(RaceBreakdown, RanksEndWhenTheStoreGoesWithRank0) {
  const Job job = run_processes(3, small({"--inject", "kind=crash,rank=0"}));
  EXPECT_THAT(job.statuses, ElementsAre(128 + SIGABRT, 1, 1));
  EXPECT_THAT(job.err, HasSubstr("which rank 0 serves"));
}

TEST(RaceUnderMpirun, PassesAndCatchesFaultsOverTcpAndMpi) {
  for (const std::string transport : {"tcp", "mpi"}) {
    for (const auto& [mode, dtype] : {std::pair{"default", "bf16"}, {"ddp", "fp32"}, {"fsdp", "fp16"}}) {
      // The first iteration is healthy, and each of the others has its own culprit.
      const Ran ran = under(
          {"mpirun.openmpi", "-n", "4"},
          small({"--transport", transport, "--mode", mode, "--set", std::string("dtype=") + dtype, "--set",
                 "stop_on_first_corruption=false", "--inject", "kind=bit_flip,rank=3,iteration=1", "--inject",
                 "kind=stale,rank=0,side=link,iteration=2", "--inject",
                 "kind=dropped_write,rank=2,side=receiver,iteration=3"}));
      EXPECT_EQ(ran.status, 1) << ran.err;
      EXPECT_THAT(headlines(ran.out),
                  ElementsAre("corruption by rank 3 (planted)", "corruption by rank 0 (planted)",
                              "corruption by rank 2 (planted)"))
          << transport << " " << mode;
    }
    const Ran ran = under({"mpirun.openmpi", "-n", "4"}, small({"--transport", transport}));
    EXPECT_EQ(ran.status, 0) << ran.err;
    EXPECT_EQ(report_from(ran.out).ranks, 4);
  }
}

TEST(RaceUnderMpirun, NamesARankThatHangsOverMpi) {
  const Ran ran = under({"mpirun.openmpi", "-n", "3"},
                        small({"--transport", "mpi", "--inject", "kind=hang,rank=1", "--set", "timeout=3s"}));
  EXPECT_EQ(ran.status, 1);
  EXPECT_THAT(headlines(ran.out), ElementsAre("hang by rank 1 (planted)"));
}

TEST(RaceUnderMpirun, SpeaksMpichsBinaryInterfaceToo) {
  for (const auto& [mode, dtype] : {std::pair{"default", "dtype=fp32"}, {"fsdp", "dtype=bf16"}}) {
    const Ran ran =
        under({"mpirun.mpich", "-n", "2"}, small({"--transport", "mpi", "--mode", mode, "--set", dtype}),
              {{"UCX_TLS", "self,sm"}});
    EXPECT_EQ(ran.status, 0) << ran.err;
    EXPECT_EQ(report_from(ran.out).iterations_done, 4);
  }
}

TEST(RaceUnderMpirun, RefusesMpiUnderAnotherLauncher) {
  Environment environment = testing::open_mpi_environment();
  environment["OMPI_MCA_ess_singleton_isolated"] = "1";
  environment["OMPI_MCA_orte_create_session_dirs"] = "0";
  const Job job = run_processes(2, small({"--transport", "mpi"}), environment);
  EXPECT_THAT(job.statuses, Each(3));
  EXPECT_THAT(job.err, HasSubstr("the launcher started 2 ranks"));
}

Job on_gpus(const std::string& vendor, Words arguments, Environment environment = {}) {
  const TempDir folder;
  arguments.insert(arguments.end(), {"--transport", "nccl"});
  environment.merge(stand_in_gpus(vendor, folder));
  return run_processes(3, small(arguments), environment);
}

TEST(RaceOnStandInGpus, OrdersItsStreamsAndStillOverlaps) {
  const std::vector<Words> variants = {
      {"--mode", "default", "--set", "dtype=fp32", "--set", "optimizer=adamw", "--set", "pin_memory=false"},
      {"--mode", "default", "--set", "same_stream_mode=true", "--set", "h2d_prefetch=true"},
      {"--mode", "ddp", "--set", "ddp_bucketed=true", "--set", "dtype=fp16"},
      {"--mode", "fsdp", "--set", "h2d_prefetch=true", "--set", "compute_type=transformer", "--set",
       "shared_layer_weights=true"}};
  for (const char* vendor : {"nvidia", "amd"}) {
    for (const Words& variant : variants) {
      const Job job = on_gpus(vendor, variant);
      EXPECT_THAT(job.statuses, Each(0)) << job.err;
      EXPECT_THAT(job.err, HasSubstr("over nccl (GPU)"));
      EXPECT_THAT(job.err, HasSubstr("products overlapped a collective, with GPU_MAX_HW_QUEUES=4"));
      EXPECT_THAT(job.err, Not(HasSubstr("stand-in: 0 products"))) << variant[1];
    }
  }
}

TEST(RaceOnStandInGpus, LeavesAMitigationsQueueCountAlone) {
  EXPECT_THAT(on_gpus("amd", {}, {{"GPU_MAX_HW_QUEUES", "2"}}).err, HasSubstr("GPU_MAX_HW_QUEUES=2"));
}

TEST(RaceOnStandInGpus, TheStandInWouldCatchAMissingWait) {
  for (const char* stream : {"0", "1", "2", "3"}) {
    const Job job = on_gpus("nvidia", {}, {{"STAND_IN_IGNORE_WAITS_OF_STREAM", stream}});
    EXPECT_THAT(job.err, HasSubstr("with no event between them")) << stream;
  }
}

TEST(RaceOnStandInGpus, CatchesPlantedFaults) {
  for (const char* mode : {"default", "ddp", "fsdp"}) {
    for (const char* fault :
         {"kind=bit_flip,rank=1", "kind=stale,rank=1,side=link", "kind=misroute,rank=1,side=receiver"}) {
      const Job job = on_gpus("nvidia", {"--mode", mode, "--inject", fault});
      EXPECT_THAT(job.statuses, Each(1)) << job.err;
      EXPECT_THAT(headlines(job.out), ElementsAre("corruption by rank 1 (planted)")) << mode << " " << fault;
    }
  }
}

TEST(RaceOnStandInGpus, CatchesAFaultOfTheLibraryItself) {
  for (const char* mode : {"default", "ddp", "fsdp"}) {
    const Job job = on_gpus("amd", {"--mode", mode}, {{"STAND_IN_LOSES_DATA_ON_RANK", "2"}});
    EXPECT_THAT(headlines(job.out), ElementsAre("corruption by rank 2")) << mode;
  }
}

TEST(RaceOnStandInGpus, AllRanksEndWhenOneCannotStart) {
  const std::vector<std::pair<Environment, std::string>> cases = {
      {{{"STAND_IN_GPUS", "0"}}, "needs a GPU"},
      {{{"STAND_IN_GPUS", "2"}}, "this node has 2 GPUs"},
      {{{"STAND_IN_INIT_FAILS_ON_RANK", "1"}}, "rank 1: ncclCommInitRank: invalid argument"}};
  for (const auto& [environment, message] : cases) {
    const Job job = on_gpus("nvidia", {}, environment);
    EXPECT_THAT(job.statuses, Each(3));
    EXPECT_THAT(job.err, HasSubstr(message));
  }
}

}  // namespace
}  // namespace paceline::race
