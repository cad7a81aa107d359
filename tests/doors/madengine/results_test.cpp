#include <sys/wait.h>
#include <unistd.h>

#include <set>

#include "base/json.h"
#include "base/text.h"
#include "doors/madengine/results/perf_rows.h"
#include "doors/madengine/results/upload.h"
#include "support/expectations.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::madengine {
namespace {

using testing::has_text;
using testing::read_json;
using testing::refusal;
using Texts = std::vector<std::string>;

PerfRow result(const std::string& model, const std::string& performance,
               const std::string& status = kSuccess) {
  return {Value::map({{"model", model},
                      {"n_gpus", "8"},
                      {"tags", "1,2"},
                      {"performance", performance},
                      {"metric", "tok/s"},
                      {"status", status},
                      {"test_duration", 1.5}})};
}

std::vector<PerfRow> read_multiple_results(const PerfRow& common, const std::vector<fs::path>& files) {
  return perf_rows(common, logs::read_reported_rows(files), common["model"] + "_");
}

struct MadResults : ::testing::Test {
  testing::TempDir dir;
  ResultFiles files{dir.path()};

  Texts column(const std::string& name, const std::string& file = "perf.csv") const {
    const CsvTable table = read_csv(dir / file);
    Texts cells;
    cells.reserve(table.rows.size());
    for (const auto& row : table.rows) cells.push_back(row.cells[table.require_column(name)]);
    return cells;
  }

  std::vector<PerfRow> from_nodes(const Texts& contents, const PerfRow& common = result("m", "")) const {
    std::vector<fs::path> paths = {dir / "absent.csv"};
    for (const std::string& content : contents)
      paths.push_back(dir.write(std::to_string(paths.size()) + ".csv", content));
    return read_multiple_results(common, paths);
  }

