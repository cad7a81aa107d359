#include <gmock/gmock.h>

#include <csignal>

#include "base/json.h"
#include "base/text.h"
#include "testbeds/bed.h"

namespace paceline::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class OnEveryTarget : public ::testing::TestWithParam<std::string> {
 protected:
  void TearDown() override {
    EXPECT_TRUE(eventually([&] { return bed->leftovers().empty(); })) << bed->leftovers();
  }

  /// As a power cut would.
  void lose_second_node(const ClusterRun& run) const {
    if (GetParam() == "Kubernetes") {
      bed->sh("kubectl delete pod -l batch.kubernetes.io/job-completion-index=1 --force --wait=false");
      return;
    }
    const std::string node = GetParam() == "Ssh" ? "host2" : "node2";
    // Paceline is held, so that it finds the host back when it tries again.
    run.signal(SIGSTOP);
    bed->control("kill_node", node);
    if (GetParam() == "Ssh") {
      bed->sh("rm -rf tmp/host2/paceline-*");
      bed->control("start_node", node);
    } else {
      // What the controller does by itself after five minutes.
      bed->sh("scontrol update nodename=node2 state=down reason=dead");
    }
    run.signal(SIGCONT);
  }

  std::shared_ptr<Bed> bed = Bed::of(GetParam());
};

TEST_P(OnEveryTarget, RacePassesAndAPlantedHangIsBlamedOnItsRank) {
  // The first case waits for its slow rank for longer than the hang timeout, but keeps moving.
  ClusterRun run(*bed, R"(
workload: race
nodes: 2
ranks_per_node: 2
trace: true
hang_timeout: 4s
config: {iterations: 12, simulate_compute: false}
cases:
  - {name: baseline, config: {inject: {kind: slow, rank: 1, delay: 500ms}}}
  - {name: hang, hang_warning: 2s, config: {inject: {kind: hang, rank: 3, iteration: 2}}}
)");
  ASSERT_EQ(run.finish(), 1) << run.said();
  EXPECT_EQ(run.counts(0), "1/0/0") << run.said();
  const Value slow = run.result(0)["findings"];
  ASSERT_EQ(slow.items().size(), 1U) << run.said();
  EXPECT_EQ(slow.items()[0]["kind"].text() + to_json(slow.items()[0]["ranks"]), "straggler[1]");
  EXPECT_EQ(run.counts(1), "0/1/0") << run.said();
  const Value findings = run.result(1)["findings"];
  ASSERT_EQ(findings.items().size(), 1U) << run.said();
  EXPECT_EQ(findings.items()[0]["kind"].text(), "hang") << run.said();
  EXPECT_EQ(to_json(findings.items()[0]["ranks"]), "[3]") << run.said();
  EXPECT_THAT(to_json(findings[0]["details"]["culprits"]), HasSubstr("Injector::disturb")) << run.said();
  // Where the trace is still on the nodes, stacks alone may not show that race's own transport is waiting.
  const Value warned = read_json(run.folder() / "trials/hang/1/hang.json");
  EXPECT_THAT(to_json(warned["findings"][0]["ranks"]),
              ::testing::AnyOf("[3]", GetParam() == "Slurm" ? "[3]" : "[]"));
  EXPECT_THAT(to_json(warned["stacks"]), HasSubstr("Injector::disturb"));
  EXPECT_TRUE(fs::exists(run.trial() / "trace/profile.node-1.json"));
  EXPECT_NE(read_json(run.trial() / "node-0.json")["host"], read_json(run.trial() / "node-1.json")["host"]);
}

TEST_P(OnEveryTarget, TextArrivesUnchangedAndSecretsAreNeverWritten) {
  const std::string odd = "a b'c\"d $(touch e) `f` $HOME ${g} $$ \\ %j /h/../i,j\nk\r\n#SBATCH é";
  const std::string secret = "s3cr3t 'value' $(x),y\nz-9f8e7d";
  const std::string script =
      R"(cd "$PACELINE_TRIAL_DIR"; printf '%s|' "$0" "$ODD" "$PACELINE_CASE" >seen.$RANK;)"
      R"( printf %s "$HF_TOKEN" >"$MARKS/secret.$RANK"; echo "token $HF_TOKEN")";
  ClusterRun run(*bed,
                 "nodes: 2\nname: " + to_json(odd) + "\ncases: [{name: " + to_json(odd) +
                     "}]\ncommand: " + to_json(Value::List{"sh", "-c", script, odd}) +
                     "\nenv:\n  ODD: " + to_json(odd) + "\n  HF_TOKEN: {secret: MY_TOKEN}\n",
                 "", {{"MY_TOKEN", secret}});
  ASSERT_EQ(run.finish(), 0) << run.said();
  const fs::path trial = fs::directory_iterator(run.folder() / "trials")->path() / "1";
  for (const std::string rank : {"0", "1"}) {
    EXPECT_EQ(read_file(trial / ("seen." + rank)), join({odd, odd, odd, ""}, "|"));
    EXPECT_EQ(read_file(run.marks() / ("secret." + rank)), secret);
    EXPECT_THAT(read_file(trial / ("rank-" + rank + ".out")), HasSubstr("token ****"));
  }
  EXPECT_THAT(run.said(), Not(HasSubstr("9f8e7d")));
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(run.folder())) {
    if (!entry.is_regular_file()) continue;
    EXPECT_THAT(read_file(entry), Not(HasSubstr("9f8e7d"))) << entry;
  }
}

