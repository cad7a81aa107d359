#include "driver/runs.h"

namespace paceline::testing {
namespace {

class FullDisk : public Runs {
 protected:
  void SetUp() override {
    make_directories(dir_ / "disk");
    if (run({"unshare", "-rm", "mount", "-t", "tmpfs", "none", dir_ / "disk"}).status != 0)
      GTEST_SKIP() << "cannot mount a small disk";
  }

  /// Three trials that print a metric last. The second does `mishap` before that, on its first attempt only.
  void write_experiment(const std::string& mishap, const std::string& settings = "") const {
    fs::remove(dir_ / "happened");
    dir_.write(
        "e.yaml",
        settings +
            "\ntrials: 3\ncommand: |\n  big=$PACELINE_TRIAL_DIR/big\n  echo 'performance: 1 speed'\n"
            "  if [ $PACELINE_TRIAL = 2 ] && [ $((RANK + 1)) = $WORLD_SIZE ] && mkdir happened 2>&-; then " +
            mishap + "; fi\n  echo 'performance: 7 speed'\n");
  }

  /// Runs `script` with a tmpfs of its own on disk/, and returns what it printed. Then the disk grows, and
  /// the run in disk/out must finish as if nothing had happened.
  std::string on_small_disk(const std::string& options, const std::string& script) const {
    Environment variables = open_mpi_environment();
    variables["P"] = paceline_program();
    const Ran ran = run(
        {"unshare", "-rm", "bash", "-c",
         "mount -t tmpfs -o " + options +
             " none disk || exit\n"
             R"sh(try() { "$P" "$@" 2>&1; echo "status $?, $(cat disk/out/journal.jsonl | grep -c '"event":"ended"') ended"; })sh"
             "\n" +
             script + R"sh(
                         mount --options-mode ignore -o remount,size=64m,nr_inodes=1000 disk
                         if grep -qsa '}$' disk/out/journal.jsonl; then "$P" resume disk/out; else "$P" run e.yaml --out disk/out; fi >&2 &&
                         rm -rf out && cp -r disk/out out)sh"},
        variables, dir_.path());
    EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
    const Value counts = first_case();
    EXPECT_EQ(counts["passed"].integer(), 3) << ran.out << ran.err;
    EXPECT_EQ(counts["failed"].integer() + counts["errors"].integer(), 0);
    EXPECT_EQ(counts["metrics"]["speed"]["median"].number(), 7);
    EXPECT_TRUE(text_of("out/trials/baseline/2/rank-0.out").ends_with("performance: 7 speed\n"));
    return ran.out;
  }
};

TEST_F(FullDisk, ATrialThatMeetsItIsNeverJudgedAndRunsAgain) {
  const std::string fill = "cat /dev/zero > $big 2>&-; ";
  // More than a pipe holds, so that some of it is lost for certain.
  const std::string passing_shortage = fill + "seq 100000 2>&-; rm $big";
  for (const auto& [mishap, settings] :
       std::vector<std::pair<std::string, std::string>>{{"yes", ""},
                                                        {"yes >&2", "nodes: 2"},
                                                        {passing_shortage, ""},
                                                        {passing_shortage, "launcher: mpirun\nranks: 2"},
                                                        {fill + "exit 1", ""},
                                                        {fill + "exit 0", ""},
                                                        {fill + "sleep 600", ""}}) {
    SCOPED_TRACE(mishap);
    SCOPED_TRACE(settings);
    write_experiment(mishap, settings);
    const std::string said = on_small_disk("size=2m", "try run e.yaml --out disk/out");
    EXPECT_TRUE(has_text(said, "No space left on device"));
    EXPECT_TRUE(has_text(said, "paceline resume disk/out\nstatus 3, 1 ended"));
  }
}

TEST_F(FullDisk, ResumingTooEarlyLosesNothing) {
  write_experiment("yes");
  const std::string said = on_small_disk("size=2m", R"sh("$P" run e.yaml --out disk/out >&2
                                                         try resume disk/out >&2; try resume disk/out)sh");
  EXPECT_TRUE(has_text(said, "No space left on device"));
  EXPECT_TRUE(has_text(said, "status 3, 1 ended"));
}

TEST_F(FullDisk, ReportsAreWholeOrAbsent) {
  write_experiment("true");
  const std::string said = on_small_disk("size=8m", R"sh("$P" run e.yaml --out disk/out >&2
      rm disk/out/re*; cat /dev/zero > disk/filler
      try resume disk/out; ls disk/out)sh");
  EXPECT_TRUE(has_text(said, "No space left on device"));
  EXPECT_TRUE(said.ends_with("status 3, 3 ended\nexperiment.yaml\njournal.jsonl\ntrials\n")) << said;
}

TEST_F(FullDisk, WhereverRoomRunsOutTheRunResumes) {
  write_experiment("true");
  std::vector<std::string> limits;
  for (const int kibibytes : {4, 8, 12, 76, 80, 140, 148, 152, 160})
    limits.push_back("size=" + std::to_string(kibibytes) + "k");
  for (int files = 2; files < 17; ++files) limits.push_back("size=8m,nr_inodes=" + std::to_string(files));
  for (const std::string& limit : limits) {
    SCOPED_TRACE(limit);
    const std::string said = on_small_disk(limit, "try run e.yaml --out disk/out");
    EXPECT_TRUE(has_text(said, "No space left on device"));
    EXPECT_TRUE(has_text(said, "status 3,"));
  }
}

TEST_F(Runs, OutputReachesItsFileWholeAndBeforeTheNextStep) {
  const Ran ran = run_file(R"yaml(
command: 'seq 200000; echo last > /dev/stdout'
after: ['[ "$(wc -l < "$PACELINE_TRIAL_DIR/rank-0.out")" = 200001 ]']
)yaml");
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
}

TEST_F(Runs, HundredsOfRanksFitTheUsualLimitOnOpenFiles) {
  dir_.write("e.yaml", "ranks: 300\ncommand: ['true']\n");
  const Ran ran = run({"bash", "-c", "ulimit -Sn 1024; \"$0\" run e.yaml --out out", paceline_program()}, {},
                      dir_.path());
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
}

}  // namespace
}  // namespace paceline::testing
