#include <fmt/format.h>
#include <gmock/gmock.h>

#include <bit>

#include "base/json.h"
#include "base/text.h"
#include "stats/random.h"
#include "support/places.h"
#include "trace/analysis/diagnose.h"
#include "trace/readers/flight_recorder/dump.h"
#include "trace/readers/load.h"
#include "trace/readers/reader.h"
#include "trace/simulation/looked_job.h"

namespace paceline::trace {
namespace {

using namespace std::string_literals;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::TempDir;
using ::testing::ThrowsMessage;

std::string verdict(const Diagnosis& diagnosis) {
  std::vector<std::string> headlines;
  headlines.reserve(diagnosis.findings.size());
  for (const Finding& finding : diagnosis.findings) headlines.push_back(headline(finding));
  return join(headlines, "; ");
}

std::string little_endian(std::uint64_t number, int size) {
  std::string bytes;
  for (int at = 0; at < size; ++at) bytes += static_cast<char>(number >> (8 * at));
  return bytes;
}

std::string pickled(const Value& value) {
  std::string bytes;
  switch (value.kind()) {
    case Value::Kind::kNull:
      return "N";
    case Value::Kind::kBoolean:
      return value.boolean() ? "\x88" : "\x89";
    case Value::Kind::kInteger:
      return "\x8a\x08" + little_endian(static_cast<std::uint64_t>(value.integer()), 8);
    case Value::Kind::kReal:
      return "G" + little_endian(__builtin_bswap64(std::bit_cast<std::uint64_t>(value.number())), 8);
    case Value::Kind::kString:
      return "X" + little_endian(value.text().size(), 4) + value.text();
    case Value::Kind::kList:
      for (const Value& item : value.items()) bytes += pickled(item);
      return "](" + bytes + "e";
    case Value::Kind::kMap:
      for (const auto& [key, item] : value.entries()) bytes += pickled(key) + pickled(item);
      return "}(" + bytes + "u";
  }
  return bytes;
}

/// One rank's dump, of a job whose one group has three ranks.
class Dump {
 public:
  /// `more` is JSON that overrides the entry's keys.
  Dump& add(const std::string& name, int sequence, const std::string& state, const std::string& more = "{}") {
    Value entry = parse_json(R"({"process_group": ["0", "default_pg"], "pg_id": 0, "p2p_seq_id": 0,
        "input_sizes": [[2, 4]], "input_dtypes": ["Half"], "output_sizes": [[2, 4]], "output_dtypes": ["Half"],
        "time_created_ns": 1700000000000000000, "timeout_ms": 600000})",
                             "entry");
    entry.set("profiling_name", name);
    entry.set("collective_seq_id", sequence);
    entry.set("state", state);
    entry.set("retired", state == "completed");
    const Value changes = parse_json(more, "more");
    for (const auto& [key, value] : changes.entries()) entry.set(key, value);
    entries_.push(std::move(entry));
    return *this;
  }

  Value value() const {
    Value dump = parse_json(R"({"version": "2.9", "pg_status": {},
        "pg_config": {"0": {"name": "0", "desc": "default_pg", "ranks": "[0, 1, 2]"}}})",
                            "dump");
    dump.set("entries", entries_);
    return dump;
  }
  std::string pickle() const { return "\x80\x02" + pickled(value()) + "."; }

 private:
  Value entries_ = Value::list();
};

Dump finished() { return Dump().add("nccl:all_reduce", 1, "completed"); }
Dump waiting() { return finished().add("nccl:all_reduce", 2, "scheduled"); }

Diagnosis diagnose_dumps(const std::vector<Dump>& dumps) {
  const TempDir folder;
  for (std::size_t rank = 0; rank < dumps.size(); ++rank)
    folder.write(fmt::format("rank_{}", rank), dumps[rank].pickle());
  return diagnose_path(folder.path());
}

std::string called_from(const std::string& function, int line) {
  return fmt::format(
      R"({{"frames": [{{"name": "c10d::record", "filename": "ProcessGroupNCCL.cpp", "line": 1}},
      {{"name": "{}", "filename": "/env/site-packages/torch/distributed/distributed_c10d.py", "line": 2}},
      {{"name": "step", "filename": "/job/train.py", "line": {}}}]}})",
      function, line);
}

