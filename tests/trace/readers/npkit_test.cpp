#include <gmock/gmock.h>

#include "base/errors.h"
#include "base/text.h"
#include "stats/random.h"
#include "support/places.h"
#include "trace/analysis/align.h"
#include "trace/readers/load.h"
#include "trace/readers/npkit/dump.h"
#include "trace/support/npkit_dumps.h"
#include "trace/support/timelines.h"

namespace paceline::trace {
namespace {

using namespace paceline::testing;
using namespace npkit_id;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::ThrowsMessage;

fs::path sample(const std::string& flavour) { return corpus_dir() / "tracing/npkit" / flavour; }

std::vector<Slice> by_thread_and_time(Timeline timeline) {
  std::ranges::stable_sort(timeline.slices, {},
                           [](const Slice& slice) { return std::tuple(slice.pid, slice.tid, slice.begin); });
  return timeline.slices;
}

class NpkitSample : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Flavours, NpkitSample,
                         ::testing::Values("nccl", "msccl", "rccl", "msccl-legacy", "mscclpp"));

TEST_P(NpkitSample, ExportsTheSpansOfTheReferenceConverter) {
  SKIP_WITHOUT_CORPUS();
  const auto expected = by_thread_and_time(decode_chrome_json(sample(GetParam()) / "npkit_event_trace.json"));
  ASSERT_EQ(expected.size(), 28);
  for (const fs::path& header : {fs::path(), sample(GetParam()) / "event_ids.tsv"}) {
    EventTable table = load(sample(GetParam()) / "dump", {.npkit_header = header});
    align_clocks(table);
    EXPECT_THAT(table.warnings(), IsEmpty());
    EXPECT_THAT(table.notes.at(0),
                HasSubstr(header.empty() ? "flavour " + GetParam() + " (" : header.string()));

    const Timeline json = export_and_decode(table, ExportFormat::kChromeJson);
    const Timeline perfetto = export_and_decode(table);
    ASSERT_EQ(json.slices.size(), expected.size());
    ASSERT_EQ(perfetto.slices.size(), expected.size());
    // Both formats hold the spans in one order, and only JSON numbers the threads.
    Timeline numbered = perfetto;
    for (std::size_t place = 0; place < expected.size(); ++place) {
      numbered.slices[place].pid = json.slices[place].pid;
      numbered.slices[place].tid = json.slices[place].tid;
    }
    for (const std::vector<Slice>& slices : {by_thread_and_time(json), by_thread_and_time(numbered)}) {
      for (std::size_t place = 0; place < expected.size(); ++place) {
        const Slice& ours = slices[place];
        const Slice& theirs = expected[place];
        EXPECT_EQ(std::tie(ours.name, ours.category, ours.pid, ours.tid),
                  std::tie(theirs.name, theirs.category, theirs.pid, theirs.tid));
        EXPECT_LE(std::abs(ours.begin - theirs.begin), 500);
        EXPECT_LE(std::abs(ours.end.value() - theirs.end.value()), 500);
        EXPECT_EQ(ours.arguments.at("seq"), theirs.arguments.at("seq"));
        EXPECT_EQ(ours.arguments.at("size"), theirs.arguments.at("size_0"));
      }
    }
  }
}

TEST_P(NpkitSample, TheBuiltInTableIsTheLibrarys) {
  SKIP_WITHOUT_CORPUS();
  const npkit::Events expected =
      npkit::parse_event_header(read_file(sample(GetParam()) / "event_ids.tsv"), "");
  const auto flavour = std::ranges::find(npkit::built_in_flavours(), GetParam(), &npkit::Flavour::name);
  for (std::size_t id = 0; id < expected.size(); ++id)
    EXPECT_EQ(flavour->events[id].name, expected[id].name) << id;
}

class Npkit : public ::testing::Test {
 protected:
  Npkit() { write_npkit_clocks(folder_.path(), 0); }

  void gpu(const NpkitRecords& records, int buffer = 0, int rank = 0) {
    write_gpu_events(folder_.path(), rank, buffer, records);
  }
  void cpu(const NpkitRecords& records) { write_cpu_events(folder_.path(), 0, 0, records); }
  static NpkitRecords synced() { return NpkitRecords().sync(kSomeTime, 1000); }

