#include "support/expectations.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

struct MadReport : ::testing::Test {
  TempDir dir;

  Ran madengine(std::vector<std::string> words) const {
    words.insert(words.begin(), "madengine");
    return run_paceline(std::move(words), {}, dir.path());
  }
};

TEST_F(MadReport, ToHtmlKeepsTextAsText) {
  dir.write("out/perf.csv", "model;performance;args\r\n<b>\xC2\xB5\xF0\x9F\x98\x80;1,5;'--x\r\nb;;\r\n");
  ASSERT_EQ(madengine({"report", "to-html", "--csv-file", "out/perf.csv"}).status, 0);
  const std::string html = read_file(dir / "out/perf.html");
  EXPECT_TRUE(html.starts_with("<table border=\"1\" class=\"dataframe\">"));
  for (const char* part :
       {"<th>model</th>", "<td>&lt;b&gt;&#181;&#128512;</td>", "<td>1.5</td>", "<td>--x</td>", "<td></td>"}) {
    EXPECT_TRUE(has_text(html, part));
  }
  const Ran missing = madengine({"report", "to-html", "--csv-file-path", "none.csv"});
  EXPECT_NE(missing.status, 0);
  EXPECT_TRUE(has_text(missing.err, "cannot read none.csv"));
  EXPECT_TRUE(
      has_text(madengine({"report", "to-html", "--csv-file-path", "out/perf.html"}).err, "end in .csv"));
}

TEST_F(MadReport, ToEmailShowsEachFileOrSaysWhyNot) {
  EXPECT_EQ(madengine({"report", "to-email"}).status, 0);
  EXPECT_FALSE(fs::exists(dir / "run_results.html"));
  dir.write("r/b&.csv", "x,y\n1,2\n");
  dir.write("r/a.csv", "x,y\n3,4\n");
  dir.write("r/c_env.csv", "title\nkey|a,b\n");
  const Ran ran = madengine({"report", "to-email", "--dir", "r", "-o", "mail.html"});
  EXPECT_EQ(ran.status, 0);
  EXPECT_TRUE(has_text(ran.err, "c_env.csv:2"));
  const std::string html = read_file(dir / "r/mail.html");
  EXPECT_TRUE(html.starts_with("<h2>a</h2>\n<table"));
  EXPECT_TRUE(has_text(html, "</table>\n<h2>b&amp;</h2>\n<table"));
  EXPECT_TRUE(has_text(html, "<h2>c_env</h2>\n<p>Not shown: "));
  EXPECT_NE(madengine({"report", "to-email", "--dir", "r", "-o", "a.csv"}).status, 0);
  EXPECT_EQ(read_file(dir / "r/a.csv"), "x,y\n3,4\n");
}

TEST_F(MadReport, ADryRunChecksTheFileWithoutMongoDbsDriver) {
  dir.write("perf.csv", "model,pipeline\na,\na,\n");
  std::vector<std::string> words = {"madengine", "database", "-f", "perf.csv", "--db",
                                    "d",         "-c",       "c",  "--dry-run"};
  const Ran ran = run_paceline(words, {{"LD_DEBUG", "files"}}, dir.path());
  EXPECT_EQ(ran.out, "Would upload 2 documents to d.c\n");
  EXPECT_TRUE(has_text(ran.err, "libc.so"));
  EXPECT_FALSE(has_text(ran.err, "libmongoc"));
  words.insert(words.end(), {"-k", "pipeline"});
  EXPECT_TRUE(has_text(run_paceline(words, {}, dir.path()).err, "perf.csv:2: no value for --unique-key"));
  words.back() = "modle";
  EXPECT_TRUE(has_text(run_paceline(words, {}, dir.path()).err, "did you mean \"model\""));
}

}  // namespace
}  // namespace paceline::testing