TEST(DumpFrames, AHangAndAMismatchComeWithTheirLines) {
  const Dump done = Dump().add("nccl:all_reduce", 1, "completed", called_from("all_reduce", 40));
  const Dump waits = Dump(done).add("nccl:all_reduce", 2, "scheduled", called_from("all_reduce", 46));
  EXPECT_THAT(diagnose_dumps({waits, done, waits}).findings.at(0).evidence,
              HasSubstr("The last call of rank 1 was `all_reduce` (train.py:40). Rank 0 called `all_reduce` "
                        "(train.py:46)."));

  const Dump strays = Dump(done).add("nccl:broadcast", 2, "scheduled", called_from("broadcast", 52));
  const Finding mismatch = diagnose_dumps({waits, waits, strays}).findings.at(0);
  EXPECT_THAT(mismatch.evidence, HasSubstr("Rank 2 called `broadcast` (train.py:52)."));
  EXPECT_EQ(to_json(mismatch.details["culprits"][0]["stack"][1]),
            R"({"function":"step","file":"/job/train.py","line":52})");
}

TEST(DumpFrames, DumpsOfAJobThatIsSeenToMoveShowNoHang) {
  const TempDir folder;
  for (const int rank : {0, 1, 2})
    folder.write(fmt::format("rank_{}", rank), (rank == 1 ? finished() : waiting()).pickle());
  EXPECT_EQ(verdict(diagnose_path(folder.path())), "hang by rank 1");
  testing::PlayedThread trainer = testing::in_collective();
  trainer.wakeups = 100;
  trainer.loops = true;
  testing::LookedJob{std::vector<testing::PlayedRank>(3, {{trainer}})}.write(folder.path());
  EXPECT_EQ(verdict(diagnose_path(folder.path())), "");
  // Stacks that could not be read say nothing against dumps whose operations are old.
  testing::LookedJob{std::vector<testing::PlayedRank>(3, {{{.states = "R", .cpu_seconds = 6}}})}.write(
      folder.path());
  EXPECT_EQ(verdict(diagnose_path(folder.path())), "hang by rank 1");
}

TEST(Pickle, ReadsEveryPlainOpcode) {
  const std::string bytes = "\x80\x04\x95\0\0\0\0\0\0\0\0}\x94\x8c\x01"s +
                            "a](K\xffM\x01\x02J\xfe\xff\xff\xff\x8a\x01\x80\x8a\0e"s +
                            "G\x3f\xf8\0\0\0\0\0\0as(X\x01\0\0\0"s + "bq\x01h\x01\x85r\x02\0\0\0\x8c\x01"s +
                            "cj\x02\0\0\0)(N\x88t\x87u."s;
  const Document document = parse_pickle(bytes);
  const Item root(document);
  std::vector<double> numbers;
  for (std::size_t at = 0; at < root["a"].size(); ++at)
    numbers.push_back(root["a"].at(at).number().value_or(-1));
  EXPECT_THAT(numbers, ElementsAre(255, 513, -2, -128, 0, 1.5));
  EXPECT_EQ(root["b"].at(0).text(), "b");
  EXPECT_EQ(root["c"].at(0).at(0).text(), "b");
  EXPECT_EQ(root["c"].at(2).at(1).integer(), 1);
}

TEST(Pickle, RefusesWhatImportsCallsOrBuilds) {
  for (const char opcode : "cRbioPQ\x81\x82\x83\x84\x92\x93"s) {
    EXPECT_THAT([&] { parse_pickle("\x80\x02}"s + opcode + "."); },
                ThrowsMessage<InputError>(HasSubstr("only plain data")));
  }
}

