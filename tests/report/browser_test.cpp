#include <unistd.h>

#include "base/json.h"
#include "base/text.h"
#include "engine/simulation.h"
#include "samples.h"
#include "support/expectations.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

using namespace report::html;

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); at += text[at] == '%' ? 3 : 1)
    decoded += text[at] == '%'
                   ? static_cast<char>(std::stoi(std::string(text.substr(at + 1, 2)), nullptr, 16))
                   : text[at];
  return decoded;
}

class Browser : public ::testing::Test {
 protected:
  struct Visit {
    Value seen;
    /// The page's policy turns any request into such a message too.
    std::string console;
  };

  Visit visit(const Value& content, bool dark = false, const std::string& extra = "") const {
    const fs::path file =
        dir_.write("page.html", to_html(content) + extra + "<script>" +
                                    read_file(source_dir() / "tests/report/probe.js") + "</script>");
    const TempDir profile;
    std::vector<std::string> command = {
        "chromium",
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--user-data-dir=" + profile.path().string(),
        "--enable-logging=stderr",
        "--window-size=1000,800",
        std::string("--blink-settings=preferredColorScheme=") + (dark ? "0" : "1"),
        "--dump-dom",
        "file://" + file.string()};
    if (geteuid() == 0) command.emplace_back("--no-sandbox");
    const Ran ran = run(command);
    Visit result;
    for (const std::string_view line : split(ran.err, '\n')) {
      if (line.find(":CONSOLE") != line.npos) result.console.append(line) += '\n';
    }
    const std::size_t start = ran.out.find("<body>seen:");
    if (start == std::string::npos) throw std::runtime_error("the page did not load:\n" + ran.err);
    const std::string_view rest = std::string_view(ran.out).substr(ran.out.find(':', start) + 1);
    result.seen = parse_json(percent_decoded(rest.substr(0, rest.find(':'))), "probe");
    return result;
  }

  Value sound_visit(const Value& content, std::size_t canvases, bool dark = false) const {
    const auto [seen, console] = visit(content, dark);
    EXPECT_EQ(console, "");
    EXPECT_EQ(seen["answer"].text(), content["answer"].text());
    EXPECT_EQ(seen["requests"].integer() + seen["foreign"].integer(), 0);
    EXPECT_FALSE(seen["overflows"].boolean());
    EXPECT_EQ(seen["looks"][0]["theme"].text(), dark ? "dark" : "light");
    EXPECT_EQ(seen["looks"][1]["theme"].text(), dark ? "light" : "dark");
    for (const Value& look : seen["looks"].items()) {
      EXPECT_GE(look["contrast"].number(), 4.5) << look["theme"].text();
      EXPECT_EQ(look["colours"].items().size(), canvases);
      for (const Value& colours : look["colours"].items())
        EXPECT_GT(colours.integer(), 10) << "a blank canvas";
    }
    return seen;
  }

  TempDir dir_;
};

TEST_F(Browser, TheProbeNoticesErrorsAndRequests) {
  const Visit spoilt = visit(to_value(Page{.answer = "a"}), false,
                             "<script>missing()</script><img src='http://127.0.0.1:1/x'>");
  EXPECT_TRUE(has_text(spoilt.console, "missing is not defined"));
  EXPECT_TRUE(has_text(spoilt.console, "Content Security Policy"));
  EXPECT_EQ(spoilt.seen["foreign"].integer(), 1);
}

TEST_F(Browser, LogsAreDrawnAndTheirTextStaysText) {
  const std::string failure = "RuntimeError: CUDA out of memory " + kMarkup + "\n";
  Page page = jobs_page({{kMarkup, dir_.write("a.log", training_log(5000, 70) + failure)},
                         {"nccl", dir_.write("b.log", nccl_tests_log())}},
                        {}, dir_ / "page.html");
  page.title = page.answer = kMarkup;
  EXPECT_EQ(sound_visit(to_value(page), 4, true)["orders"][0][0].text(), kMarkup + "fault");
}

TEST_F(Browser, ASearchIsDrawn) {
  ASSERT_EQ(run_paceline({"run", source_dir() / "examples/search.yaml", "--out", dir_ / "out", "--seed", "1"})
                .status,
            0);
  sound_visit(read_page(dir_ / "out/report.html").value(), 4);
}

TEST_F(Browser, AThousandRanksAreDrawnAndSortByNumber) {
  const Value orders =
      sound_visit(to_value(page_of(simulate({.fault = FindingKind::kHang, .culprits = {613}}))), 1)["orders"];
  EXPECT_EQ(orders[0][10].text(), "10");
  EXPECT_EQ(orders[1][0].text(), "1023");
}

TEST_F(Browser, AThousandCasesSortByName) {
  const Value orders = sound_visit(to_value(page_of(crowded_run(1000))), 0)["orders"];
  ASSERT_EQ(orders[0].items().size(), 1000U);
  EXPECT_TRUE(orders[0][2].text().starts_with("m2n"));
  EXPECT_TRUE(orders[1][0].text().starts_with("m999n"));
}

}  // namespace
}  // namespace paceline::testing
