#include <gmock/gmock.h>

#include <set>

#include "base/json.h"
#include "support/places.h"
#include "support/programs.h"
#include "trace/support/kineto_traces.h"
#include "trace/support/npkit_dumps.h"
#include "trace/support/timelines.h"

namespace paceline::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;

TEST(ExportCommand, WritesBothFormatsAndSaysWhatItAssumed) {
  const TempDir folder;
  write_npkit_clocks(folder.path(), 0);
  write_gpu_events(folder.path(), 0, 0,
                   NpkitRecords().sync(kSomeTime, 0).span(npkit_id::kSend, 10, 20).add(npkit_id::kSend, 30));
  const Ran assumed = run_paceline({"export", ".", "-o", "out.pftrace"}, {}, folder.path());
  EXPECT_EQ(assumed.status, 0);
  EXPECT_THAT(assumed.out, HasSubstr("out.pftrace: 1 rank, 2 spans (1 open)"));
  EXPECT_THAT(assumed.err,
              AllOf(HasSubstr("Assumed the NPKit flavour nccl"), HasSubstr("warning: 1 span had no exit")));
  EXPECT_EQ(decode_perfetto(folder / "out.pftrace").named("NPKIT_EVENT_SEND_ENTRY").size(), 2);

  folder.write("mine.h",
               "#define NPKIT_EVENT_TIME_SYNC_GPU 0x33\n#define NPKIT_EVENT_TIME_SYNC_CPU 0x34\n"
               "#define NPKIT_EVENT_X_ENTRY 0x1F\n#define NPKIT_EVENT_X_EXIT 0x20\n");
  EXPECT_EQ(
      run_paceline({"export", ".", "-o", "out.JSON", "--npkit-header", "mine.h"}, {}, folder.path()).status,
      0);
  EXPECT_EQ(decode_chrome_json(folder / "out.JSON").named("NPKIT_EVENT_X_ENTRY").size(), 2);
}

TEST(ExportCommand, MayWriteBesideTheTracesButNeverOverOne) {
  const TempDir folder;
  const std::string text = KinetoTrace::of_rank(0, 1).add("cpu_op", "a", 1, 1).text();
  const fs::path trace = folder.write("rank0.json", text);
  for (int round = 0; round < 2; ++round) {
    const Ran ran = run_paceline({"export", folder.path(), "-o", folder / "out.json"});
    EXPECT_EQ(ran.status, 0);
    EXPECT_EQ(ran.err, "");
  }
  EXPECT_EQ(run_paceline({"export", folder.path(), "-o", trace}).status, 2);
  EXPECT_EQ(read_file(trace), text);
}

TEST(ExportCommand, ErrorsNameTheCauseAndLeaveNoFile) {
  const TempDir folder;
  const fs::path trace = folder.write("rank0.json", KinetoTrace().add("cpu_op", "a", 1, 1).text());
  const auto fails = [&](const fs::path& input, const fs::path& output, int status, const char* message) {
    const Ran ran = run_paceline({"export", input, "-o", output});
    EXPECT_EQ(ran.status, status);
    EXPECT_THAT(ran.err, HasSubstr(message));
  };
  fails(trace, folder / "out.txt", 2, "must end in .pftrace");
  fails(folder / "absent", folder / "out.json", 2, "absent");
  fails(trace, folder / "nowhere/out.json", 3, "nowhere/out.json: No such file");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(ExportCommand, AKinetoStragglerIsNamedAfterItsClockIsAligned) {
  const TempDir folder;
  for (int rank = 0; rank < 4; ++rank) {
    KinetoTrace trace = KinetoTrace::of_rank(rank, 4, R"({"pg_name": "0", "pg_size": 4})");
    const double clock = rank == 1 ? 5000 : 0;
    for (int step = 1; step <= 60; ++step) {
      const double start = clock + 10'000.0 * step + step * step % 7;
      const double computing = (rank == 2 ? 9000 : 5000) + (step + rank) % 5;
      trace.add("kernel", "gemm", start, computing, 3)
          .collective("allreduce", start + computing, start + 9500, 1 << 20);
    }
    folder.write(std::to_string(rank) + ".json", trace.text());
  }
  const Value findings = parse_json(run_paceline({"diagnose", "--json", folder.path()}).out, "")["findings"];
  ASSERT_EQ(findings.items().size(), 1);
  EXPECT_EQ(findings[0]["kind"], "straggler");
  EXPECT_EQ(to_json(findings[0]["ranks"]), "[2]");

  EXPECT_THAT(run_paceline({"export", folder.path(), "-o", folder / "out.pftrace"}).err,
              HasSubstr("off by up to 5"));
  for (const Slice& slice : decode_perfetto(folder / "out.pftrace").slices) {
    if (slice.flows == std::vector<std::uint64_t>{1}) {
      EXPECT_NEAR(static_cast<double>(*slice.end), 19'501'000, 10'000);
    }
  }
}

TEST(ExportCommand, ARealMpiJobShowsItsCallsFlowsAndBytes) {
  const TempDir folder;
  const Ran job = run_paceline({"trace", "--out", folder / "trace", "--", "mpirun.openmpi", "-n", "2",
                                paceline_program(), "race", "--transport", "mpi", "--iterations", "3"},
                               open_mpi_environment());
  ASSERT_EQ(job.status, 0) << job.err;
  ASSERT_EQ(run_paceline({"export", folder / "trace", "-o", folder / "out.pftrace"}).status, 0);
  const Timeline timeline = decode_perfetto(folder / "out.pftrace");

  std::map<std::uint64_t, std::set<std::string>> ranks_by_flow;
  for (const Slice& slice : timeline.named("MPI_Allreduce")) {
    EXPECT_EQ(slice.arguments.at("result"), "MPI_SUCCESS");
    ranks_by_flow[slice.flows.at(0)].insert(slice.process);
  }
  EXPECT_GE(ranks_by_flow.size(), 3);
  for (const auto& [flow, ranks] : ranks_by_flow) EXPECT_EQ(ranks.size(), 2);

  const std::string first_rank = "rank 0 on " + host_name();
  double sent = 0;
  for (const Slice& slice : timeline.slices) {
    if (slice.process == first_rank && slice.arguments.contains("bytes_sent"))
      sent += std::stod(slice.arguments.at("bytes_sent"));
  }
  EXPECT_EQ(timeline.counters.at(first_rank + "/bytes sent").samples.back().second, sent);
}

TEST(ExportCommand, AFlightRecorderDumpShowsWhatIsOpen) {
  SKIP_WITHOUT_CORPUS();
  const TempDir folder;
  ASSERT_EQ(run_paceline({"export", corpus_dir() / "tracing/flight-recorder/lock_gil_1st", "-o",
                          folder / "out.pftrace"})
                .status,
            0);
  EXPECT_THAT(decode_perfetto(folder / "out.pftrace").slices,
              Contains(::testing::Field(&Slice::end, std::nullopt)));
}

}  // namespace
}  // namespace paceline::testing
