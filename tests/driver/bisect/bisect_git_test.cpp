#include <algorithm>

#include "driver/runs.h"

namespace paceline::testing {
namespace {

/// The repository is in repo/, and the run in out/ beside it.
class GitBisect : public Runs {
 protected:
  void SetUp() override { sh("git init -q -b main ."); }

  Environment variables() const {
    return {{"GIT_CONFIG_GLOBAL", "/dev/null"},       {"GIT_AUTHOR_NAME", "A"},
            {"GIT_AUTHOR_EMAIL", "a@example.com"},    {"GIT_COMMITTER_NAME", "A"},
            {"GIT_COMMITTER_EMAIL", "a@example.com"}, {"XDG_CACHE_HOME", dir_ / "cache"},
            {"XDG_DATA_HOME", dir_ / "data"},         {"MARKS", dir_.path()}};
  }

  /// `save SUBJECT` commits everything.
  std::string sh(const std::string& script) const {
    make_directories(dir_ / "repo");
    const Ran ran =
        run({"bash", "-ec", "save() { git add -A; git commit -q --allow-empty -m \"$1\"; }\n" + script},
            variables(), dir_ / "repo");
    EXPECT_EQ(ran.status, 0) << ran.err;
    return std::string(trim(ran.out));
  }

  /// Commit N has the tag vN, and its number in the file src/number.
  void add_commits(int count) const {
    sh("mkdir src; for n in $(seq " + std::to_string(count) +
       "); do echo $n > src/number; save \"Step $n \\$(touch pwned)\"; git tag v$n; done");
  }

  /// Every name, time and byte of the work tree and of .git.
  std::string fingerprint() const {
    return sh("find . -printf '%p %m %T@ %l\\n' | sort; find . -type f -exec cksum {} + | sort");
  }

  Ran bisect(std::vector<std::string> arguments, const std::string& from = "", Environment more = {}) const {
    fs::remove_all(dir_ / "out");
    arguments.insert(arguments.begin(), {"bisect", "--out", dir_ / "out", "--seed", "1"});
    more.merge(variables());
    return run_paceline(arguments, more, dir_ / "repo" / from);
  }

