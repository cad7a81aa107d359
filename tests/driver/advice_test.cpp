#include "agent/requests.h"
#include "base/json.h"
#include "base/unicode.h"
#include "driver/runs.h"
#include "engine/verdicts/pasteable.h"
#include "stats/random.h"

namespace paceline::testing {
namespace {

class Advice : public Runs {
 protected:
  /// The value of V after `commands`.
  std::string pasted(const char* shell, const std::string& commands) const {
    return run({shell, "-c", commands + "\nexec printenv -0 V"}, {{"OTHER", "o t"}}, dir_.path()).out;
  }
};

TEST_F(Advice, TheExportSetsExactlyTheValueThatCured) {
  const std::string value = "-a\n\tit's 100% \\n $(touch hacked) ```!x\r\n\n";
  const Value cure = Value::map({{"name", "cure"}, {"env", Value::map({{"V", "{p}" + value}})}});
  const Ran ran = run_file(
      "command: 'printenv -0 V > seen'\ntrials: 5\nparams: {p: 7}\nconfound_threshold: 1000\n"
      "cases: [{name: baseline}, " +
      to_json(cure) + "]");
  ASSERT_EQ(result()["best"], "cure") << ran.out << ran.err;
  const std::string command = result()["next"]["commands"][0].text();
  EXPECT_TRUE(ran.out.ends_with("  " + command + "\n")) << ran.out;
  EXPECT_TRUE(has_text(text_of("out/report.md"), "\n" + command + "\n"));
  for (const char* shell : {"sh", "bash"}) EXPECT_EQ(pasted(shell, command), "7" + value + '\0') << command;
  EXPECT_FALSE(fs::exists(dir_ / "hacked"));
}

TEST_F(Advice, AnExportOfAnyKindOfTextAgreesWithWhatAJobGets) {
  const std::vector<std::string> pieces = {"\n",
                                           "\t",
                                           "\r",
                                           "'",
                                           "\"",
                                           "\\\\",
                                           "%s",
                                           "-",
                                           "!",
                                           " ",
                                           ".",
                                           "é",
                                           "*",
                                           "END",
                                           "\x1b",
                                           "${OTHER}",
                                           "$(echo \"a  b\")",
                                           "`echo c`"};
  stats::Random random(1);
  for (int round = 0; round < 90; ++round) {
    Text text(static_cast<Text::Kind>(round % 3), "");
    for (std::size_t left = random.below(6); left > 0; --left)
      text.text += pieces[random.below(pieces.size())];
    if (text.kind != Text::Kind::kShell && round % 2 == 0) text.text += "$$\\";
    const std::string command = engine::export_command("V", text);
    EXPECT_EQ(printable(command), command);
    const std::string value =
        agent::resolve(text, {{"OTHER", "o t"}, {"PATH", "/usr/bin:/bin"}}, {}, dir_.path());
    for (const char* shell : {"sh", "bash"}) EXPECT_EQ(pasted(shell, command), value + '\0') << command;
  }
}

TEST_F(Advice, AnExceptionIsTracedToTheUsersOwnLine) {
  dir_.write("train.py", "import json, os\nif os.environ['PACELINE_TRIAL'] == '2':\n    json.loads('{')\n");
  const Ran ran = paceline({"run", "--trials", "2", "--out", "out", "--", "python3", "train.py"});
  EXPECT_TRUE(has_text(ran.out, "train.py:3)"));
  EXPECT_TRUE(has_text(ran.out, "Mend the line that raises it"));
  EXPECT_FALSE(has_text(ran.out + text_of("out/report.md") + text_of("out/report.html"), "--try"));
}

TEST_F(Advice, ASweepNamesThePointsThatNeverRanAndHowToRunThem) {
  const Ran ran = run_file("command: 'test {n} != 3'\nsweep: {n: [1, 2, 3]}\ntrials: auto");
  EXPECT_EQ(ran.status, 3);
  EXPECT_TRUE(has_text(ran.out, "Only n=1 ran, and it passed"));
  EXPECT_TRUE(has_text(result()["answer"].text(), "n=2, n=3 never ran."));
  const Ran all = run({"sh", "-c", result()["next"]["commands"][0].text()},
                      {{"PATH", paceline_program().parent_path().string() + ":/usr/bin:/bin"}}, dir_.path());
  EXPECT_TRUE(has_text(all.out, "n=1 never failed, but n=3 did.")) << all.err;

  const Ran clean = paceline({"run", "--try", "nccl_p2p_disable", "--", "true"});
  EXPECT_EQ(clean.status, 0);
  EXPECT_TRUE(has_text(clean.out, "nccl_p2p_disable never ran."));
}

TEST_F(Advice, ACleanSweepIsNotSentToTrialsAutoWhichWouldRunOnePoint) {
  for (const auto& [cases, option] : std::vector<std::pair<std::string, std::string>>{
           {"sweep: {n: [1, 2]}", "--trials 30"},
           {"sweep: {SIZE: [1, 2]}", "--trials 30"},
           {"cases: [{name: a}, {name: b, mitigations: [nccl_p2p_disable]}]", "--trials auto"}}) {
    fs::remove_all(dir_ / "out");
    run_file("command: 'true {n}'\ntrials: 1\n" + cases);
    EXPECT_TRUE(has_text(result()["next"]["commands"][0].text(), option)) << cases;
  }
}

TEST_F(Advice, AValueThatIsNotStoredIsAdvisedInWordsAndNotAsAnExport) {
  const Ran ran = run_file(R"yaml(
command: test "$PROXY" = http://me:planted@good
trials: 5
confound_threshold: 1000
params: {host: h}
cases:
  - {name: a, env: {PROXY: "http://me:planted@bad", HF_TOKEN: planted-1}}
  - name: b
    env: {PROXY: "http://me:planted@good", HF_TOKEN: planted-2, DB: "pg://me:planted@{host}", V: 1, W: {secret: MINE}}
)yaml",
                           {{"MINE", "planted-3"}});
  EXPECT_TRUE(has_text(result()["next"]["advice"].text(),
                       "set PROXY, HF_TOKEN, DB as the case b does in your own file"));
  EXPECT_EQ(result()["next"]["commands"],
            Value(std::vector<std::string>{"export V=1", "export W=\"$MINE\""}));
  EXPECT_FALSE(has_text(ran.out, "planted"));
}

}  // namespace
}  // namespace paceline::testing
