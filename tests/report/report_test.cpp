#include "base/json.h"
#include "driver/runs.h"
#include "samples.h"

namespace paceline::testing {
namespace {

class Report : public Runs {
 protected:
  Value page(const fs::path& file = "out/report.html") const {
    return report::html::read_page(dir_ / file).value();
  }
};

TEST_F(Report, EveryRunMakesThePageAndTheCommandMakesItAgain) {
  dir_.write("train.log", training_log(40, 20));
  ASSERT_EQ(run_file(R"yaml(
ranks: 2
trials: 6
command: 'if [ $RANK = 0 ]; then cat train.log; elif [ -z "$CURE" ]; then echo last words >&2; exit 4; fi'
cases: [{name: baseline}, {name: cured, env: {CURE: "1"}}]
)yaml")
                .status,
            0);
  const Value first = page();
  EXPECT_EQ(first["answer"], result()["answer"]);
  const Value rows = blocks_in(first, "Cases", "table").at(0)["rows"];
  EXPECT_EQ(rows[1][0]["tag"].text(), "best");
  EXPECT_NEAR(rows[1][4]["high"].number(), result()["cases"][1]["failure_rate"]["high"].number(), 1e-5);
  const Value proof = blocks_in(first, "Evidence", "proof").at(0);
  EXPECT_EQ(proof["excerpt"]["lines"][0].text(), "last words");
  EXPECT_EQ(proof["links"][1]["path"].text(), "trials/baseline/1/rank-1.err");
  EXPECT_FALSE(blocks_in(first, "Steps", "chart").empty());

  const std::string result_file = text_of("out/result.json");
  for (const char* name : {"report.html", "report.md", "result.json"}) fs::remove(dir_ / "out" / name);
  EXPECT_EQ(paceline({"report", "out"}).out, "out/report.html\n");
  EXPECT_EQ(page(), first);
  EXPECT_EQ(text_of("out/result.json"), result_file);

  const std::string again = blocks_in(first, "Reproduce", "commands").at(0)["text"].text();
  const Ran ran = run({"bash", "-ec", again},
                      {{"PATH", paceline_program().parent_path().string() + ":/usr/bin:/bin"}}, "/");
  EXPECT_TRUE(has_text(ran.out, first["answer"].text())) << ran.err;
}

TEST_F(Report, ARunThatIsGoingOnIsOnlyRead) {
  const pid_t running = start_file("command: 'touch begun; until [ -e go ]; do sleep 0.02; done'");
  ASSERT_TRUE(eventually([&] { return fs::exists(dir_ / "begun"); }));
  const Ran ran = paceline({"report", "out", "-o", "elsewhere/"});
  EXPECT_FALSE(fs::exists(dir_ / "out/report.html") || fs::exists(dir_ / "out/result.json"));
  dir_.write("go", "");
  EXPECT_TRUE(wait_for(running).ok());
  ASSERT_EQ(ran.status, 0) << ran.err;
  EXPECT_TRUE(has_text(page("elsewhere/report.html")["answer"].text(), "not finished"));
  EXPECT_EQ(page()["answer"].text(), "The trial passed.");
}

TEST_F(Report, ATracedJobShowsItsStragglerInTheRunAndAlone) {
  const Ran ran =
      run_file("trace: true\ncommand: [mpirun, -n, '3', " +
                   to_json((build_dir() / "test-bin/faulty_job").string()) + ", slow, '1', world]",
               open_mpi_environment());
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(first_case()["passed"], 1);
  EXPECT_EQ(first_case()["findings"][0]["kind"].text() + to_json(first_case()["findings"][0]["ranks"]),
            "straggler[1]");
  for (const std::string& text :
       {ran.out, text_of("out/report.md"), result()["answer"].text(), page()["answer"].text()})
    EXPECT_TRUE(has_text(text, "The job was held up: straggler by rank 1"));
  ASSERT_EQ(paceline({"report", "out/trials/baseline/1/trace"}).status, 0);
  EXPECT_TRUE(page("report.html")["answer"].text().starts_with("Rank 1 on "));
  for (const Value& each : {page(), page("report.html")})
    EXPECT_EQ(blocks_in(each, "Waiting", "heatMap").at(0)["rows"][1]["culprit"].text(), "straggler");
}

TEST_F(Report, ASearchShowsEveryTrialAndEachParameter) {
  ASSERT_EQ(paceline({"run", source_dir() / "examples/search.yaml", "--out", "out", "--seed", "1"}).status,
            0);
  const Value content = page();
  const Value lines = blocks_in(content, "Search", "chart").at(0)["lines"];
  std::int64_t dots = 0;
  for (const Value& line : lines.items())
    dots += line["style"].text() == "stairs" ? 0 : std::ssize(line["x"].items());
  EXPECT_EQ(dots, result()["trials"].integer());
  EXPECT_EQ(blocks_in(content, "Parameters", "chart").size(), 3U);
  EXPECT_EQ(blocks_in(content, "Points", "table").at(0)["rows"][0][0]["text"], result()["best"]);
}

TEST_F(Report, BadInputIsNamedAndNothingIsLost) {
  dir_.write("a.log", training_log(10, 0));
  const Ran onto_log = paceline({"report", "-o", "a.log", "a.log"});
  EXPECT_EQ(onto_log.status, 2);
  EXPECT_EQ(text_of("a.log"), training_log(10, 0));
  EXPECT_EQ(paceline({"report", "missing.log"}).status, 2);
  EXPECT_FALSE(fs::exists(dir_ / "report.html"));
  const Ran partly = paceline({"report", "a.log", "missing.log"});
  EXPECT_EQ(partly.status, 2);
  EXPECT_TRUE(has_text(partly.err, "missing.log"));
  EXPECT_EQ(page("report.html")["answer"].text(), "No failure shows in 1 job. 1 more could not be read.");
  EXPECT_EQ(paceline({"report", "a.log", "--warmup", "5"}).status, 0) << "its own page may be replaced";
  EXPECT_EQ(blocks_in(page("report.html"), "Steps", "chart").at(0)["lines"][0]["warmup"].items().size(), 5U);
  const Ran unwritable = paceline({"report", "a.log", "-o", "a.log/page.html"});
  EXPECT_EQ(unwritable.status, 3);
  EXPECT_TRUE(has_text(unwritable.err, "-o FILE"));
}

TEST_F(Report, NamesAndLogTextStayTextInEveryFormat) {
  const std::string quoted = to_json(kMarkup);
  ASSERT_EQ(run_file("name: " + quoted + "\ncases: [{name: " + quoted + "}]\ntrials: 2\n" +
                     "command: [sh, -c, 'printf \"%s\\n\" \"$0\" >&2; exit 1', " + quoted + "]")
                .status,
            1);
  EXPECT_EQ(text_of("out/report.html").find("<img"), std::string::npos);
  EXPECT_EQ(blocks_in(page(), "Cases", "table").at(0)["rows"][0][0]["text"].text(), kMarkup);
  bool is_fenced = false;
  const std::string markdown = text_of("out/report.md");
  for (const std::string_view line : split(markdown, '\n')) {
    is_fenced ^= line.starts_with("```");
    for (const char* live : {"<", "[a](b)", "1|", "`x`"})
      EXPECT_TRUE(is_fenced || line.find(live) == line.npos) << line;
  }
  dir_.write(" =cmd(1),x.log", "performance: 1 a\n");
  EXPECT_TRUE(has_text(paceline({"metrics", "--csv", "-", " =cmd(1),x.log"}).out, "\n\"' =cmd(1),x.log\","));
}

TEST_F(Report, ABundleRedactsThePageAndLeavesItWorking) {
  // Escaping changes this secret's spelling in the page.
  const std::string secret = "planted<\"&>one";
  dir_.write("train.log", training_log(10, 0));
  ASSERT_EQ(paceline({"run", "--out", "out", "--", "sh", "-c",
                      "cat train.log; echo \"at /home/someone/x $MINE\" >&2; exit 1"},
                     {{"MINE", secret}})
                .status,
            1);
  ASSERT_TRUE(has_text(text_of("out/report.html"), "planted"));
  ASSERT_EQ(paceline({"bundle", "out", "-o", "b.tar.gz", "--scrub-paths"}, {{"MY_API_KEY", secret}}).status,
            0);
  const std::string packed =
      run({"tar", "-xzOf", "b.tar.gz", "--wildcards", "*/report.html"}, {}, dir_.path()).out;
  dir_.write("packed.html", packed);
  EXPECT_EQ(packed.find("planted"), std::string::npos);
  EXPECT_EQ(packed.find("someone"), std::string::npos);
  EXPECT_TRUE(
      has_text(blocks_in(page("packed.html"), "Evidence", "proof").at(0)["text"].text(), "> **************"));
  const auto scripts = [](const std::string& file) { return file.substr(file.find("<script>")); };
  EXPECT_TRUE(scripts(packed) == scripts(text_of("out/report.html")));
}

TEST_F(Report, EveryRealLogAndTraceGivesAPageThatAgreesWithTheOtherCommands) {
  SKIP_WITHOUT_CORPUS();
  int logs = 0;
  for (const auto& entry : fs::recursive_directory_iterator(corpus_dir() / "logs")) {
    if (entry.path().extension() != ".log") continue;
    ++logs;
    ASSERT_EQ(paceline({"report", entry.path()}).status, 0) << entry.path();
    EXPECT_EQ(page("report.html")["tone"].text() == "bad", paceline({"metrics", entry.path()}).status == 1)
        << entry.path();
  }
  EXPECT_GT(logs, 40);
  for (const char* name : {"kineto/dlrm-8rank", "npkit/nccl/dump", "flight-recorder/lock_gil_1st"}) {
    const fs::path trace = corpus_dir() / "tracing" / name;
    ASSERT_EQ(paceline({"report", trace}).status, 0) << name;
    EXPECT_EQ(page("report.html")["tone"].text() == "bad", paceline({"diagnose", trace}).status == 1) << name;
  }
}

}  // namespace
}  // namespace paceline::testing
