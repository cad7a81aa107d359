#include <gmock/gmock.h>

#include <cstdlib>

#include "agent/node/memory_kills.h"
#include "agent/streams/channel.h"
#include "agent/streams/output_feed.h"
#include "agent/streams/packing.h"
#include "agent/streams/pod_log.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "support/places.h"

namespace paceline::agent {
namespace {

/// What a pod's log holds after these pieces were written to rank-0.out.
std::string log_of(const std::vector<std::string>& pieces) {
  const testing::TempDir pod;
  const fs::path log = pod.write("trial.log", "");
  setenv("PACELINE_LOGGED_FOLDER", (pod / "trial").c_str(), 1);
  PodLog writer(pod / "trial/rank-0.out");
  PodLog(pod / "other/rank-0.out").write("from another trial\n");
  unsetenv("PACELINE_LOGGED_FOLDER");
  for (const std::string& piece : pieces) writer.write(piece);
  return read_file(log);
}

TEST(PodLog, RestoresAFileFromWhereverItsCopyEnds) {
  EXPECT_EQ(log_of({"a\nb"}), "rank-0.out:0: a\nrank-0.out:2+ b\\\n");
  const std::vector<std::string> pieces = {"one\n\ntw", "o\\\r\n", std::string(9000, 'x') + "\n", "50%\r"};
  const std::string whole = join(pieces, "");
  // The container runtime drops a carriage return before a newline.
  const std::string log = replaced(log_of(pieces), "\r\n", "\n");
  for (const std::size_t arrived : {std::size_t{0}, std::size_t{6}, std::size_t{5000}, whole.size()}) {
    const testing::TempDir trial;
    trial.write("rank-0.out", whole.substr(0, arrived));
    restore_output(log, trial.path());
    EXPECT_EQ(read_file(trial / "rank-0.out"), whole) << arrived;
  }
}

TEST(PodLog, OneThatNobodyReadsDoesNotHoldUpTheJob) {
  const testing::TempDir pod;
  const Pipe unread = make_pipe();
  fs::create_symlink("/proc/self/fd/" + std::to_string(unread.write.get()), pod / "trial.log");
  setenv("PACELINE_LOGGED_FOLDER", (pod / "trial").c_str(), 1);
  PodLog writer(pod / "trial/rank-0.out");
  unsetenv("PACELINE_LOGGED_FOLDER");
  const double start = monotonic_seconds();
  writer.write(std::string(kMebibyte, 'x'));
  EXPECT_LT(monotonic_seconds() - start, 20);
}

TEST(PodLog, AGapIsNotedAndOtherLinesAreIgnored) {
  const testing::TempDir dir;
  restore_output("paceline-agent: oops\n../x.out:0: a\njob.json:0: a\nr.err:-1: a\nr.err:7: late\n",
                 dir / "t");
  EXPECT_EQ(read_file(dir / "t/r.err"), "\n[paceline: 7 bytes of output lost with the pod]\nlate\n");
  EXPECT_EQ(folder_entries(dir / "t").size(), 1U);
  EXPECT_FALSE(fs::exists(dir / "x.out"));
}

TEST(OutputFeed, MasksAFileThatTheJobWroteItself) {
  const testing::TempDir dir;
  dir.write("own.out", "key hunter2-hunter2\n");
  auto [node, engine] = make_socket_pair();
  OutputFeed(dir.path(), masks_of({{"KEY", "hunter2-hunter2"}})).send(node.get());
  node.close();
  ASSERT_TRUE(receive_output(parse_json(read_line(engine.get()).value(), ""), engine.get(), dir / "in"));
  EXPECT_EQ(read_file(dir / "in/own.out"), "key ***************\n");
  EXPECT_FALSE(receive_output(Value::map({{"output", "../x.out"}, {"size", 0}}), -1, dir / "in"));
}

TEST(Packing, EachContentGoesOnceAndDamageIsNoticed) {
  const testing::TempDir from;
  const testing::TempDir to;
  const std::string program(100'000, 'p');
  for (const char* name : {"agent", "starter"}) from.write(name, program);
  from.write("library", std::string(100'000, 'l'));
  to.write("agent", program);
  std::string stream = pack(from.path(), "agent");
  EXPECT_LT(stream.size(), 1000U);
  const auto unpack_stream = [&] {
    unpack(to.path(), open_to_read(to.write("stream", stream)).get(), open_to_write(to / "said").get());
  };
  unpack_stream();
  EXPECT_TRUE(fs::equivalent(to / "starter", to / "agent"));
  EXPECT_EQ(read_file(to / "library"), read_file(from / "library"));
  // The last eight bytes of gzip's format begin with the checksum.
  const std::string packed = gzipped(read_file(from / "library"));
  stream[stream.find(packed) + packed.size() - 8] ^= 1;
  EXPECT_THROW(unpack_stream(), RunError);
}

TEST(MemoryKills, AreReadFromTheContainersOwnGroupInBothVersions) {
  const testing::TempDir root;
  EXPECT_EQ(memory_kills(root.path()), 0);
  root.write("sys/fs/cgroup/memory/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 1\n");
  EXPECT_EQ(memory_kills(root.path()), 1);
  root.write("proc/self/cgroup", "0::/pods/a\n");
  root.write("sys/fs/cgroup/pods/a/memory.events", "oom 5\noom_kill 2\n");
  EXPECT_EQ(memory_kills(root.path()), 2);
}

}  // namespace
}  // namespace paceline::agent
