#include "base/text.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>

#include "base/process.h"
#include "base/secrets.h"
#include "base/table.h"
#include "base/unicode.h"
#include "base/units.h"
#include "support/expectations.h"
#include "support/places.h"

namespace paceline {
namespace {

TEST(Text, SuggestsOnlyWhatIsClose) {
  const std::vector<std::string> known = {"timeout", "trials", "ranks", "env"};
  EXPECT_EQ(did_you_mean("trails", known), " (did you mean \"trials\"?)");
  EXPECT_EQ(did_you_mean("TIMEOUT", known), " (did you mean \"timeout\"?)");
  EXPECT_EQ(did_you_mean("environment", known), " (did you mean \"env\"?)");
  EXPECT_EQ(did_you_mean("colour", known), "");
}

TEST(Text, ListsRanges) { EXPECT_EQ(range_list({7, 1, 0, 2, 9, 10, 2}), "0-2, 7, 9, 10"); }

TEST(Text, QuotedWordsReachARealShellUnchanged) {
  for (const std::string word :
       {"", "a b", "it's", "$(echo x) `y` $HOME", "two\nlines", "*", "A=b", "~", "\\", "é"}) {
    EXPECT_EQ(run_captured({.arguments = {"sh", "-c", "printf %s " + shell_quote(word)}}, 60).out, word);
  }
}

TEST(Unicode, MakesTextSafeForATerminal) {
  EXPECT_EQ(printable("a\x1b[31m\n\xFFé"), "a\\x1b[31m\\n\xEF\xBF\xBDé");
  EXPECT_EQ(shortened("éééééééé", 6), "ééé...");
}

TEST(Units, ReadsDurationsAndRefusesDoubtfulOnes) {
  EXPECT_EQ(parse_duration("90"), 90);
  EXPECT_EQ(parse_duration("1h30m"), 5400);
  EXPECT_EQ(parse_duration("2 Days"), 172800);
  EXPECT_EQ(parse_duration("250ms"), 0.25);
  EXPECT_EQ(parse_duration("01:02:03"), 3723);
  for (const char* bad : {"", "10:30", "1,5s", "-5", "inf", "5x", "m", "1h30"})
    EXPECT_EQ(parse_duration(bad), std::nullopt) << bad;
}

TEST(Units, RoundingNeverClaimsNoneOrAll) {
  EXPECT_EQ(format_percent(0.001), "0.1%");
  EXPECT_EQ(format_percent(0.99999), "99.9%");
  EXPECT_EQ(format_duration(125), "2m 05s");
}

TEST(Table, CellsStayTextInMarkdown) {
  Table table({"Name", ">N", "Empty"});
  table.add_row({"a|<b>*\nc_d", "1"});
  table.drop_empty_columns();
  EXPECT_TRUE(testing::has_text(table.to_markdown(), "| a\\|&lt;b&gt;\\*\\\\nc_d | 1 |\n"));
  EXPECT_EQ(markdown_code_block("```"), "``````\n```\n``````\n");
}

TEST(Secrets, AreToldFromSettingsByName) {
  for (const char* name : {"HF_TOKEN", "db_password", "AWS_SECRET_ACCESS_KEY", "WANDB_API_KEY",
                           "MAD_SECRETS_HFTOKEN", "--hf-token", "PGPASSWORD"}) {
    EXPECT_TRUE(is_secret_name(name)) << name;
  }
  for (const char* name : {"MAX_TOKENS", "EOS_TOKEN", "NCCL_IB_PKEY", "TOKENIZERS_PARALLELISM", "CACHE_KEY",
                           "PASSWORD_FILE", "PWD", "MAX_TOKEN", "maxNewToken", "MINTOKEN"}) {
    EXPECT_FALSE(is_secret_name(name)) << name;
  }
}

TEST(Secrets, AreMaskedAcrossReadBoundaries) {
  const testing::TempDir dir;
  const std::string padding(kMebibyte - 3, 'x');
  const fs::path file = dir.write("log", padding + "hunter22 and hunter22");
  apply_masks(file, masks_of({{"A", "hunter22"}, {"B", "and"}}));
  EXPECT_EQ(read_file(file).substr(padding.size()), "******** and ********");
}

TEST(Process, ReportsHowAChildEnded) {
  EXPECT_EQ(
      run_captured({.arguments = {"sh", "-c", "exit $N"}, .environment = {{"N", "7"}}}, 60).status.describe(),
      "exited with 7");
  EXPECT_EQ(run_captured({.arguments = {"sh", "-c", "kill -PIPE $$"}}, 60).status.signal, SIGPIPE);
  EXPECT_TRUE(run_captured({.arguments = {"sleep", "60"}}, 0.05).timed_out);
  EXPECT_THROW(spawn({.arguments = {"no-such-program-anywhere"}}), RunError);
}

TEST(Files, WritingToAPipeDoesNotReplaceIt) {
  const testing::TempDir dir;
  ASSERT_EQ(mkfifo((dir / "pipe").c_str(), 0600), 0);
  const Descriptor reader(open((dir / "pipe").c_str(), O_RDONLY | O_NONBLOCK));
  write_file_atomically(dir / "pipe", "x");
  char got = 0;
  EXPECT_EQ(read_some(reader.get(), &got, 1, "pipe"), 1U);
  EXPECT_TRUE(fs::is_fifo(dir / "pipe"));
}

TEST(RankInName, IsTheRankOfTheProcessAndNotOfItsNode) {
  for (const char* name :
       {"rank3.json", "trace_Rank-3.json.gz", "rank.3", "rank=3_1700000000.json", "train_rank03.log",
        "jobRank3", "node_rank0_rank3.json", "rank_3_local_rank1.out", "globalrank3", "rank3_tp_rank0"})
    EXPECT_EQ(rank_in_name(name), 3) << name;
  for (const char* name :
       {"node_rank0.log", "local-rank1", "NodeRank2", "pagerank2.log", "ranks", "rank12345678"})
    EXPECT_EQ(rank_in_name(name), std::nullopt) << name;
  EXPECT_EQ(rank_in_name("worker3_step_12.json", "worker"), 3);
}

TEST(RealText, IsWhatPythonPrints) {
  for (const char* text : {"0.0", "-1.0", "100000.0", "0.0001", "1e-05", "1e+16", "1.5e+300", "inf", "nan"})
    EXPECT_EQ(real_text(*parse_number(text)), text);
}

}  // namespace
}  // namespace paceline