  /// "NAME BEGIN-END", without the macros' fixed parts and with times from kSomeTime.
  std::vector<std::string> spans() {
    table_ = load(folder_.path());
    timeline_ = export_and_decode(table_);
    std::vector<std::string> texts;
    for (const Slice& slice : timeline_.slices) {
      std::string name = slice.name;
      if (name.starts_with("NPKIT_EVENT_")) name = name.substr(12, name.size() - 18);
      texts.push_back(name + " " + std::to_string(slice.begin - kSomeTime) + "-" +
                      (slice.end ? std::to_string(*slice.end - kSomeTime) : "open"));
    }
    return texts;
  }

  TempDir folder_;
  EventTable table_;
  Timeline timeline_;
};

TEST_F(Npkit, TimesAreExactAndEachKernelHasItsOwnAnchor) {
  write_npkit_clocks(folder_.path(), 0, "25000.000000");
  gpu(synced()
          .span(kSend, 1001, 1003)
          .add(kSyncGpu, 5000)
          .span(kSend, 999, 1004)
          .sync(kSomeTime + 7001, 9)
          .span(kSend, 10, 12));
  EXPECT_THAT(spans(), ElementsAre("SEND -40-160", "SEND 40-120", "SEND 7041-7121"));
  EXPECT_THAT(messages_of(table_), HasSubstr("flavour rccl"));
}

TEST_F(Npkit, OneFileStandsForItsDump) {
  gpu(synced().span(kSend, 1001, 1002));
  const EventTable table = load(folder_ / "gpu_events_rank_0_buf_0");
  EXPECT_THAT(table.warnings(), IsEmpty());
  EXPECT_EQ(table.ranks.at(0).tracks.at(0).spans.at(0).end, kSomeTime + 2);
}

TEST_F(Npkit, CpuTicksFollowTheirPeriod) {
  folder_.write("cpu_clock_period_den_rank_0",
                "\xEF\xBB\xBF"
                "1000000\r\n");
  cpu(NpkitRecords().span(kNetSend, kSomeTime / 1000 + 1, kSomeTime / 1000 + 3));
  EXPECT_THAT(spans(), ElementsAre("NET_SEND 1000-3000"));
}

TEST_F(Npkit, NamesAClockFileThatAnEditorSavedAsUtf16) {
  folder_.write("cpu_clock_period_den_rank_0", std::string{'\xFF', '\xFE', '1', '\0'});
  cpu(NpkitRecords().span(kNetSend, kSomeTime + 1, kSomeTime + 3));
  EXPECT_THAT(messages_of(load(folder_.path())), HasSubstr("cpu_clock_period_den_rank_0: it is UTF-16"));
}

TEST_F(Npkit, AFirstRecordThatLooksLikeAnLzmaHeaderIsRead) {
  constexpr std::uint32_t kSize = 512 * 1024;
  cpu(NpkitRecords().add(kNetSend, kSomeTime + 1, kSize).add(kNetSend + 1, kSomeTime + 3, kSize));
  EXPECT_THAT(spans(), ElementsAre("NET_SEND 1-3"));
  EXPECT_THAT(table_.warnings(), IsEmpty());
}

TEST_F(Npkit, AnOuterSpansBandwidthIsOverItsOwnTime) {
  gpu(synced().add(kSend, 1000, 7).span(kWaitPeer, 1100, 1900).add(kSend + 1, 2000, 4'000'000'000, 55));
  EXPECT_THAT(spans(), ElementsAre("SEND 0-1000", "PRIM_SIMPLE_WAIT_PEER 100-900"));
  EXPECT_EQ(timeline_.slices[1].depth, 1);
  EXPECT_THAT(timeline_.slices[0].arguments,
              ElementsAre(Pair("bw (GB/s)", number_text(4e6)), Pair("rsvd", "55"), Pair("seq", "0"),
                          Pair("size", "4000000000"), Pair("size_0", "7")));
}

TEST_F(Npkit, TransfersPairBySlotAndTakeTheLowestFreeLane) {
  cpu(NpkitRecords()
          .add(kNetSend, kSomeTime, 0, 1)
          .add(kNetSend, kSomeTime + 1, 0, 2)
          .add(kNetSend + 1, kSomeTime + 2, 0, 1)
          .span(kNetSend, kSomeTime + 3, kSomeTime + 4, 0, 3)
          .add(kNetSend + 1, kSomeTime + 5, 0, 2));
  EXPECT_THAT(spans(), ElementsAre("NET_SEND 0-2", "NET_SEND 3-4", "NET_SEND 1-5"));
  EXPECT_EQ(timeline_.slices[2].track, "proxy channel 0 lane 1");
}

TEST_F(Npkit, WhatStopsTheConverterIsAWarning) {
  NpkitRecords cut = synced().span(kSend, 1001, 1002).add(0xF0, 1003).add(kSend, 1004).add(kSend + 1, 1005);
  cut.bytes.pop_back();
  gpu(cut);
  gpu(NpkitRecords().span(kSend, 77'000, 77'050), 1);
  cpu(NpkitRecords().add(kNetSend + 1, kSomeTime + 9).span(kNetSend, -1, -1));
  gpu(synced().span(kSend, 1010, 1020), 0, 2);
  EXPECT_THAT(spans(),
              ElementsAre("SEND 1-2", "unknown event 0xF0 3-3", "SEND 4-open", "SEND 0-50", "SEND 10-20"));
  EXPECT_THAT(messages_of(table_),
              AllOf(HasSubstr("1 record had an unknown id (0xF0)"), HasSubstr("1 span had no exit"),
                    HasSubstr("1 exit had no entry"), HasSubstr("2 records had an impossible time"),
                    HasSubstr("buf_0 is cut short"), HasSubstr("1 GPU file had events with no TIME_SYNC_CPU"),
                    HasSubstr("no files for rank 1"), HasSubstr("are missing for rank 2"),
                    HasSubstr("the other ranks' rate is used")));
}

TEST_F(Npkit, AFullBufferIsNotTheEndOfTheRanksWork) {
  NpkitRecords records = synced();
  for (std::int64_t span = 0; span < 32767; ++span) records.span(kSend, 1000 + 2 * span, 1001 + 2 * span);
  gpu(records);
  const EventTable table = load(folder_.path());
  EXPECT_TRUE(table.ranks.at(0).cut_short);
  EXPECT_THAT(table.warnings(), ElementsAre(HasSubstr("1 buffer filled up")));
}

TEST_F(Npkit, AnEmptyDumpSaysWhyItMayBe) {
  cpu({});
  for (const NpkitRecords& records : {NpkitRecords(), synced()}) {
    gpu(records);
    EXPECT_THAT([&] { load(folder_.path()); },
                ThrowsMessage<InputError>(AllOf(HasSubstr("holds no events"), HasSubstr("LL128"))));
  }
}

TEST_F(Npkit, TheFlavourFollowsFromTheIdsAndTheClock) {
  gpu(synced().span(0x52, 1000, 1000));
  EXPECT_THAT(spans(), ElementsAre("MSCCL_REDUCE 0-0"));
  write_npkit_clocks(folder_.path(), 0, "100000.000000");
  EXPECT_THAT(spans(), ElementsAre("ALL_GATHER_RING_SEND 0-0"));

  write_npkit_clocks(folder_.path(), 0);
  gpu({});
  cpu(NpkitRecords().span(0x25, kSomeTime, kSomeTime + 1));
  EXPECT_THAT(spans(), ElementsAre("NET_SEND 0-1"));
  cpu(NpkitRecords().add(0x0B, kSomeTime).span(0x09, kSomeTime + 1, kSomeTime + 2).add(0x0C, kSomeTime + 3));
  EXPECT_THAT(spans(), ElementsAre("CONN_IB_UPDATE_AND_SYNC 0-3", "CONN_IB_WRITE 1-2"));
}

TEST_F(Npkit, AHeaderBesideTheDumpNamesTheEvents) {
  folder_.write("npkit_event.h",
                "\xEF\xBB\xBF#ifndef NPKIT_EVENT_H_\r\n#define NPKIT_EVENT_H_\r\n"
                "#define NPKIT_EVENT_TIME_SYNC_GPU 51  // decimal\r\n"
                "# define\tNPKIT_EVENT_TIME_SYNC_CPU (0x34u)\r\n"
                "/*\r\n#define NPKIT_EVENT_OLD_ENTRY 0x70\r\n*/\r\n"
                "#define NPKIT_EVENT_MINE_ENTRY 0x70\r\n#define NPKIT_EVENT_MINE_EXIT 0x7\r\n"
                "#define NPKIT_EVENT_EXECUTOR_OP_BASE_ENTRY 0x10\r\n#define "
                "NPKIT_EVENT_EXECUTOR_OP_BASE_EXIT 0x14\r\n");
  gpu(synced().add(0x70, 1001).add(0x07, 1002).add(0x12, 1003).add(0x16, 1004));
  EXPECT_THAT(spans(), ElementsAre("MINE 1-2", "EXECUTOR_OP_2 3-4"));
  EXPECT_THAT(table_.warnings(), IsEmpty());

  gpu(synced().span(kSend, 1001, 1002));
  EXPECT_THAT(messages_of(load(folder_.path())),
              HasSubstr("does not fit this dump, which looks like the flavour nccl"));
}

TEST(NpkitHeader, ABadOneIsRefusedWithItsLine) {
  const auto refused = [](const char* text, const char* message) {
    EXPECT_THAT([&] { npkit::parse_event_header(text, "e.h"); },
                ThrowsMessage<InputError>(HasSubstr(message)));
  };
  refused("int main() {}", "e.h has no line of the form");
  refused("/* a\n */\n#define NPKIT_EVENT_A_ENTRY 256",
          "e.h:3: NPKIT_EVENT_A_ENTRY must be a number from 0 to 255");
  refused("#define NPKIT_EVENT_A 1\n#define NPKIT_EVENT_B 0x1",
          "e.h:2: NPKIT_EVENT_B has the id of NPKIT_EVENT_A");
  refused("#define NPKIT_EVENT_A 1\n#define NPKIT_EVENT_A 2", "e.h:2: NPKIT_EVENT_A is defined twice");
}

TEST_F(Npkit, AnOffsetBetweenHostsIsRemoved) {
  constexpr int kRanks = 4;
  constexpr int kCollectives = 20;
  constexpr Nanoseconds kOffset = 5 * kMillisecond;
  stats::Random random(1);
  for (int rank = 0; rank < kRanks; ++rank) {
    write_npkit_clocks(folder_.path(), rank);
    const Nanoseconds clock = kSomeTime + (rank < 2 ? 0 : kOffset);
    for (int buffer = 0; buffer < 2; ++buffer) {
      NpkitRecords records;
      for (int step = 0; step < kCollectives; ++step) {
        const auto late = static_cast<Nanoseconds>(random.below(100'000));
        const auto jitter = static_cast<Nanoseconds>(random.below(4'000));
        records.sync(clock + step * kMillisecond + late, late)
            .span(kAllReduceRing, late, 300'000 + jitter, 1024);
      }
      gpu(records, buffer, rank);
    }
    write_cpu_events(folder_.path(), rank, 0,
                     NpkitRecords().span(kNetSend, clock + 200'000, clock + 250'000));
  }
  EventTable table = load(folder_.path());
  EXPECT_EQ(table.ranks.at(3).operations.size(), kCollectives);
  EXPECT_EQ(align_clocks(table).corrected, 2);
  const Timeline timeline = export_and_decode(table);
  const std::vector<Slice> transfers = timeline.named("NPKIT_EVENT_NET_SEND_ENTRY");
  ASSERT_EQ(transfers.size(), kRanks);
  for (const Slice& transfer : transfers)
    EXPECT_LE(std::abs(transfer.begin - transfers[0].begin), 10 * kMicrosecond);
  EXPECT_EQ(std::ranges::count(timeline.slices, std::vector<std::uint64_t>{1}, &Slice::flows), kRanks);
}

TEST_F(Npkit, RandomRecordsGiveAValidTimeline) {
  stats::Random random(2);
  for (int round = 0; round < 20; ++round) {
    NpkitRecords records = synced().span(kSend, 1000, 1001);
    for (int record = 0; record < 300; ++record) {
      const auto time =
          static_cast<std::int64_t>(random.below(10) == 0 ? random.below(~0ULL) : random.below(5000));
      records.add(static_cast<int>(random.below(0x38)), time, static_cast<std::uint32_t>(random.below(2)));
    }
    gpu(records);
    cpu(records);
    EXPECT_THAT(spans(), ::testing::Contains("SEND 0-1"));
  }
}

}  // namespace
}  // namespace paceline::trace