TEST(Pickle, RefusesWhatWouldGrowWithoutEnd) {
  std::string doubling = "\x80\x02]q\0"s;
  for (int level = 0; level < 30; ++level) doubling += "h\0\x86q\0"s;
  const std::vector<std::pair<std::string, std::string>> cases = {
      {doubling + ".", "repeats itself"},
      {"\x80\x02]q\0h\0a."s, "contains itself"},
      {"\x80\x02N" + std::string(100'000, '\x85') + ".", "too deeply"},
      {"\x80\x02X\xff\xff\xff\xff", "cut short"},
      {"\x80\x02Nr\xff\xff\xff\x7f.", "damaged"}};
  for (const auto& each : cases) {
    EXPECT_THAT([&] { parse_pickle(each.first); }, ThrowsMessage<InputError>(HasSubstr(each.second)));
  }
}

TEST(FlightRecorder, NamesThePlantedRanksOfRealDumpsEvenWithoutAnyOneVictimsFile) {
  SKIP_WITHOUT_CORPUS();
  int jobs = 0;
  for (const auto& job : fs::directory_iterator(testing::corpus_dir() / "tracing/flight-recorder")) {
    const std::string log = read_file(job.path() / "fault_injection.log");
    const Value planted = parse_json(log.substr(log.find('['), log.find(']') - log.find('[') + 1), "log");
    const std::string expected =
        fmt::format("hang by ranks {}, {}", planted[0].integer(), planted[1].integer());
    EXPECT_EQ(verdict(diagnose_path(job.path())), expected);
    for (int lost = 0; lost < 16; ++lost) {
      if (std::ranges::count(planted.items(), Value(lost)) > 0) continue;
      EventTable table = load(job.path());
      table.ranks.erase(lost);
      EXPECT_EQ(verdict(diagnose(table)), expected) << "without rank " << lost;
    }
    EventTable table = load(job.path());
    for (const Value& rank : planted.items()) table.ranks.erase(static_cast<int>(rank.integer()));
    EXPECT_EQ(verdict(diagnose(table)), expected) << "without the culprits' files";
    ++jobs;
  }
  EXPECT_GE(jobs, 2);
}

TEST(FlightRecorder, ReadsJsonAsItIsSavedAndTakesTheRankFromTheName) {
  const TempDir folder;
  folder.write("job7_rank_0_1700000000.json", "\xEF\xBB\xBF" + to_pretty_json(waiting().value()));
  folder.write("host-b/job7_1.json", to_json(finished().value()));
  folder.write("nccl_trace_rank_2", waiting().pickle());
  folder.write("nccl_trace_rank_2.json", to_json(waiting().value()));
  folder.write("notes_3.txt", "pg_status");
  const Diagnosis diagnosis = diagnose_path(folder.path());
  EXPECT_EQ(verdict(diagnosis), "hang by rank 1");
  EXPECT_THAT(diagnosis.warnings, ElementsAre());
  EXPECT_EQ(diagnosis.summary.at(0).least_bytes, 16);
}

TEST(FlightRecorder, TakesNoNodesOrLocalRankForTheRank) {
  for (const char* name : {"node_rank0_rank{}.json", "rank{}_local_rank0.json", "rank={}_1700000000.json"}) {
    const TempDir folder;
    for (const int rank : {0, 1, 2})
      folder.write(fmt::format(fmt::runtime(name), rank),
                   to_json((rank == 1 ? finished() : waiting()).value()));
    const Diagnosis diagnosis = diagnose_path(folder.path());
    EXPECT_EQ(verdict(diagnosis), "hang by rank 1") << name;
    EXPECT_THAT(diagnosis.missing_ranks, ElementsAre()) << name;
  }
}

TEST(FlightRecorder, TakesNoProcessIdAfterTheOnlyRankInTheName) {
  for (const char* name : {"dumprank1_4242.json", "local_rank1_4242.json", "node_rank0_1.json"}) {
    const TempDir folder;
    const EventTable table = load(folder.write(name, to_json(finished().value())));
    EXPECT_TRUE(table.ranks.contains(1)) << name;
  }
}

TEST(FlightRecorder, NamesADumpThatAnEditorSavedAsUtf16) {
  const auto as_utf16 = [](std::string_view ascii) {
    std::string bytes = "\xFF\xFE";
    for (const char letter : ascii) bytes += {letter, '\0'};
    return bytes;
  };
  const TempDir folder;
  const fs::path saved = folder.write("rank_0.json", as_utf16(to_json(waiting().value())));
  EXPECT_THAT([&] { load(saved); }, ThrowsMessage<InputError>(HasSubstr("rank_0.json: it is UTF-16")));
  folder.write("rank_1.json", to_json(finished().value()));
  folder.write("notes.txt", as_utf16("no trace"));
  EXPECT_THAT(load(folder.path()).warnings(), ElementsAre(HasSubstr("rank_0.json: it is UTF-16")));
}

TEST(FlightRecorder, ARankWithNoFileIsBlamedOnlyWhenTheOthersWaitForIt) {
  EXPECT_EQ(verdict(diagnose_dumps({waiting(), waiting()})), "hang by rank 2");
  const Diagnosis healthy = diagnose_dumps({finished(), finished()});
  EXPECT_EQ(verdict(healthy), "");
  EXPECT_THAT(healthy.missing_ranks, ElementsAre(2));
}

TEST(FlightRecorder, TellsATimeOutFromAnEntryThatMerelyTrails) {
  const Dump timed_out = finished().add("nccl:all_reduce", 2, "started", R"({"retired": true})");
  EXPECT_EQ(verdict(diagnose_dumps({timed_out, finished(), timed_out})), "hang by rank 1");
  EXPECT_EQ(verdict(diagnose_dumps({timed_out, timed_out, timed_out})), "hang, rank unknown");
  const Dump ahead = finished().add("nccl:all_reduce", 2, "completed");
  EXPECT_EQ(verdict(diagnose_dumps({waiting(), ahead, ahead})), "");
  EXPECT_EQ(verdict(diagnose_dumps({waiting(), ahead, finished()})), "");
}

TEST(FlightRecorder, TakesABatchsStateFromTheEntryThatClosesIt) {
  const auto batch = [](int rank, const std::string& state) {
    const std::string message = R"({"p2p_seq_id": 1, "is_p2p": true})";
    return finished()
        .add(fmt::format("nccl:send {}->{}", rank, (rank + 1) % 3), 1, "scheduled", message)
        .add(fmt::format("nccl:recv {}<-{}", rank, (rank + 2) % 3), 1, "scheduled", message)
        .add("nccl:coalesced", 1, state, message);
  };
  EXPECT_EQ(verdict(diagnose_dumps({batch(0, "completed"), batch(1, "completed"), batch(2, "completed")})),
            "");
  EXPECT_EQ(verdict(diagnose_dumps({batch(0, "started"), finished(), batch(2, "started")})),
            "hang by rank 1");
}

TEST(FlightRecorder, ComparesSizesExceptOfAllToAll) {
  const auto issuing = [](const std::string& name, int size) {
    return finished().add(name, 2, "completed", fmt::format(R"({{"input_sizes": [[{}]]}})", size));
  };
  for (const std::string name : {"nccl:all_to_all", "nccl:_all_gather_base"}) {
    EXPECT_EQ(verdict(diagnose_dumps({issuing(name, 8), issuing(name, 8), issuing(name, 9)})),
              name == "nccl:all_to_all" ? "" : "mismatch by rank 2");
  }
}

TEST(FlightRecorder, GivesBandwidthWhereTimingWasOn) {
  const Dump timed =
      Dump().add("nccl:all_reduce", 1, "completed", R"({"duration_ms": 0.004, "input_sizes": [[2000]]})");
  EXPECT_DOUBLE_EQ(diagnose_dumps({timed, timed, timed}).summary.at(0).algorithm_bandwidth.value_or(0), 1);
}

TEST(FlightRecorder, ACutFileIsAWarningAndNoGroundForBlame) {
  const TempDir folder;
  const fs::path cut = folder.write("rank_0", waiting().pickle().substr(0, 300));
  folder.write("rank_1", finished().pickle());
  folder.write("rank_2", waiting().pickle());
  const Diagnosis diagnosis = diagnose_path(folder.path());
  EXPECT_EQ(verdict(diagnosis), "hang by rank 1");
  EXPECT_THAT(diagnosis.warnings, Contains(HasSubstr("rank_0: it is cut short")));
  EXPECT_THAT([&] { load(cut); }, ThrowsMessage<InputError>(HasSubstr("cut short")));
}

TEST(FlightRecorder, ADamagedDumpIsDiagnosedOrRefused) {
  stats::Random random(1);
  int refused = 0;
  constexpr int kTries = 400;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    static const std::array<std::string, 2> kForms = {waiting().pickle(), to_json(waiting().value())};
    std::string bytes = kForms[random.below(2)];
    bytes[random.below(bytes.size())] = static_cast<char>(random.next());
    EventTable table;
    table.source = kFlightRecorderReader.source;
    DumpReader reader(table);
    try {
      reader.add(0, bytes, 0);
      reader.add(1, kForms[0], 0);
    } catch (const InputError&) {
      ++refused;
    }
    reader.finish();
    diagnose(table);
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, kTries);
}

TEST(Load, SaysWhyAFolderCannotBeRead) {
  const TempDir folder;
  const auto loading = [&] { load(folder.path()); };
  EXPECT_THAT([&] { load(folder / "absent"); }, ThrowsMessage<InputError>(HasSubstr("No such file")));
  folder.write("weights_0",
               "\x80\x02"
               "ctorch\nload\n.");
  EXPECT_THAT(loading, ThrowsMessage<NoTrace>(HasSubstr("is a pickle of something else")));
  folder.write("monday/rank_0", waiting().pickle());
  folder.write("tuesday/rank_0", waiting().pickle());
  EXPECT_THAT(loading, ThrowsMessage<InputError>(HasSubstr("both dumps of rank 0")));
  folder.write("trials/a/10/x", "");
  folder.write("trials/a/9/x", "");
  EXPECT_THAT(loading, ThrowsMessage<InputError>(HasSubstr("holds 2 trials")));
  EXPECT_EQ(trials_in(folder.path()).front().name, "a/9");
}

TEST(FlightRecorder, AGlooEntryThatIsOnlyLateToRetireIsNoHang) {
  const auto dump = [](bool reduced, bool past_barrier) {
    return Dump()
        .add("gloo:reduce", 1, "scheduled", fmt::format(R"({{"retired": {}}})", reduced))
        .add("gloo:barrier", 2, "scheduled", fmt::format(R"({{"retired": {}}})", past_barrier));
  };
  EXPECT_EQ(verdict(diagnose_dumps({dump(true, true), dump(true, true), dump(false, true)})), "");
  EXPECT_EQ(verdict(diagnose_dumps({dump(true, false), dump(true, false), dump(false, false)})),
            "hang by rank 2");
}

}  // namespace
}  // namespace paceline::trace