TEST_P(OnEveryTarget, AFailedRankEndsTheOtherNodeAndBothKeepTheirLogs) {
  ClusterRun run(*bed, R"(
nodes: 2
command: [sh, -c, 'echo hello $RANK; touch $MARKS/$RANK; [ $RANK = 1 ] || exec sleep 999;
                   until [ -e $MARKS/0 ]; do sleep 0.1; done; exit 7']
after: [[sh, -c, 'sleep 1; echo cleaned']]
)");
  ASSERT_EQ(run.finish(), 1) << run.said();
  EXPECT_EQ(run.counts(), "0/1/0");
  EXPECT_THAT(run.said(), HasSubstr("rank 1 exited with 7"));
  for (const std::string node : {"0", "1"}) {
    EXPECT_EQ(read_file(run.trial() / ("rank-" + node + ".out")), "hello " + node + "\n");
    EXPECT_EQ(read_file(run.trial() / ("after1.node-" + node + ".out")), "cleaned\n");
  }
}

TEST_P(OnEveryTarget, ALostNodeIsNeitherAPassNorAFailureButIsTriedAgain) {
  // The first node's rank has succeeded by the time that the second is lost.
  ClusterRun run(*bed, R"(
nodes: 2
command: [sh, -c, 'echo $HF_TOKEN; echo >>$MARKS/$RANK; [ $RANK = 0 ] || [ $(wc -l <$MARKS/1) = 2 ] || sleep 999']
env:
  HF_TOKEN: hf_hidden
)");
  ASSERT_TRUE(run.started()) << run.said();
  lose_second_node(run);
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_THAT(run.said(), HasSubstr("trying again"));
  EXPECT_EQ(run.counts(), "1/0/0");
  EXPECT_EQ(run.starts(0), 2);
  EXPECT_EQ(run.starts(1), 2);
  EXPECT_THAT(read_file_end(run.trial() / "attempt-1/rank-1.out", 100), Not(HasSubstr("hf_hidden")));
  EXPECT_NE(read_json(run.trial() / "job.json")["id"], read_json(run.trial() / "attempt-1/job.json")["id"]);
}

TEST_P(OnEveryTarget, CtrlCLeavesNothingAndResumeRunsTheTrialAgain) {
  ClusterRun run(*bed, ClusterRun::waiting_job());
  ASSERT_TRUE(run.started()) << run.said();
  run.signal(SIGINT);
  ASSERT_EQ(run.finish(), 128 + SIGINT) << run.said();
  EXPECT_EQ(bed->leftovers(), "");
  EXPECT_EQ(run.counts(), "0/0/0");
  run.release();
  run.resume();
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_EQ(run.counts(), "1/0/0");
  EXPECT_EQ(run.starts(1), 2);
}

TEST_P(OnEveryTarget, ResumeAfterAKillPicksUpWhatCouldGoOn) {
  ClusterRun run(*bed, ClusterRun::waiting_job());
  ASSERT_TRUE(run.started()) << run.said();
  run.signal(SIGKILL);
  run.finish();
  const bool jobs_go_on = GetParam() != "Ssh";
  ASSERT_TRUE(eventually([&] { return bed->leftovers().empty() != jobs_go_on; }));
  run.resume();
  run.release();
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_EQ(run.counts(), "1/0/0");
  EXPECT_EQ(run.starts(0), jobs_go_on ? 1 : 2);
  EXPECT_EQ(read_file(run.trial() / "rank-1.out"), "done\n");
}

INSTANTIATE_TEST_SUITE_P(Beds, OnEveryTarget, ::testing::Values("Slurm", "Kubernetes", "Ssh"),
                         [](const auto& each) { return each.param; });

/// These targets share no storage with Paceline.
class OverStreams : public OnEveryTarget {};

TEST_P(OverStreams, ALostNodeLeavesItsOutputUpToThen) {
  ClusterRun run(*bed, R"(
nodes: 2
command: [sh, -c, 'echo so far; echo >>$MARKS/$RANK; [ $RANK = 0 ] || [ $(wc -l <$MARKS/1) = 2 ] || sleep 999']
)");
  ASSERT_TRUE(run.started()) << run.said();
  ASSERT_TRUE(eventually([&] { return size_or_zero(run.trial() / ".output-of-node-1/rank-1.out") > 0; }));
  lose_second_node(run);
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_EQ(read_file(run.trial() / "attempt-1/rank-1.out"), "so far\n");
}

TEST_P(OverStreams, TheHelpersGoOnceAndCompressedToAllNodesAtTheSameTime) {
  // This client notes what it is given, and passes none of it on until the other node's has been given some.
  const TempDir dir;
  const fs::path client = dir.write(GetParam() == "Ssh" ? "ssh" : "kubectl", R"END(#!/bin/bash
here=${0%/*}
PATH=${PATH#*:}
[[ $* == *paceline-wants-kit* ]] || exec "${0##*/}" "$@"
# ssh makes its output non-blocking, which tee could not bear on the same socket.
exec "${0##*/}" "$@" > >(cat) < <(tee "$here/sent.$$" | {
  until (($(find "$here" -name 'sent.*' -size +1 | wc -l) > 1)); do ((SECONDS < 30)) && sleep 0.1 || exit; done
  cat
})
)END");
  fs::permissions(client, fs::perms::owner_all);
  ClusterRun run(*bed, R"(
nodes: 2
command: [sh, -c, 'cd $PACELINE_HELPERS; [ paceline-race -ef paceline-agent ] &&
                   cat paceline-agent *.so $(find programs lib -type f) | wc -c']
)",
                 "", {{"PATH", dir.path().string() + ":" + bed->variables().at("PATH")}});
  ASSERT_EQ(run.finish(), 0) << run.said();
  const auto unpacked = parse_integer(trim(read_file(run.trial() / "rank-1.out"))).value();
  std::vector<std::int64_t> sent;
  for (const fs::path& file : folder_entries(dir.path())) {
    if (file != client) sent.push_back(static_cast<std::int64_t>(fs::file_size(file)));
  }
  EXPECT_THAT(sent, ::testing::AllOf(::testing::SizeIs(2), ::testing::Each(::testing::Lt(unpacked * 2 / 3))));
}

INSTANTIATE_TEST_SUITE_P(Beds, OverStreams, ::testing::Values("Kubernetes", "Ssh"),
                         [](const auto& each) { return each.param; });

TEST(Ssh, AHostOfAnotherArchitectureIsRefusedByNameBeforeAnyRankStarts) {
  const Bed bed("Ssh");
  // The host has a mount namespace of its own.
  bed.sh(R"(printf '#!/bin/sh\necho aarch64\n' >uname; chmod +x uname
            ssh -F ssh_config host2 mount --bind "$PWD/uname" /usr/bin/uname)");
  ClusterRun run(bed, ClusterRun::waiting_job());
  EXPECT_EQ(run.finish(), 3);
  EXPECT_THAT(run.said(), HasSubstr("host host2 is aarch64, and this Paceline is for x86_64"));
  EXPECT_EQ(run.starts(0), 0);
  EXPECT_TRUE(eventually([&] { return bed.leftovers().empty(); })) << bed.leftovers();
}

TEST(Ssh, AHostWithoutGzipOrThatDropsALoginStillGetsTheHelpers) {
  const Bed bed("Ssh");
  bed.sh("ssh -F ssh_config host1 'mkdir /tmp/bin; cd /usr/bin; cp sh head chmod mktemp rm /tmp/bin'");
  const TempDir dir;
  fs::permissions(dir.write("ssh", R"(#!/bin/bash
[[ $* == *' host2 '* ]] && mkdir "$0.dropped" 2>/dev/null && exit 255
exec /usr/bin/ssh "${@:1:$#-1}" "PATH=/tmp/bin:/$([[ $* == *' host2 '* ]] && echo usr/bin) ${*: -1}"
)"),
                  fs::perms::owner_all);
  ClusterRun run(bed, "nodes: 2\ncommand: [sh, -c, 'command -v gzip || echo none']", "",
                 {{"PATH", dir.path().string() + ":/usr/bin"}});
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_EQ(read_file(run.trial() / "rank-0.out"), "none\n");
  EXPECT_TRUE(fs::exists(dir / "ssh.dropped"));
}

TEST(Ssh, FilesOfOneNameFromTwoHostsAreBothKept) {
  const Bed bed("Ssh");
  ClusterRun run(bed, R"(
nodes: 2
trials: 2
command: 'cd $PACELINE_TRIAL_DIR; mkdir out; echo $RANK >out/result.csv; echo same >same.txt; ln -s /etc/passwd link'
)");
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_EQ(read_file(run.trial(2) / "out/result.csv"), "0\n");
  EXPECT_EQ(read_file(run.trial(2) / "out/result.node-1.csv"), "1\n");
  EXPECT_FALSE(fs::exists(run.trial(2) / "same.node-1.txt"));
  EXPECT_FALSE(fs::exists(run.trial(2) / "link"));
}

TEST(Ssh, AHostThatIsGoneForGoodStopsTheRunAndTheOtherHostsRanks) {
  const Bed bed("Ssh");
  ClusterRun run(bed, ClusterRun::waiting_job());
  ASSERT_TRUE(run.started()) << run.said();
  bed.control("kill_node", "host2");
  EXPECT_EQ(run.finish(), 3);
  EXPECT_THAT(run.said(), HasSubstr("the connection to host host2 was lost"));
  EXPECT_THAT(run.said(), HasSubstr("Connection refused"));
  EXPECT_THAT(bed.sh("ssh -F ssh_config host1 'cat /proc/[0-9]*/cmdline' | tr -d '\\0'"),
              Not(HasSubstr("MARKS")));
}

}  // namespace
}  // namespace paceline::testing
