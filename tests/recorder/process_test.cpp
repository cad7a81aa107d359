// What the tracer does to a process, what a process can do to the tracer, and `paceline trace` itself.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "base/units.h"
#include "recorder/traced.h"
#include "trace/capture.h"
#include "trace/readers/load.h"

namespace paceline::testing {
namespace {

using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::Contains;
using ::testing::ContainsRegex;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;
using trace::Fate;

Words annotated(Words arguments) {
  arguments.insert(arguments.begin(), traced_program("annotated"));
  return arguments;
}

Words after_shell(const std::string& text, Words command) {
  command.insert(command.begin(), {"sh", "-c", text + "; exec \"$@\"", "sh"});
  return command;
}

void expect_same_as_untraced(const Traced& traced, const Words& command) {
  const TempDir folder;
  const Ran plain = run(command, {}, folder.path());
  EXPECT_EQ(traced.ran.status, plain.status) << traced.ran.err;
  EXPECT_EQ(traced.ran.out, plain.out);
  EXPECT_THAT(traced.ran.err, StartsWith(plain.err));
}

std::uint64_t all_reduces(const Traced& traced) { return sums_of(traced.table, 0).at("all_reduce").calls; }

TEST(Library, NeedsOnlyAnOldGlibcAndNeitherItsAllocatorNorStdio) {
  const std::string library = installed_file(trace::kRecorderLibrary);
  const std::string dynamic = run({"objdump", "-p", library}).out;
  Words needed;
  for (const std::string_view line : split(dynamic, '\n')) {
    const std::string last(line.substr(line.rfind(' ') + 1));
    if (trim(line).starts_with("NEEDED")) needed.push_back(last);
    if (last.starts_with("GLIBC_2.")) {
      EXPECT_LE(std::stoi(last.substr(8)), 28) << last;
    }
  }
  EXPECT_THAT(needed, AllOf(Contains("libc.so.6"), Each(AnyOf("libc.so.6", "libdl.so.2", "libpthread.so.0",
                                                              StartsWith("ld-linux")))));
  EXPECT_THAT(run({"nm", "-Du", library}).out,
              AllOf(HasSubstr("mmap"), Not(ContainsRegex("alloc|free|printf|puts|fwrite|fopen"))));
}

TEST(Header, RecordsRegionsCountersAndDeclaredOperations) {
  const double before = unix_seconds();
  const Traced traced(annotated({"regions"}));
  expect_same_as_untraced(traced, annotated({"regions"}));
  const ShownSpan step = spans_named(traced.table, 0, "step").at(0);
  const ShownSpan forward = spans_named(traced.table, 0, "forward").at(0);
  EXPECT_TRUE(step.begin <= forward.begin && forward.end <= step.end);
  EXPECT_GE(forward.end - forward.begin, 19900 * trace::kMicrosecond);
  EXPECT_TRUE(before < trace::to_seconds(step.begin) && trace::to_seconds(step.end) < unix_seconds());
  EXPECT_EQ(spans_named(traced.table, 0, "last").at(0).end, trace::kNoTime);
  const trace::Counter& loss = traced.table.ranks.at(0).counters.at(0);
  EXPECT_EQ(std::tuple(loss.name, loss.samples.at(0).value, loss.samples.at(1).value),
            std::tuple("loss", 2.5, 1.25));
  const trace::Operation failed = operations_named(traced.table, 0, "broadcast").at(0);
  EXPECT_EQ(std::tuple(failed.bytes, failed.sequence, failed.state),
            std::tuple(6U, 1U, trace::State::kFailed));
  EXPECT_EQ(all_reduces(traced), 1U);
}

TEST(Ring, IsBoundedAndItsTotalsAreExact) {
  // More sizes than the totals have rows for.
  const Traced traced(annotated({"repeat", "100000", "5000"}), {"--ring-size", "64KiB"});
  const std::uint64_t bytes = 4 + std::uint64_t{20} * 4 * (5000 * 5001 / 2);
  EXPECT_EQ(sums_of(traced.table, 0), (Sums{{"all_reduce", {100001, bytes, bytes}}}));
  const trace::Rank& rank = traced.table.ranks.at(0);
  EXPECT_EQ(rank.dropped + rank.operations.size(), 100001U);
  EXPECT_GT(rank.operations.size(), 800U);
  for (std::size_t index = 0; index < rank.operations.size(); ++index)
    ASSERT_EQ(rank.operations[index].sequence, rank.dropped + index);
  EXPECT_LT(fs::file_size(*fs::directory_iterator(traced.folder / "trace")), kMebibyte / 2);
  EXPECT_THAT(traced.ran.err, HasSubstr("--full keeps every event"));
}

TEST(Full, KeepsEveryEvent) {
  const Traced traced(annotated({"repeat", "150000"}), {"--full"});
  const std::vector<trace::Operation>& operations = traced.table.ranks.at(0).operations;
  ASSERT_EQ(operations.size(), 150001U);
  for (std::size_t index = 0; index < operations.size(); ++index)
    ASSERT_EQ(operations[index].sequence, index);
}

TEST(Ring, CanBeReadWhileItTurns) {
  const RunningTrace running(annotated({"spin"}));
  ASSERT_TRUE(eventually([&] { return trace::probe_progress(running.path()).count > 1000; }));
  for (int reading = 0; reading < 5; ++reading) {
    const trace::EventTable table = trace::load(running.path(), {.timeline = false});
    EXPECT_THAT(table.warnings(), IsEmpty());
    const std::vector<trace::Operation>& operations = table.ranks.at(0).operations;
    for (std::size_t index = 1; index < operations.size(); ++index) {
      ASSERT_GT(operations[index].sequence, operations[index - 1].sequence);
      ASSERT_EQ(operations[index].bytes, 4 * (1 + (operations[index].sequence - 1) % 1000 % 7));
    }
  }
}

TEST(Threads, ReuseLanesAndTooManyCostOnlyData) {
  const Traced waves(annotated({"threads", "8", "40"}), {"--ring-size", "1MiB"});
  EXPECT_EQ(sums_of(waves.table, 0).at("send").calls, 8U * 40 * 50);
  EXPECT_EQ(waves.table.ranks.at(0).tracks.size(), 1U + 8 * 40);
  EXPECT_THAT(waves.table.warnings(), IsEmpty());

  const Traced crowd(annotated({"threads", "200"}), {"--ring-size", "64KiB"});
  EXPECT_EQ(crowd.ran.status, 0);
  EXPECT_EQ(sums_of(crowd.table, 0).at("send").calls, 127U * 50);
  EXPECT_THAT(crowd.ran.err, HasSubstr("some threads' calls are missing"));
}

TEST(Fork, LeavesTheParentsFileAlone) {
  const Traced traced(annotated({"fork"}), {"--sample-hz", "100"});
  expect_same_as_untraced(traced, annotated({"fork"}));
  ASSERT_EQ(traced.table.ranks.size(), 1U);
  const trace::Rank& rank = traced.table.ranks.at(0);
  EXPECT_EQ(std::pair(rank.ending.fate, rank.ending.code), std::pair(Fate::kExited, 25));
  EXPECT_EQ(sums_of(traced.table, 0).at("barrier").calls, 1U);
  EXPECT_EQ(rank.counters.at(0).name, "in the child");
  EXPECT_EQ(trace::probe_progress(traced.folder / "trace").processes, 2);
}

TEST(Exec, IsNotADeath) {
  const Traced traced(annotated({"exec"}), {"--sample-hz", "1000"});
  expect_same_as_untraced(traced, annotated({"exec"}));
  EXPECT_EQ(all_reduces(traced), 2U);
  EXPECT_EQ(traced.table.ranks.at(0).ending.code, 3);
  for (const fs::path& file : fs::directory_iterator(traced.folder / "trace"))
    EXPECT_NE(trace::load(file).ranks.at(0).ending.fate, Fate::kVanished);
}

TEST(Ending, IsRecordedAndUnchanged) {
  const std::vector<std::tuple<Words, Fate, int>> endings = {
      {{"exit", "3"}, Fate::kExited, 3},      {{"_exit", "260"}, Fate::kExited, 4},
      {{"last-thread"}, Fate::kExited, 0},    {{"raise", "15"}, Fate::kSignalled, SIGTERM},
      {{"raise", "9"}, Fate::kVanished, 0},   {{"fault"}, Fate::kSignalled, SIGSEGV},
      {{"abort"}, Fate::kSignalled, SIGABRT}, {{"signals"}, Fate::kSignalled, SIGUSR1}};
  for (const auto& [arguments, fate, code] : endings) {
    SCOPED_TRACE(arguments[0]);
    const Words command = after_shell("ulimit -c 0", annotated(arguments));
    const Traced traced(command);
    expect_same_as_untraced(traced, command);
    const trace::Ending& ending = traced.table.ranks.at(0).ending;
    EXPECT_EQ(std::pair(ending.fate, ending.code), std::pair(fate, code));
    EXPECT_GE(ending.time, traced.table.ranks.at(0).operations.back().end);
  }
}

TEST(Ending, TellsASleepingRankFromAStoppedOneAndADeadOne) {
  RunningTrace running(annotated({"sleep"}));
  const auto ending = [&] { return running.read().ranks.at(0).ending; };
  ASSERT_TRUE(eventually([&] { return !operations_named(running.read(), 0, "all_reduce").empty(); }));
  const trace::Nanoseconds first = ending().last_alive;
  EXPECT_TRUE(eventually([&] { return ending().last_alive > first + 200 * trace::kMillisecond; }));
  EXPECT_FALSE(trace::probe_progress(running.path()).waiting);

  const int pid = running.read().ranks.at(0).pid;
  kill(pid, SIGSTOP);
  EXPECT_TRUE(eventually([&] { return trace::to_seconds(ending().last_alive) < unix_seconds() - 0.4; }));
  EXPECT_EQ(ending().fate, Fate::kRunning);

  // With `paceline trace` gone there is no witness, and only the kernel's mark tells.
  kill(running.pid(), SIGKILL);
  running.wait();
  kill(pid, SIGKILL);
  EXPECT_TRUE(eventually([&] { return ending().fate == Fate::kVanished; }));
}

TEST(Descriptors, ThatTheProgramTakesOverAreNotWrittenTo) {
  const Traced traced(annotated({"descriptors", "own"}), {"--full"});
  EXPECT_EQ(traced.ran.status, 0);
  EXPECT_EQ(fs::file_size(traced.folder / "own"), 0U);
  EXPECT_EQ(traced.table.ranks.at(0).operations.size(), 40001U);
}

TEST(LookUps, GiveWhatTheyWouldWithoutTheTracer) {
  const Traced traced(annotated({"look-ups"}));
  EXPECT_THAT(traced.ran.out, HasSubstr("next 1\nabsent 1 1 1\n"));
  expect_same_as_untraced(traced, annotated({"look-ups"}));
}

TEST(Room, WhenTheFileCannotGrowTheNewestEventsAreKept) {
  // In blocks of 512 bytes: 2 MiB.
  const Traced traced(after_shell("ulimit -f 4096", annotated({"repeat", "100000"})), {"--full"});
  EXPECT_EQ(traced.ran.status, 0);
  EXPECT_EQ(all_reduces(traced), 100001U);
  EXPECT_EQ(traced.table.ranks.at(0).operations.back().sequence, 100000U);
  EXPECT_THAT(traced.ran.err, HasSubstr("could not grow: File too large"));
}

TEST(Room, AFullDiskCostsOnlyDataAndIsReported) {
  if (run({"unshare", "-rm", "mount", "-t", "tmpfs", "none", "/mnt"}).status != 0)
    GTEST_SKIP() << "cannot mount a small disk";
  for (const auto& [size, message] : {std::pair{"4k", "which had no room: No space left"},
                                      {"100k", "for lack of room"},
                                      {"300k", "for lack of room"},
                                      {"1m", "could not grow: No space left"}}) {
    const TempDir folder;
    const Words command = annotated({"repeat", "100000"});
    Words words = {paceline_program(), "trace", "--full", "--no-telemetry", "--out", folder.path(), "--"};
    words.insert(words.end(), command.begin(), command.end());
    words = after_shell(
        std::string("mount -t tmpfs -o size=") + size + " none " + shell_quote(folder.path().string()),
        words);
    words.insert(words.begin(), {"unshare", "-rm"});
    const Ran ran = run(words);
    EXPECT_EQ(ran.status, 0) << size;
    EXPECT_EQ(ran.out, run(command).out);
    EXPECT_THAT(ran.err, HasSubstr(message)) << size;
  }
}

TEST(Room, AFileThatIsCutUnderTheProgramDoesNotKillIt) {
  const Traced traced(annotated({"cut"}));
  EXPECT_EQ(traced.ran.status, 0);
  EXPECT_THAT(traced.ran.err, HasSubstr("part of its file could not be written"));
}

TEST(Room, AFolderThatCannotBeWrittenCostsOnlyTheTrace) {
  const TempDir folder;
  const std::string nowhere = folder.write("file", "") / "trace";
  const Ran ran = run_paceline({"trace", "--out", nowhere, "--", traced_program("annotated"), "exit", "6"});
  EXPECT_EQ(ran.status, 6);
  EXPECT_THAT(ran.err, HasSubstr("runs untraced"));

  const Traced elsewhere(
      after_shell("export PACELINE_TRACE_DIR=" + shell_quote(nowhere), annotated({"regions"})));
  expect_same_as_untraced(elsewhere, annotated({"regions"}));
  EXPECT_THAT(elsewhere.ran.err, HasSubstr("Nothing was recorded"));
}

TEST(Sampling, UnwindsThroughLibrariesAndHidesTheTracerUnlessAsked) {
  const Traced traced(annotated({"busy"}), {"--sample-hz", "200"});
  EXPECT_EQ(traced.ran.status, 0) << "a sleep was interrupted";
  const Words stacks = stacks_of(traced.table, 0);
  const auto count = [&](const auto& matcher) {
    return std::ranges::count_if(stacks, ::testing::Matches(matcher));
  };
  EXPECT_GE(count(ContainsRegex("sort_for_a_while;.*qsort.*;compare_slowly$")), 20);
  EXPECT_GE(count(ContainsRegex("^_start;.*main;trace_for_a_while")), 20);
  EXPECT_EQ(count(HasSubstr("paceline::")), 0);
  EXPECT_THAT(stacks_of(trace::load(traced.folder / "trace", {.internal_frames = true}), 0),
              Contains(ContainsRegex("trace_for_a_while;.*paceline::recorder::")));
}

TEST(Sampling, CanShowTheTracerFromTheStart) {
  const Traced traced(annotated({"busy"}), {"--sample-hz", "200", "--tracer-frames"});
  EXPECT_THAT(stacks_of(traced.table, 0), Contains(HasSubstr("paceline::recorder::")));
}

TEST(TraceCommand, MakesANewFolderEachTimeAndAddsTelemetry) {
  const TempDir folder;
  for (const std::string name : {"paceline-trace", "paceline-trace-2"}) {
    const Ran ran = run_paceline({"trace", "--", traced_program("annotated"), "busy"}, {}, folder.path());
    EXPECT_THAT(ran.err, HasSubstr("Traced 1 rank into " + name + "\n"));
    EXPECT_THAT(trace::load(folder / name).ranks.at(0).counters, Not(IsEmpty()));
  }
  const Ran again = run_paceline({"trace", "--out", "paceline-trace", "--", "true"}, {}, folder.path());
  EXPECT_EQ(again.status, 2);
  EXPECT_THAT(again.err, HasSubstr("holds a trace already"));
}

TEST(TraceCommand, CanRunInsideALauncher) {
  const TempDir folder;
  const Ran ran = run({"mpirun.openmpi", "-n", "3", paceline_program(), "trace", "--no-telemetry", "--",
                       traced_program("open_mpi"), "messages"},
                      open_mpi_environment(), folder.path());
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_EQ(trace::load(folder / "paceline-trace").ranks.size(), 3U);
  EXPECT_EQ(ran.err.find("Traced 3 ranks"), ran.err.rfind("Traced "));
}

TEST(TraceCommand, KeepsTheUsersPreloadAndIgnoredSignals) {
  const TempDir folder;
  const Ran ran = run({"nohup", paceline_program(), "trace", "--no-telemetry", "--", "sh", "-c",
                       "kill -HUP $$; echo $LD_PRELOAD"},
                      {{"LD_PRELOAD", "libm.so.6"}}, folder.path());
  EXPECT_EQ(ran.status, 0);
  EXPECT_THAT(ran.out, HasSubstr("recorder.so:libm.so.6"));
}

TEST(TraceCommand, PassesOnASignal) {
  RunningTrace running(annotated({"sleep"}));
  ASSERT_TRUE(eventually([&] { return !operations_named(running.read(), 0, "all_reduce").empty(); }));
  kill(running.pid(), SIGTERM);
  EXPECT_EQ(running.wait().shell_code(), 128 + SIGTERM);
  EXPECT_EQ(running.read().ranks.at(0).ending.code, SIGTERM);
}

TEST(TraceCommand, RefusesBadUsage) {
  const TempDir folder;
  for (const auto& [words, status, message] : std::vector<std::tuple<Words, int, std::string>>{
           {{"trace"}, 2, "give a command after --"},
           {{"trace", "--ring-size", "1K", "--", "true"}, 2, "from 64KiB to 1GiB"},
           {{"trace", "--full", "--ring-size", "1M", "--", "true"}, 2, "no --ring-size"},
           {{"trace", "--nccl-events", "kernel", "--", "true"}, 2, "did you mean \"kernels\""},
           {{"trace", "--", "no-such-program"}, 3, "cannot start no-such-program"}}) {
    const Ran ran = run_paceline(words, {}, folder.path());
    EXPECT_EQ(ran.status, status);
    EXPECT_THAT(ran.err, HasSubstr(message));
  }
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

}  // namespace
}  // namespace paceline::testing
