#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <random>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/json.h"
#include "recorder/made_file.h"
#include "recorder/traced.h"
#include "trace/capture.h"
#include "trace/live/process_file.h"
#include "trace/readers/load.h"

namespace paceline::testing {
namespace {

using recorder::End;
using recorder::Function;
using recorder::Record;
using recorder::RecordKind;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;
using trace::Fate;
using trace::kMillisecond;
using trace::kSecond;
using trace::State;

constexpr std::int64_t kStart = MadeFile::kStart;

Record barrier(std::uint64_t number) {
  const std::uint64_t begin = MadeFile::ticks_at(static_cast<std::int64_t>(100 * number));
  return {.kind = RecordKind::kCall,
          .function = Function::k_MPI_Barrier,
          .communicator = 1,
          .begin = begin,
          .end = begin + 20,
          .sequence = number};
}

MadeFile with_barriers(std::uint64_t count) {
  MadeFile file(0, 1);
  for (std::uint64_t number = 0; number < count; ++number) file.records.push_back(barrier(number));
  return file;
}

std::optional<TraceSettings> settings_from(const std::string& yaml) {
  const Value document = parse_yaml(yaml, "e.yaml");
  return read_trace_settings(Field(document, "e.yaml").at("trace"));
}

TEST(TraceSettings, AreReadAndWrittenBack) {
  EXPECT_EQ(settings_from("trace: false"), std::nullopt);
  EXPECT_EQ(settings_from("trace: true"), TraceSettings());
  EXPECT_EQ(to_value(TraceSettings()), Value(true));
  const TraceSettings all = {
      true, std::int64_t{1536} * 1024, 99, true, {NcclEvents::kProxy, NcclEvents::kSteps}, false};
  EXPECT_EQ(settings_from("trace: {full: true, ring_size: 1.5 MB, sample_hz: 99, tracer_frames: true, "
                          "nccl_events: [steps, proxy], telemetry: false}"),
            all);
  for (const TraceSettings& settings : {all, TraceSettings{.nccl_events = {}}})
    EXPECT_EQ(settings_from("trace: " + to_json(to_value(settings))), settings);
  EXPECT_THAT([] { settings_from("trace:\n  ring_size: 4TB"); },
              ThrowsMessage<InputError>(AllOf(HasSubstr("e.yaml:2"), HasSubstr("to 1GiB"))));
  EXPECT_THAT([] { settings_from("trace: {ful: true}"); }, ThrowsMessage<InputError>(HasSubstr("\"full\"")));
}

TEST(CaptureVariables, LeaveAPluginAloneWhenAskedAndRefuseAPathThatCannotBePreloaded) {
  EXPECT_EQ(trace::capture_variables({}, "/t", "/l.so").variables.at("NCCL_PROFILER_PLUGIN"),
            "libpaceline-recorder.so");
  EXPECT_FALSE(trace::capture_variables({.nccl_events = {}}, "/t", "/l.so")
                   .variables.contains("NCCL_PROFILER_PLUGIN"));
  EXPECT_THROW(trace::capture_variables({}, "/t", "/my tools/l.so"), RunError);
}

TEST(NativeReader, ReadsEveryKindOfRecord) {
  const trace::EventTable table = read_checked({varied_file(0).bytes(), varied_file(1).bytes()});
  EXPECT_THAT(table.warnings(), IsEmpty());
  const trace::Operation sum = operations_named(table, 1, "MPI_Allreduce").at(0);
  EXPECT_EQ(std::pair(sum.begin, sum.end), std::pair(kStart + 200, kStart + 210));
  EXPECT_EQ(table.names[table.call_of(sum).data_type], "MPI_DOUBLE");
  const trace::Operation receive = operations_named(table, 1, "MPI_Irecv").at(0);
  EXPECT_EQ(std::tuple(receive.begin, receive.end, receive.state),
            std::tuple(kStart + 400, kStart + 610, State::kCompleted));
  const trace::Rank& rank = table.ranks.at(1);
  ASSERT_EQ(rank.waits.size(), 2U);
  EXPECT_EQ(table.kind_of(rank.operations[rank.waits[1].operation]), trace::OperationKind::kSend);
  EXPECT_TRUE(rank.waits[1].any && rank.waits[1].end == trace::kNoTime);
  // This GPU's clock ticks every 10 ns.
  const trace::Operation kernel = operations_named(table, 1, "ncclAllGather", true).at(0);
  EXPECT_EQ(kernel.end - kernel.begin, 20);
  EXPECT_EQ(sums_of(table, 0, true).at("ncclAllGather"), (Sum{1, 8, 16}));
  EXPECT_THAT(stacks_of(table, 0), ElementsAre("0x2fff;vdso+0x1010"));
}

TEST(NativeReader, LeavesOutTheSlotThatARingMayBeOverwriting) {
  constexpr std::uint64_t kCapacity = (recorder::kBlockUnit - 64) / 80;
  for (const std::uint64_t count : {kCapacity - 1, kCapacity, 3 * kCapacity + 5}) {
    const trace::EventTable table = read_checked({with_barriers(count).bytes()});
    const trace::Rank& rank = table.ranks.at(0);
    EXPECT_EQ(rank.operations.size(), kCapacity - 1);
    EXPECT_EQ(rank.operations.front().sequence, rank.dropped);
    EXPECT_EQ(rank.operations.back().sequence, count - 1);
  }
}

TEST(NativeReader, KnowsWhatAWaitIsForWhenTheRingHasLostItsStart) {
  MadeFile file = with_barriers(2000);
  Record request = barrier(0);
  request.function = Function::k_MPI_Irecv;
  request.flags = recorder::kRequest | recorder::kReceives;
  request.tag = 42;
  file.awaited = {request};
  file.records.push_back({.kind = RecordKind::kCall,
                          .function = Function::k_MPI_Wait,
                          .begin = MadeFile::ticks_at(kMillisecond)});
  const trace::EventTable table = read_checked({file.bytes()});
  const trace::Rank& rank = table.ranks.at(0);
  EXPECT_EQ(rank.waits.at(0).operation, 0U);
  EXPECT_EQ(std::pair(rank.operations[0].tag, rank.operations[0].state), std::pair(42, State::kUnfinished));
}

TEST(NativeReader, GivesOneHostOneClockEvenWhenItsDateIsSet) {
  MadeFile later(1, 2);
  later.header.first = {MadeFile::ticks_at(500), 5500, kStart + 3600 * kSecond};
  later.records = {barrier(7)};
  MadeFile first(0, 2);
  first.records = {barrier(7)};
  const trace::EventTable table = read_checked({first.bytes(), later.bytes()});
  EXPECT_EQ(table.ranks.at(0).operations.at(0).begin, kStart + 700);
  EXPECT_EQ(table.ranks.at(1).operations.at(0).begin, kStart + 700);
}

TEST(NativeReader, TellsHowARankOnAnotherHostEnded) {
  const auto ending = [](const auto& change) {
    MadeFile file(0, 2);
    file.header.end = {};
    MadeFile other(1, 2);
    change(file.header, other.header);
    return read_checked({file.bytes(), other.bytes()}).ranks.at(0).ending;
  };
  const trace::Ending killed = ending([](auto&, auto&) {});
  EXPECT_EQ(std::tuple(killed.fate, killed.time, killed.last_alive),
            std::tuple(Fate::kVanished, trace::kNoTime, kStart + kSecond));
  EXPECT_EQ(ending([](auto& own, auto&) { own.witnessed_end = kStart + kSecond + 77; }).time,
            kStart + kSecond + 77);
  // A copy that was made while it ran, and then a host that went silent while others went on.
  EXPECT_EQ(ending([](auto& own, auto&) { own.heartbeat_thread = 5; }).fate, Fate::kUnknown);
  EXPECT_EQ(ending([](auto& own, auto& other) {
              own.heartbeat_thread = 5;
              other.heartbeat[0] = {MadeFile::ticks_at(100 * kSecond), 5000 + 100 * kSecond,
                                    kStart + 100 * kSecond};
            }).fate,
            Fate::kVanished);
  // It died when the fault struck, not when its handler had done printing.
  const trace::Ending faulted = ending([](auto& own, auto&) {
    own.caught = {MadeFile::ticks_at(900 * kMillisecond), SIGSEGV, End::kSignal};
    own.end = {MadeFile::ticks_at(kSecond), SIGSEGV, End::kSignal};
  });
  EXPECT_EQ(std::tuple(faulted.fate, faulted.code, faulted.time),
            std::tuple(Fate::kSignalled, SIGSEGV, kStart + 900 * kMillisecond));
}

TEST(NativeReader, GivesWhatACutFileStillHas) {
  const std::string whole = with_barriers(100).bytes();
  const trace::EventTable table =
      read_checked({whole.substr(0, whole.size() - recorder::kBlockUnit + 64 + std::size_t{80} * 40 + 17)});
  EXPECT_EQ(table.ranks.at(0).operations.size(), 40U);
  EXPECT_TRUE(table.ranks.at(0).cut_short);
  EXPECT_THAT(table.warnings(), ElementsAre(HasSubstr("rank 0: its file is cut short")));
  EXPECT_THAT([&] { read_checked({whole.substr(0, 100)}); },
              ThrowsMessage<InputError>(HasSubstr("within its header")));
}

TEST(NativeReader, RefusesANewerFormatByName) {
  MadeFile file(0, 1);
  file.header.version = 2;
  EXPECT_THAT([&] { read_checked({file.bytes()}); }, ThrowsMessage<InputError>(HasSubstr("has format 2")));
}

TEST(NativeReader, DoesNotTakeARankThatCouldNotWriteForOneThatNeverRan) {
  const TempDir folder;
  folder.write("node-100-0.paceline", MadeFile(0, 2).bytes());
  folder.write("node.example-101-0.1.28.unwritten", "");
  const trace::EventTable table = trace::load(folder.path());
  EXPECT_TRUE(table.ranks.at(1).cut_short);
  EXPECT_THAT(table.warnings(), Contains(HasSubstr("No space left")));
}

TEST(NativeReader, SurvivesSeededDamage) {
  const std::string victim = varied_file(0).bytes();
  const std::string sound = varied_file(1).bytes();
  std::mt19937 random(4);
  int warned = 0;
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<std::uint8_t> changes(10 * (1 + random() % 6) + (trial % 4 == 0 ? 3 : 0));
    for (std::size_t at = 0; at < changes.size(); ++at)
      changes[at] = at % 10 < 2 || random() % 4 == 0 ? random() : 0;
    SCOPED_TRACE(trial);
    const trace::EventTable table = read_checked({damaged(victim, changes), sound});
    warned += table.warnings().empty() ? 0 : 1;
  }
  EXPECT_GT(warned, 100);
}

TEST(DeviceClock, KeepsDurationsAndTakesAwayTheProxysDelay) {
  std::vector<trace::native::DeviceSpan> spans;
  std::vector<trace::native::DeviceSpan*> pointers;
  spans.reserve(4);
  for (const trace::Nanoseconds late : {900'000, 2'000, 500'000, 40'000}) {
    const auto end = static_cast<std::uint64_t>(1000 + 25'000 * spans.size());
    pointers.push_back(
        &spans.emplace_back(end - 100, end, kStart + static_cast<trace::Nanoseconds>(40 * end) + late));
  }
  trace::native::place_on_host_clock(pointers, 40);
  for (const trace::native::DeviceSpan& span : spans) {
    EXPECT_EQ(span.host_end - span.host_start, 4000);
    EXPECT_NEAR(span.host_end - kStart - 40 * span.end, 2000, 250);
  }
}

TEST(Probe, SeesConnectingOnAnyNodeButOnlyInTheOpenCallOfALivingProcess) {
  const auto is_connecting = [](std::uint64_t progress, bool alive) {
    MadeFile file(0, 2);
    file.header.boot_id[0] = 0;
    if (alive) {
      file.header.heartbeat_thread = 5;
      file.header.end = {};
      file.header.heartbeat[0].realtime = time(nullptr) * kSecond;
    }
    file.lane.connecting_at = 5;
    file.lane.progress = progress;
    const TempDir folder;
    folder.write("0.paceline", file.bytes());
    std::set<fs::path> foreign;
    trace::PartialProgress sum;
    sum.add(trace::partial_progress_from(to_value(trace::probe_this_machine(folder.path(), foreign))));
    sum.add({});
    return sum.whole().connecting;
  };
  EXPECT_TRUE(is_connecting(5, true));
  EXPECT_FALSE(is_connecting(5, false));
  EXPECT_FALSE(is_connecting(6, true));
  EXPECT_FALSE(is_connecting(7, true));
}

TEST(Probe, SeesUnmatchedSendsOnlyWhenItSeesAllMembers) {
  const TempDir folder;
  const auto write = [&](int rank, std::uint64_t sends, bool alive) {
    MadeFile file(rank, 2);
    file.communicators[0].library = recorder::Library::kNccl;
    file.communicators[0].sends = sends;
    if (alive) {
      file.header.heartbeat_thread = 5;
      file.header.end = {};
      file.header.heartbeat[0].realtime = time(nullptr) * kSecond;
    }
    folder.write(std::to_string(rank) + ".paceline", file.bytes());
    return trace::probe_progress(folder.path()).waiting;
  };
  EXPECT_FALSE(write(0, 1, true));
  EXPECT_TRUE(write(1, 0, false));
  EXPECT_FALSE(write(0, 1, false));
  folder.write("2.paceline", "PACE");
  EXPECT_EQ(trace::probe_progress(folder.path()).processes, 2);
  EXPECT_EQ(trace::probe_progress(folder / "absent").processes, 0);
}

}  // namespace
}  // namespace paceline::testing
