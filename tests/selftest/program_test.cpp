#include <gmock/gmock.h>

#include <csignal>

#include "base/text.h"
#include "base/units.h"
#include "selftest/selftest.h"
#include "transcript.h"

namespace paceline::selftest {
namespace {

using ::testing::Contains;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::Key;
using ::testing::Pair;
using testing::Ran;
using ::testing::SizeIs;
using testing::TempDir;

fs::path helper(const std::string& name) { return testing::build_dir() / "libexec/paceline" / name; }

fs::path write_script(const TempDir& folder, const fs::path& name, const std::string& text) {
  fs::path script = folder.write(name, "#!/bin/bash\n" + text + "\n");
  fs::permissions(script, fs::perms::owner_all);
  return script;
}

/// A copy of the installation whose job first runs `mischief`, as if Paceline had got something wrong.
fs::path install_with(const std::string& mischief, const TempDir& folder) {
  make_directories(folder / "bin");
  fs::copy_file(testing::paceline_program(), folder / "bin/paceline");
  write_script(folder, "libexec/paceline/paceline-selftest",
               mischief + "\nexec " + shell_quote(helper("paceline-selftest").string()) + " \"$@\"");
  for (const char* name : {"paceline-agent", "paceline-race", "paceline-telemetry", "libpaceline-recorder.so",
                           "selftest_pytorch_job.py"})
    fs::copy_file(helper(name), folder / "libexec/paceline" / name);
  return folder / "bin/paceline";
}

/// A job that notes its own process and a daemon's in `folder`, and neither ends nor heeds SIGTERM.
std::string stubborn_job(const TempDir& folder) {
  const std::string list = shell_quote((folder / "pids").string());
  return "trap '' TERM; (setsid sleep 300 & echo $! >>" + list + "); echo $$ >>" + list + "; exec sleep 300";
}

std::vector<pid_t> noted_processes(const TempDir& folder) {
  std::vector<pid_t> pids;
  const std::string text = read_file_end(folder / "pids", 4096);
  for (const std::string_view line : split(text, '\n')) {
    if (const auto pid = parse_integer(line)) pids.push_back(static_cast<pid_t>(*pid));
  }
  return pids;
}

void expect_all_gone(const TempDir& folder) {
  EXPECT_GE(noted_processes(folder).size(), 2);
  for (const pid_t pid : noted_processes(folder)) EXPECT_NE(kill(pid, 0), 0) << pid;
}

TEST(Selftest, PassesWithoutAGpuAndSkipsTheRestByName) {
  const TempDir folder;
  write_script(folder, "bin/python3", "exec " + testing::plain_python() + " -S \"$@\"");
  // The variables of a launcher around it must not lead its jobs astray.
  const Ran ran = run_only({}, folder,
                           {{"PATH", (folder / "bin").string() + ":" + testing::plain_path()},
                            {"CUDA_VISIBLE_DEVICES", ""},
                            {"ROCR_VISIBLE_DEVICES", ""},
                            {"PACELINE_HISTORY", folder / "history.db"},
                            {"RANK", "5"},
                            {"WORLD_SIZE", "8"},
                            {"MASTER_PORT", "none"}});
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
  auto checks = checks_by_grade(ran.out);
  EXPECT_THAT(checks, ElementsAre(Key("ok"), Key("skipped"))) << ran.out;
  for (const std::string platform : {"tcp/", "mpi/"}) {
    for (const char* name :
         {"healthy", "times", "sleeping-host", "stuck-after-all-to-all", "wrong-collective", "killed-rank",
          "straggler", "hang-timeout", "race-clean", "race-planted"})
      EXPECT_THAT(checks["ok"], Contains(platform + name));
  }
  EXPECT_THAT(checks["ok"], IsSupersetOf({"machine/node-check", "machine/link-check"}));
  EXPECT_THAT(checks["skipped"], IsSupersetOf({"nccl/stuck-device", "pytorch-gloo/watchdog"}));
  EXPECT_THAT(ran.out, HasSubstr("python3 has no PyTorch"));
  EXPECT_THAT(ran.out, HasSubstr("Nothing was checked on a GPU."));
  EXPECT_EQ(read_file(folder / "out/selftest.txt"), ran.out);
  EXPECT_FALSE(fs::exists(folder / "history.db"));
  EXPECT_THAT(testing::run_paceline({"diagnose", folder / "out/mpi/killed-rank/run"}).out,
              HasSubstr("crash by rank 1"));
}

TEST(Selftest, FollowsTheMpirunOnPath) {
  const TempDir folder;
  write_script(folder, "bin/mpirun", "exec mpirun.mpich \"$@\"");
  const Ran ran = run_only({"mpi/healthy", "mpi/killed-rank"}, folder,
                           {{"PATH", (folder / "bin").string() + ":" + testing::plain_path()}});
  EXPECT_THAT(checks_by_grade(ran.out), ElementsAre(Pair("ok", SizeIs(2)))) << ran.out;
}

TEST(Selftest, RunsRaceOnEitherVendorsStandIn) {
  for (const char* vendor : {"nvidia", "amd"}) {
    const TempDir folder;
    const Ran ran = run_only({"nccl/race"}, folder,
                             {{"LD_LIBRARY_PATH", testing::build_dir() / "tests/stand_ins" / vendor},
                              {"STAND_IN_DIR", folder.path()},
                              {"STAND_IN_GPUS", "8"},
                              {"CUDA_VISIBLE_DEVICES", ""}});
    EXPECT_THAT(checks_by_grade(ran.out), ElementsAre(Pair("ok", SizeIs(2)))) << ran.out;
  }
}

TEST(Selftest, ExitsWith1OnAWrongAnswer) {
  struct Row {
    const char* mischief;
    const char* check;
    const char* complaint;
  };
  for (const auto& [mischief, check, complaint] :
       std::vector<Row>{{R"(set -- "$1" 2 "${@:3}")", "tcp/sleeping-host",
                         "expected hang by rank 1, but got hang by rank 2"},
                        {R"(set -- "${@/die/warm-up}")", "tcp/killed-rank",
                         "expected crash by rank 1, but got no finding"},
                        {R"(set -- "${@/#sleep/die}")", "tcp/hang-timeout",
                         "expected the job to come as far as its fault, but got its end before"},
                        {R"([[ $LD_PRELOAD == *recorder* ]] && exit 7)", "tcp/healthy",
                         "expected the job to pass, as it does untraced, but got a failure"}}) {
    const TempDir folder;
    const Ran ran = run_only({check}, folder, {}, install_with(mischief, folder));
    EXPECT_EQ(ran.status, 1) << ran.out << ran.err;
    EXPECT_THAT(checks_by_grade(ran.out), ElementsAre(Pair("WRONG", ElementsAre(check))));
    EXPECT_THAT(ran.out, HasSubstr(complaint));
    EXPECT_THAT(ran.out, HasSubstr(std::string("; see out/") + check + "\n"));
  }
}

TEST(Selftest, TriesALongerHangTimeoutWhenTheJobIsStoppedWhileItStarts) {
  const TempDir folder;
  // In the first traced job alone, rank 2 makes a call that its peers never answer.
  const std::string mischief = "[[ $LD_PRELOAD == *recorder* && $OMPI_COMM_WORLD_RANK == 2 ]] && mkdir " +
                               shell_quote((folder / "strayed").string()) +
                               R"( && set -- "$1" "$2" all-to-all "${@:3}")";
  const Ran ran = run_only({"mpi/hang-timeout"}, folder, {}, install_with(mischief, folder));
  EXPECT_TRUE(fs::exists(folder / "strayed"));
  EXPECT_THAT(checks_by_grade(ran.out), ElementsAre(Key("ok"))) << ran.out;
  EXPECT_THAT(ran.out, ContainsRegex(R"(stopped after (9|[1-3][0-9]) s .* stopped it before its fault)"));
}

TEST(Selftest, DoesNotBlameTheTracerForAJobThatFailsWithoutIt) {
  const TempDir folder;
  const Ran ran = run_only({"tcp/s"}, folder, {}, install_with("echo broken >&2; exit 7", folder));
  EXPECT_EQ(ran.status, 3);
  EXPECT_THAT(checks_by_grade(ran.out), ElementsAre(Key("NOT RUN")));
  EXPECT_THAT(ran.out, HasSubstr("the job fails even untraced"));
  EXPECT_THAT(ran.out, HasSubstr("broken"));
}

TEST(Selftest, SkippingEverythingProvesNothing) {
  const TempDir folder;
  const Ran ran = run_only({"mpi"}, folder, {{"PATH", folder.path()}});
  EXPECT_EQ(ran.status, 3);
  EXPECT_THAT(ran.out, HasSubstr("no mpirun on PATH"));
}

TEST(Selftest, RefusesBadOptionsBeforeItWrites) {
  const TempDir folder;
  const Ran unknown = run_only({"tcp/stragler"}, folder);
  EXPECT_EQ(unknown.status, 2);
  EXPECT_THAT(unknown.err, HasSubstr("did you mean \"tcp/straggler\""));
  EXPECT_TRUE(fs::is_empty(folder.path()));

  folder.write("out/mine.txt", "");
  const Ran taken = run_only({}, folder);
  EXPECT_EQ(taken.status, 2);
  EXPECT_THAT(taken.err, HasSubstr("new or empty folder"));
}

TEST(Selftest, CtrlCStopsAllThatItStartedAndNothingElse) {
  const TempDir folder;
  const fs::path program = install_with(stubborn_job(folder), folder);
  // The shell leaves it a child that is not its own.
  const pid_t selftest =
      spawn({.arguments = {"bash", "-c", "sleep 300 & echo $! >other; exec \"$0\" selftest --only tcp >said",
                           program},
             .directory = folder.path(),
             .dies_with_parent = true});
  EXPECT_TRUE(testing::eventually([&] { return noted_processes(folder).size() == 6; }));
  kill(selftest, SIGINT);
  EXPECT_EQ(wait_for(selftest).code, 128 + SIGINT);
  expect_all_gone(folder);
  EXPECT_THAT(read_file(folder / "said"), HasSubstr("The traces so far are in paceline-runs/selftest-"));
  EXPECT_EQ(kill(static_cast<pid_t>(*parse_integer(trim(read_file(folder / "other")))), SIGKILL), 0);
}

TEST(Selftest, KeepsItsTimeLimitsWhenEverythingHangs) {
  const TempDir folder;
  const Settings settings{.installation = {write_script(folder, "paceline", stubborn_job(folder))},
                          .folder = folder / "out",
                          .checks = plan_checks({"tcp/race"}),
                          .check_seconds = 1,
                          .total_seconds = 6};
  std::string output;
  const double start = monotonic_seconds();
  EXPECT_EQ(run_selftest(settings, [&](const std::string& text) { output += text; }), 1);
  EXPECT_LT(monotonic_seconds() - start, 60);
  EXPECT_THAT(checks_by_grade(output), ElementsAre(Pair("NOT RUN", ElementsAre("tcp/race-planted")),
                                                   Pair("WRONG", ElementsAre("tcp/race-clean"))));
  EXPECT_THAT(output, HasSubstr("but got nothing within 2 s"));
  expect_all_gone(folder);
}

}  // namespace
}  // namespace paceline::selftest