  Texts ids(const std::string& name, const std::string& content) const {
    Texts found;
    for (const Value& document : read_documents(dir.write(name, content), {}))
      found.push_back(document["_id"].text());
    return found;
  }
};

TEST_F(MadResults, WritesTheSixFiles) {
  PerfRow single = result("one", "14164");
  single.columns.set("args", "--batch 8");
  append_results(files, {single});
  EXPECT_EQ(
      read_file(dir / "perf.csv"),
      "model,n_gpus,nnodes,gpus_per_node,training_precision,pipeline,args,tags,docker_file,base_docker,"
      "docker_sha,docker_image,git_commit,machine_name,deployment_type,launcher,gpu_architecture,"
      "performance,metric,relative_change,status,build_duration,test_duration,dataname,data_provider_type,"
      "data_size,data_download_duration,build_number,additional_docker_run_options\n"
      "one,8,,,,,'--batch 8,\"1,2\",,,,,,,,,,14164,tok/s,,SUCCESS,,1.5,,,,,,\n");
  EXPECT_EQ(read_json(dir / "perf_entry.json")["args"], Value("--batch 8"));
  EXPECT_EQ(read_json(dir / "perf_entry_super.json")[0]["performance"], Value("14164"));

  append_results(files, from_nodes({"model, performance,Metric,tp,n_gpus\n=a,1200.5,t,8,4\nb,,t,8,\n"}));
  EXPECT_EQ(column("model"), (Texts{"one", "m_=a", "m_b"}));
  EXPECT_EQ(column("status", "perf_super.csv"), (Texts{kSuccess, kSuccess, kFailure}));
  EXPECT_EQ(column("tp"), (Texts{"", "8", "8"}));
  EXPECT_EQ(column("n_gpus", "perf_entry.csv"), (Texts{"4", "8"}));
  EXPECT_EQ(column("multi_results", "perf_entry_super.csv")[0], R"({"tp":8,"n_gpus":4})");
  const Value all = read_json(dir / "perf_super.json");
  EXPECT_EQ(all[1]["performance"], Value(1200.5));
  EXPECT_TRUE(all[2]["performance"].is_null());
  EXPECT_EQ(read_json(dir / "perf_entry.json").items().size(), 2U);
  EXPECT_EQ(check_result_files(files), 3U);
  remove_entry_files(files);
  EXPECT_EQ(std::distance(fs::directory_iterator(dir.path()), {}), 4) << "1.csv, perf.csv and perf_super.*";
}

TEST_F(MadResults, RelativeChangeIsAgainstTheLastLikeSuccess) {
  PerfRow other_size = result("a", "999");
  other_size.columns.set("n_gpus", "4");
  for (const PerfRow& row : {result("a", "100"), result("b", "0"), other_size, result("a", "7", kFailure),
                             result("a", "110"), result("b", "5"), result("a", "55")}) {
    append_results(files, {row});
  }
  EXPECT_EQ(column("relative_change"), (Texts{"", "", "", "", "0.1", "", "-0.5"}));
  const std::string heading = "model,performance,metric,tp,x\n";
  append_results(files, from_nodes({heading + "a,10,t,1,0.5\na,20,t,2,0.6\nb,1,t,1,0.1\nb,2,t,1,0.2\n"}));
  append_results(files, from_nodes({heading + "a,30,t,2,0.7\na,9,t,4,0.8\nb,4,t,1,0.2\nb,4,t,1,0.1\n"}));
  EXPECT_EQ(column("relative_change", "perf_entry.csv"), (Texts{"0.5", "", "1", "3"}));
}

TEST_F(MadResults, ACountIsAMeasurementWhereBothRunsHaveOneSuchRow) {
  PerfRow common = result("m", "");
  for (const char* rows : {"a,100,t,1007,1\nb,1,t,1,1\nb,2,t,2,1\nc,1,t,1,1\n",
                           "a,50,t,507,1\nb,3,t,3,1\nc,2,t,1,2\n", "a,100,t,9,1\n"}) {
    common.columns.set("test_duration", common.columns["test_duration"].number() + 1);
    append_results(files,
                   from_nodes({std::string("model,performance,metric,total_tokens,tp\n") + rows}, common));
  }
  EXPECT_EQ(column("relative_change"), (Texts{"", "", "", "", "-0.5", "", "", "1"}));
}

TEST_F(MadResults, ARunsRowsReplaceThoseThatItWroteBefore) {
  const ResultFiles own{.folder = dir.path(), .ledger = dir / "ledger"};
  PerfRow broken = result("m", "", kFailure);
  broken.columns.set("args", "--batch 8").set("build_duration", 0.1 + 0.2);
  append_results(files, {result("m_a", "100"), broken});
  append_results(own, {broken});
  append_results(files, {result("other", "1")});
  append_results(own, from_nodes({"model,performance,metric,tp\na,110.50,tok/s,\nb,,tok/s,8\n"}));
  for (const char* file : {"perf.csv", "perf_super.csv"}) {
    EXPECT_EQ(column("model", file), (Texts{"m_a", "m", "other", "m_a", "m_b"}))
        << "an earlier run's like row stays";
    EXPECT_EQ(column("relative_change", file)[3], "0.105");
  }
  append_results(own, from_nodes({"model,performance,metric,tp\na,110.50,tok/s,\nb,,tok/s,8\n"}));
  for (const char* file : {"perf.csv", "perf_super.csv"}) {
    EXPECT_EQ(column("model", file), (Texts{"m_a", "m", "other", "m_a", "m_b"}));
    EXPECT_EQ(column("relative_change", file)[3], "0.105") << "it is not compared with itself";
  }
  append_results(own, {});
  for (const char* file : {"perf.csv", "perf_super.csv"})
    EXPECT_EQ(column("model", file), (Texts{"m_a", "m", "other"})) << "a model may owe no row";
}

TEST_F(MadResults, ARowIsReplacedHoweverItsCellsAreSpelt) {
  const ResultFiles own{.folder = dir.path(), .ledger = dir / "ledger"};
  for (const char* args : {R"({"lr": 1.50, "name": "\u00e9"})", "[1, 2]", " 007 ", "=1+1", "a\nb"}) {
    PerfRow row = result("m", "1");
    row.columns.set("args", args);
    append_results(own, {row});
    append_results(own, {row});
    for (const char* file : {"perf.csv", "perf_super.csv"})
      EXPECT_EQ(column("model", file), Texts{"m"}) << args << " in " << file;
  }
}

TEST_F(MadResults, RunsThatAppendAtOnceLoseNothing) {
  constexpr int kRuns = 6;
  constexpr int kModels = 5;
  std::vector<pid_t> children;
  for (int run = 0; run < kRuns; ++run) {
    children.push_back(fork());
    if (children.back() != 0) continue;
    const ResultFiles own{dir / std::to_string(run % 2), dir / "perf.csv"};
    for (int i = 0; i < kModels; ++i) append_results(own, {result(std::to_string(run * kModels + i), "1")});
    _exit(0);
  }
  for (const pid_t child : children) EXPECT_TRUE(wait_for(child).ok());
  const Texts models = column("model");
  EXPECT_EQ(models.size(), kRuns * kModels);
  EXPECT_EQ(std::set(models.begin(), models.end()).size(), kRuns * kModels);
  EXPECT_EQ(read_json(dir / "0/perf_super.json").items().size(), kRuns * kModels / 2);
  EXPECT_EQ(column("model", "1/perf_super.csv").size(), kRuns * kModels / 2);
}

TEST_F(MadResults, ASpreadsheetsPerfCsvReadsTheSameAndKeepsItsLinkAndMode) {
  const fs::path real = dir.write("team/all.csv",
                                  "\xEF\xBB\xBFModel;N GPUs;tags;Performance;metric;status;note;p99\r\n"
                                  "a;8;1,2;1.200,5;tok/s;SUCCESS;=1+1;0,25\r\n;;;;;;;\r\n");
  fs::permissions(real, fs::perms(0660));
  fs::create_symlink(real, dir / "perf.csv");
  append_results(files, {result("a", "2401")});
  EXPECT_EQ(column("performance", "team/all.csv"), (Texts{"1200.5", "2401"}));
  EXPECT_EQ(column("relative_change")[1], "1");
  EXPECT_EQ(column("tags")[0], "1,2");
  EXPECT_TRUE(has_text(read_file(real), ",'=1+1,0.25,"));
  EXPECT_EQ(fs::status(real).permissions(), fs::perms(0660));
}

TEST_F(MadResults, AnUnreadableFileIsLeftAloneAndTheResultIsKept) {
  const std::string damaged = "model,performance\na,\"1,234\"\n";
  dir.write("perf.csv", damaged);
  EXPECT_TRUE(
      has_text(refusal([&] { check_result_files(files); }), "perf.csv:2: performance \"1,234\" could be"));
  EXPECT_TRUE(has_text(refusal([&] { append_results(files, {result("b", "2")}); }), "in perf_entry.csv"));
  EXPECT_EQ(read_file(dir / "perf.csv"), damaged);
  EXPECT_EQ(column("model", "perf_super.csv"), Texts{"b"});

  files.perf_csv = "other.csv";
  dir.write("perf_super.json", "[{");
  EXPECT_TRUE(has_text(refusal([&] { append_results(files, {result("c", "2")}); }), "perf_super.json:1"));
  EXPECT_EQ(read_file(dir / "perf_super.json"), "[{");
  EXPECT_EQ(column("model", "other.csv"), Texts{"c"});
  files.perf_csv = "./perf_super.json";
  EXPECT_TRUE(has_text(refusal([&] { check_result_files(files); }), "--output cannot be"));
}

TEST_F(MadResults, OnlyARowWithAFigureSucceeds) {
  const std::string heading = "model,performance,metric,status\n";
  append_results(files,
                 from_nodes({heading + "a,1,t\nb,nan,t\n" + heading + "c,OOM,t\nd,85%,t\ne,3,t,Failed\n"}));
  EXPECT_EQ(column("status"), (Texts{kSuccess, kFailure, kFailure, kSuccess, kFailure}));
  EXPECT_EQ(column("performance"), (Texts{"1", "", "OOM", "85%", "3"}));
  for (const char* row :
       {"1,t,TEST_FAILED", "1,t,KILLED", "1,t,NOT_PASSED", "1,t,False", "1e999,t,", "0 (OOM),t,"})
    EXPECT_EQ(from_nodes({heading + "a,1e3,t,Passed\nb," + row})[1]["status"], kFailure) << row;
  EXPECT_EQ(from_nodes({heading + "a,1e3,t,Passed\n"})[0]["status"], kSuccess);
  EXPECT_EQ(from_nodes({heading + "a,1,t,SUCCESS\n"}, result("m", "", kFailure))[0]["status"], kFailure);
  EXPECT_EQ(perf_rows(result("m", ""), logs::read_reported_rows({dir / "1.csv"}), "")[0]["model"], "a");
  EXPECT_TRUE(has_text(refusal([&] { from_nodes({}); }), "did not write absent.csv"));
  EXPECT_TRUE(has_text(refusal([&] { from_nodes({heading + "a,,t\n"}); }), "no row with a performance"));
  EXPECT_TRUE(
      has_text(refusal([&] { from_nodes({"model,perfomance,metric\n"}); }), "no column \"performance\""));
}

TEST_F(MadResults, EveryNodeIsHeardAndNothingIsMultiplied) {
  const std::string heading = "model,performance,metric\n";
  append_results(files, from_nodes({"", heading + "global,100,t\nlast,,t\nown,1,t\n",
                                    heading + "own,2,t\nlast,7,t\nglobal,100.0,t\n"}));
  EXPECT_EQ(column("model"), (Texts{"m_global", "m_own", "m_own", "m_last"}));
  EXPECT_EQ(column("performance"), (Texts{"100", "1", "2", "7"}));
  EXPECT_EQ(column("node"), (Texts{"", "2", "3", ""}));
}

TEST_F(MadResults, MasksSecretsInRows) {
  const fs::path file = dir.write("r.csv", "model,performance,metric,cmd,n\nsecret,1,x,-t secret,1\n");
  const auto rows = perf_rows({}, logs::read_reported_rows({file}, masks_of({{"HF_TOKEN", "secret"}})), "a_");
  EXPECT_EQ(rows[0]["model"] + to_json(rows[0].multi_results), R"(a_******{"cmd":"-t ******","n":1})");
}

TEST_F(MadResults, EachRowGetsItsOwnConfigWithoutSecrets) {
  dir.write("scripts/configs/c.csv", "model,tp\na,1\na,2\nb,2\n");
  dir.write("c.yaml", "env: {HF_TOKEN: hf_abcdefgh, MAX_TOKENS: many}\n");
  PerfRow common = result("m", "");
  common.configs = find_configs("-x --config configs/c.csv", dir / "scripts/m", dir.path());
  const auto rows = from_nodes({"model,performance,metric,tp\na,1,t,2\na,1,t,\n"}, common);
  EXPECT_EQ(to_json(rows[0].configs), R"({"model":"a","tp":2})");
  EXPECT_EQ(rows[1].configs, common.configs);
  EXPECT_EQ(to_json(find_configs("--config='c.yaml'", dir / "scripts", dir.path())),
            R"({"env":{"HF_TOKEN":"***","MAX_TOKENS":"many"}})");
  EXPECT_TRUE(find_configs("--config c.yaml", dir / "scripts/m", dir / "scripts").is_null());
}

TEST_F(MadResults, ADocumentsIdOutlivesRewritesOfItsFile) {
  const Texts first = ids("a.csv", "model,performance,test_duration,tp\na,14164,0.004032135009765625,8\n");
  const Texts grown = ids("a.csv",
                          "tp;model;performance;test_duration;new\n8,0;a;14164,0;0,0040321350097656;\n"
                          "8;a;14164;0,004032135009765625;\n8;a;14165;N/A;x\n");
  EXPECT_EQ(grown[0], first[0]);
  EXPECT_EQ(std::set(grown.begin(), grown.end()).size(), 3U);
  EXPECT_EQ(ids("entry",
                R"({"model":"a","performance":"14164","tp":8,"test_duration":0.004032135009765625,"x":NaN})"),
            first);
  EXPECT_NE(ids("a.json", R"({"v":"1.10"})"), ids("a.json", R"({"v":"1.1"})"));
  // printf '{"model":"a","performance":1.5}' | sha256sum
  EXPECT_EQ(ids("a.csv", "performance,model\n1.50,a\n"), Texts{"v1-2b6b00823e93ccce13cd2b8d98cddccf-0"});
}

TEST_F(MadResults, CarriesOnFromMadenginesOwnFiles) {
  SKIP_WITHOUT_CORPUS();
  const fs::path theirs = testing::corpus_dir() / "madengine/generated";
  for (const char* name : {"perf.csv", "perf_super.json"}) dir.write(name, read_file(theirs / name));
  const Value::List before = read_documents(dir / "perf.csv", {});
  PerfRow common{
      Value::map({{"model", "multi"}, {"n_gpus", "2"}, {"nnodes", "1"}, {"gpu_architecture", "gfx942"}})};
  append_results(files, read_multiple_results(common, {theirs / "perf_multi.csv"}));
  EXPECT_TRUE(read_file(dir / "perf.csv").starts_with(read_file(theirs / "perf.csv")));
  EXPECT_EQ(column("relative_change"), (Texts{"", "", "", "", "0", ""}));
  EXPECT_EQ(read_json(dir / "perf_super.json")[5]["multi_results"],
            read_json(dir / "perf_super.json")[2]["multi_results"]);
  EXPECT_EQ(read_csv(dir / "perf_super.csv").columns, read_csv(theirs / "perf_super.csv").columns);
  EXPECT_EQ(read_csv(theirs / "perf_entry.csv").columns, logs::standard_columns());
  EXPECT_EQ(read_documents(theirs / "perf_entry.json", {})[0]["_id"], before.at(3)["_id"]);
}

}  // namespace
}  // namespace paceline::madengine