  std::string hash(const std::string& revision) const { return sh("git rev-parse " + revision); }
};

TEST_F(GitBisect, FindsAFlakyCommitThroughAKillAndLeavesADirtyWorkTreeAlone) {
  add_commits(40);
  // The twelfth trial waits to be killed. Whether a trial fails follows from its commit's number and its own.
  dir_.write("repo/src/test.sh", R"sh(
echo >> "$MARKS/trials"
if [ "$(wc -l < "$MARKS/trials")" -eq 12 ]; then touch "$MARKS/waiting"; sleep 120; fi
echo litter > litter
n=$(cat built)
[ "$n" -lt 27 ] || [ $(( $(echo "$n $PACELINE_TRIAL" | sha256sum | cut -c1-6 | sed 's/^/0x/') % 100 )) -ge 35 ]
)sh");
  sh("echo staged > staged; git add staged; echo 1 > src/number");
  const std::string before = fingerprint();
  const Descriptor log = open_to_write(dir_ / "log");
  const pid_t pid = spawn(
      {.arguments = {paceline_program(), "bisect", "--git", "v1..HEAD", "--seed", "1", "--out", dir_ / "out",
                     "--build", "cp number built; cat number >> \"$MARKS/builds\"", "--", "sh", "test.sh"},
       .environment = variables(),
       .directory = dir_ / "repo/src",
       .output = log.get(),
       .errors = log.get(),
       .own_session = true,
       .dies_with_parent = true});
  EXPECT_TRUE(eventually([&] { return fs::exists(dir_ / "waiting"); }, 60)) << text_of("log");
  kill(pid, SIGKILL);
  wait_for(pid);
  EXPECT_TRUE(has_text(paceline({"status", "out"}).out, "paceline resume"));

  const Ran resumed = paceline({"resume", "out", "--junit", "junit.xml"}, variables());
  EXPECT_EQ(resumed.status, 1) << resumed.err;
  EXPECT_EQ(result()["first_bad"].text(), hash("v27")) << resumed.out;
  EXPECT_EQ(result()["bisect"]["last_good"].text(), hash("v26"));
  EXPECT_GE(result()["bisect"]["confidence"].number(), 0.95);
  EXPECT_EQ(fingerprint(), before);
  const std::string answer = "The first bad commit is " + hash("v27");
  for (const std::string& view : {resumed.out, text_of("out/report.md"), text_of("out/report.html"),
                                  text_of("junit.xml"), paceline({"status", "out"}).out})
    EXPECT_TRUE(has_text(view, answer));
  EXPECT_TRUE(has_text(resumed.out, "Step 27 $(touch pwned)"));
  const std::string builds = text_of("builds");
  EXPECT_EQ(std::ranges::count(split(builds, '\n'), "26"), 1);
}

TEST_F(GitBisect, SkipsWhatDoesNotBuildOrExitsWith125AndClearsUp) {
  add_commits(12);
  const std::string before = fingerprint();
  // Git sets these variables for its hooks and aliases.
  const Ran ran =
      bisect({"--git", "v1..", "--target", "{local: {parallel: 3}}", "--build", "! grep -qx 6 src/number",
              "--", "sh", "-c", "n=$(cat src/number); [ $n != 7 ] || exit 125; git status -s; [ $n -lt 7 ]"},
             "", {{"GIT_DIR", dir_ / "repo/.git"}, {"GIT_INDEX_FILE", dir_ / "repo/.git/index"}});
  EXPECT_EQ(ran.status, 1) << ran.err;
  EXPECT_TRUE(result()["first_bad"].is_null());
  EXPECT_EQ(result()["bisect"]["range"]["first"].text(), hash("v6")) << ran.out;
  EXPECT_EQ(result()["bisect"]["range"]["last"].text(), hash("v8"));
  EXPECT_EQ(result()["bisect"]["skipped"].items().size(), 2U);
  EXPECT_EQ(fingerprint(), before);
  EXPECT_TRUE(fs::is_empty(dir_ / "cache/paceline/checkouts"));
}

TEST_F(GitBisect, NamesAMergeAndThenTheCommitInsideIt) {
  sh("save root; git tag root; git checkout -q -b side; save s1; touch bug; save s2; git tag s2; save s3\n"
     "git checkout -q main; save m1; git merge -q --no-ff -m merge side; git tag merge; save m2");
  const Ran ran = bisect({"--git", "root..main", "--", "test", "!", "-e", "bug"});
  EXPECT_EQ(result()["first_bad"].text(), hash("merge")) << ran.out << ran.err;
  const std::string inner = hash("merge^").substr(0, 12) + ".." + hash("side");
  EXPECT_TRUE(has_text(ran.out, "--git " + inner));
  EXPECT_TRUE(has_text(bisect({"--git", inner, "--", "test", "!", "-e", "bug"}).err, "merge base"));
  EXPECT_EQ(result()["first_bad"].text(), hash("s2"));
}

TEST_F(GitBisect, ChecksOutEachCommitsSubmodule) {
  sh("git init -q ../lib; (cd ../lib; echo good > state; save one)\n"
     "git -c protocol.file.allow=always submodule -q add ../lib 'the lib'; save start; git tag start; save "
     "idle\n"
     "(cd 'the lib'; echo bad > state; save two); save bump; git tag bump; save later; rm -rf ../lib");
  const std::string before = fingerprint();
  const Ran ran = bisect({"--git", "start..HEAD", "--", "grep", "-q", "good", "the lib/state"});
  EXPECT_EQ(result()["first_bad"].text(), hash("bump")) << ran.out << ran.err;
  EXPECT_EQ(fingerprint(), before);
}

TEST_F(GitBisect, CdpathDoesNotLeadIntoTheUsersSubmodules) {
  sh("add() { git -c protocol.file.allow=always submodule -q add \"$MARKS/$1\" $1; }\n"
     "for name in lib inner; do git init -q ../$name; (cd ../$name; touch file; save one); done\n"
     "add lib; (cd lib; add inner; save two); save start; save later");
  const std::string before = fingerprint();
  bisect({"--git", "HEAD~..", "--max-trials", "2", "--", "test", "-e", "lib/inner/file"}, "",
         {{"CDPATH", dir_ / "repo"}});
  EXPECT_EQ(first_case()["passed"], 1);
  EXPECT_EQ(fingerprint(), before);
}

TEST_F(GitBisect, WritesNothingThroughALinkThatLeavesTheCheckout) {
  sh("mkdir real; echo true > real/test.sh; ln -s \"$PWD/real\" outward; ln -s real inward; save a; save b");
  const std::string before = fingerprint();
  bisect({"--git", "HEAD~..", "--keep", "outward/test.sh", "--", "true"});
  EXPECT_EQ(result()["bisect"]["verdict"], "untestable");
  EXPECT_TRUE(has_text(text_of("out/trials/" + hash("HEAD") + "/1/checkout.node-0.err"),
                       "outward/test.sh cannot be kept"));
  bisect({"--git", "HEAD~..", "--max-trials", "2", "--keep", "inward/test.sh", "--", "real/test.sh"});
  EXPECT_EQ(first_case()["passed"], 1);
  EXPECT_EQ(fingerprint(), before);
}

TEST_F(GitBisect, SweepsAwayOnlyOldCheckoutsOfItsOwn) {
  add_commits(2);
  sh("mkdir -p ../cache/paceline/checkouts; cd ../cache/paceline/checkouts\n"
     "mkdir bisect-notes bisect-0123456789abcdef; touch -d '9 days ago' *; mkdir bisect-fedcba9876543210");
  bisect({"--git", "v1..v2", "--max-trials", "2", "--", "true"});
  EXPECT_EQ(sh("ls ../cache/paceline/checkouts"), "bisect-fedcba9876543210\nbisect-notes");
}

TEST_F(GitBisect, FindsASlowCommitWithAKeptFileFetchingFromAUrl) {
  add_commits(30);
  sh("git clone -q --bare . ../served.git");
  dir_.write("repo/bench", R"sh(
echo "performance: $(( $(cat src/number) < 9 ? 1000 + PACELINE_TRIAL : 900 - PACELINE_TRIAL )) samples_per_second")sh");
  const Ran ran = bisect({"--git", "v1..v30", "--keep", "bench", "--goal", "{maximize: samples_per_second}",
                          "--repository", "file://" + (dir_ / "served.git").string(), "--scratch",
                          dir_ / "scratch", "--", "sh", "bench"});
  EXPECT_EQ(result()["first_bad"].text(), hash("v9")) << ran.out << ran.err;
  EXPECT_TRUE(has_text(ran.out, "samples_per_second is 0.89"));
  EXPECT_TRUE(fs::exists(dir_ / "scratch/paceline/checkouts"));
}

TEST_F(GitBisect, KeepsOnlySoManyCheckouts) {
  add_commits(20);
  // Every commit between the ends asks to be skipped, so all are checked out.
  bisect(
      {"--git", "v1..v20", "--", "sh", "-c",
       R"sh(ls -d ../*/ | wc -l >> "$MARKS/kept"; case $(cat src/number) in 1) exit 0;; 20) exit 1;; esac; exit 125)sh"});
  EXPECT_EQ(result()["bisect"]["range"]["cases"], 19);
  EXPECT_EQ(sh("sort -n ../kept | tail -1"), "12");
}

TEST_F(GitBisect, WithoutACheckoutTheJobGetsTheHashAndTheRunStaysOutOfTheWorkTree) {
  add_commits(6);
  const std::string before = fingerprint();
  const Ran ran = run_paceline({"bisect", "--git", "v1..v6", "--no-checkout", "--", "git", "merge-base",
                                "--is-ancestor", "{commit}", "v3"},
                               variables(), dir_ / "repo");
  EXPECT_TRUE(has_text(ran.out, "The first bad commit is " + hash("v4"))) << ran.err;
  EXPECT_EQ(fingerprint(), before);
  EXPECT_EQ(folder_entries(dir_ / "data/paceline/runs").size(), 1U);
}

TEST_F(GitBisect, ADryRunWritesNothingAndWarnsOfFilesThatACheckoutLacks) {
  add_commits(5);
  sh("echo > data.bin; echo 0 > src/number");
  const Ran ran =
      bisect({"--git", "v1..v5", "--dry-run", "--target", "slurm", "--", "cat", "data.bin", "src/number"});
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_TRUE(has_text(ran.out, "Bisects 5 commits"));
  EXPECT_TRUE(has_text(ran.out, "sbatch"));
  EXPECT_TRUE(has_text(ran.err, "data.bin is not tracked"));
  EXPECT_TRUE(has_text(ran.err, "src/number has changes"));
  EXPECT_FALSE(fs::exists(dir_ / "out") || fs::exists(dir_ / "cache"));
}

TEST_F(GitBisect, RefusesBadInputByName) {
  add_commits(3);
  dir_.write("pod.yaml", "command: [x]\nimage: app\ntarget: kubernetes");
  dir_.write("sweep.yaml", "command: [x]\nsweep: {A: [1, 2]}");
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases = {
      {{"--git", "v3..v1", "--", "true"}, "v1 comes before v3"},
      {{"--git", "v3..HEAD", "--", "true"}, "the same commit"},
      {{"--git", "v9..v1", "--", "true"}, "no commit \"v9\""},
      {{"--git", "v1", "--", "true"}, "expected GOOD..BAD"},
      {{"--git", "v1..v3"}, "with a command after --"},
      {{"--git", "v1..v3", "../pod.yaml"}, "cannot see this repository"},
      {{"--git", "v1..v3", "../sweep.yaml"}, "the commits are the cases"},
      {{"--git", "v1..v3", "--repository", "https://me:hunter2222@localhost/x", "--", "true"},
       "takes no password"},
      {{"../sweep.yaml", "--build", "make"}, "needs --git"},
      {{"../pod.yaml"}, "only one case"}};
  for (const auto& [arguments, message] : cases) {
    const Ran ran = bisect(arguments);
    EXPECT_EQ(ran.status, 2) << message;
    EXPECT_TRUE(has_text(ran.err, message));
    EXPECT_FALSE(fs::exists(dir_ / "out"));
  }
}

TEST_F(GitBisect, BisectsAPlainFilesSweepInItsListedOrder) {
  dir_.write("e.yaml", "command: test {size} -gt 20\ntrials: 3\nsweep: {size: [64, 48, 32, 16, 8]}");
  const Ran ran = bisect({"../e.yaml"});
  EXPECT_EQ(ran.status, 1) << ran.err;
  EXPECT_EQ(result()["first_bad"], "size=16");
}

}  // namespace
}  // namespace paceline::testing
