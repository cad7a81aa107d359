#include "base/documents/csv.h"

#include <random>

#include "base/unicode.h"
#include "support/expectations.h"

namespace paceline {
namespace {

using testing::has_text;
using testing::refusal;
using Cells = std::vector<std::string>;

Cells numbers_in(const std::string& text) {
  CsvTable table = parse_csv(text, "t.csv");
  use_decimal_points(table, {1});
  Cells numbers;
  numbers.reserve(table.rows.size());
  for (const auto& row : table.rows) numbers.push_back(row.cells[1]);
  return numbers;
}

TEST(Csv, FormulasStayTextAndNumbersStayNumbers) {
  EXPECT_EQ(csv_line({"=1+1", "+a", "--batch 8", "@SUM(A1)", " =x", "\t=x", "-1+2", "-inf"}),
            "'=1+1,'+a,'--batch 8,'@SUM(A1),' =x,\"'\t=x\",'-1+2,'-inf\n");
  EXPECT_EQ(csv_line({"-1", "-2.5e-3", "-", "", "a;b", "say \"hi\""}, LineEnd::kCrLf),
            "-1,-2.5e-3,-,,\"a;b\",\"say \"\"hi\"\"\"\r\n");
}

TEST(Csv, WhatIsWrittenIsReadBack) {
  constexpr std::string_view kAlphabet = "'=+-@,;\t\"\n 1a.";
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    Cells cells = {"", "x", ""};
    for (std::string& cell : cells) {
      for (auto length = random() % 6; length > 0; --length) cell += kAlphabet[random() % kAlphabet.size()];
    }
    const CsvTable table = parse_csv("a,b,c\n" + csv_line(cells), "t.csv");
    ASSERT_EQ(table.rows.size(), 1U);
    ASSERT_EQ(table.rows[0].cells, cells);
  }
}

TEST(Csv, ReadsWhatSpreadsheetsSave) {
  std::string utf16 = "\xFF\xFE";
  for (const char c : std::string("a\tb\r\nx,y\t2\r\n")) utf16 += {c, '\0'};
  for (const std::string& text :
       Cells{"a, b\n\"x,y\",2", "\xEF\xBB\xBF\"a\",b\r\n\"x,y\",2\r\n,\r\n", utf16, "a;b;;\rx,y;2;;\r",
             "sep=|\na|b\nx,y|2\n", "\n\na,b\n\n \"x,y\" ,2\n"}) {
    const CsvTable table = parse_csv(text, "t.csv");
    EXPECT_EQ(table.columns, (Cells{"a", "b"})) << text;
    ASSERT_EQ(table.rows.size(), 1U) << text;
    EXPECT_EQ(table.rows[0].cells, (Cells{"x,y", "2"}));
    EXPECT_EQ(table.require_column("B"), 1U);
  }
}

TEST(Csv, RefusesWithTheLineAndTheCause) {
  const auto why = [](const std::string& text) { return refusal([&] { parse_csv(text, "t.csv"); }); };
  EXPECT_TRUE(has_text(why("a,b\n\"1\n\",2\n1,2,5\n"), "t.csv:4: 3 cells, but the heading has 2"));
  EXPECT_TRUE(has_text(why("Results\na,b\n"), "title above the heading"));
  EXPECT_TRUE(has_text(why("a,b\n1\n"), "t.csv:2: 1 cell"));
  EXPECT_TRUE(has_text(why("a,b\n1,\"2\n3,4\n"), "t.csv:2: a quote is opened"));
  EXPECT_TRUE(has_text(why("a,b\n1,\"2\"3\n"), "text follows a closing quote"));
  EXPECT_TRUE(has_text(why("a,a \n"), "two columns are named \"a\""));
  EXPECT_TRUE(has_text(why("a,b\n1,\xB5s\n"), "t.csv:2: the text is not UTF-8"));
  EXPECT_TRUE(has_text(why({'a', 0, ',', 0}), "UTF-16"));
  EXPECT_TRUE(has_text(why("PK\x03\x04"), "workbook"));
  EXPECT_EQ(parse_csv("a,b\n1\n", "t.csv", ShortRows::kPad).rows.at(0).cells, (Cells{"1", ""}));
}

TEST(Csv, DecimalCommasAreReadOnlyWhereTheFileSettlesThem) {
  EXPECT_EQ(numbers_in("a;b\nx;1200,5\nx;1.234,5\nx;1,234\nx;1,5E-03\nx;N/A\nx;1 234,5\n"),
            (Cells{"1200.5", "1234.5", "1.234", "1.5E-03", "N/A", "1234.5"}));
  EXPECT_EQ(numbers_in("a,b\nx,1.234\nx,\"1,234.5\"\nx,7\n"), (Cells{"1.234", "1234.5", "7"}));
  EXPECT_EQ(numbers_in("a,b\nx,\"0,125\"\nx,\"1,234\"\n"), (Cells{"0.125", "1.234"}));
  const auto why = [](const std::string& text) { return refusal([&] { numbers_in(text); }); };
  EXPECT_TRUE(has_text(why("a,b\nx,\"1,234\"\n"), "t.csv:2: b \"1,234\" could be 1234 or 1.234"));
  EXPECT_TRUE(has_text(why("a;b\nx;0,5\nx;14.164\n"), "t.csv:3: b \"14.164\" could be"));
  EXPECT_TRUE(has_text(why("a;b\nx;14.164.123.456\n"), "lost its decimal point"));
}

TEST(Html, TextStaysText) {
  EXPECT_EQ(html_text("<a b=\"c\">&'\x1b\xff\xEF\xBF\xBF\n"),
            "&lt;a b=&quot;c&quot;&gt;&amp;&#39;\xEF\xBF\xBD\xEF\xBF\xBD\xEF\xBF\xBD\n");
  EXPECT_EQ(json_for_script(R"(["</script><!--"])"), R"(["\u003c/script>\u003c!--"])");
}

}  // namespace
}  // namespace paceline
