#include "driver/runs.h"

namespace paceline::testing {
namespace {

using Params = Runs;

TEST_F(Params, TheQuotedFormReachesTheProgramAsOneWord) {
  const Ran ran = run_file(R"yaml(
params: {a: "it's", b: "x  y\n$(touch ran) `z` \\ \"*\"", c: "", d: "{a}"}
command: printf '[%s]' {a:q} --b={b:q} {c:q} {d:q} "$(printf %s {a:q})" '{other:q}'
)yaml");
  EXPECT_EQ(ran.status, 0);
  EXPECT_FALSE(has_text(ran.err, "Warning"));
  EXPECT_EQ(text_of("out/trials/baseline/1/rank-0.out"),
            "[it's][--b=x  y\n$(touch ran) `z` \\ \"*\"][][{a}][it's][{other:q}]");
}

TEST_F(Params, ThePlainFormIsStillPastedButWarnedOf) {
  const Ran ran = run_file("params: {flags: -a -b}\ncommand: printf '[%s]' {flags}");
  EXPECT_EQ(text_of("out/trials/baseline/1/rank-0.out"), "[-a][-b]");
  EXPECT_TRUE(has_text(ran.err, "Warning: the parameter flags has the value \"-a -b\""));
  EXPECT_TRUE(has_text(ran.err, "will be split into words. If it is meant as one word, write {flags:q}."));
}

TEST_F(Params, AValueWithShellSyntaxIsWarnedOfBeforeOneThatIsOnlySplit) {
  dir_.write("e.yaml", "command: echo {p}\nsweep: {p: [a b, it's, c d]}");
  EXPECT_TRUE(has_text(paceline({"run", "e.yaml", "--dry-run"}).err,
                       "\"it's\", which is pasted into shell text and holds shell syntax"));
}

TEST_F(Params, ADryRunWarnsJustWhereAShellWouldActOnTheValue) {
  for (const auto& [yaml, warns] : std::vector<std::pair<std::string, bool>>{
           {"params: {p: it's}\ncommand: echo {p}", true},
           {"params: {p: it's}\ncommand: echo '{p}'", true},
           {"params: {p: it's}\ncommand: echo \"{p}\"", false},
           {"params: {p: it's}\ncommand: echo \"{p:q}\"", true},
           {"params: {p: it's}\ncommand: [echo, '{p}']", false},
           {"params: {p: $x}\ncommand: echo \"{p}\"", true},
           {"params: {p: a;b}\ncommand: echo \"$(echo {p})\"", true},
           {"params: {p: a;b}\ncommand: \"# it's\\necho {p}\"", true},
           {"params: {p: 'lr=1e-3,/a:b'}\ncommand: echo {p}", false},
           {"params: {p: a b}\ncommand: echo ${p}", false},
           {"params: {p: 'http://h/a#b'}\ncommand: echo {p}", false},
           {"params: {p: '#b'}\ncommand: echo a{p}", false},
           {"params: {p: '#b'}\ncommand: echo {p}", true},
           {"params: {p: a~b}\ncommand: echo {p}", false},
           {"params: {p: ~/b}\ncommand: echo {p}", true},
           {"params: {p: ~/b}\ncommand: A={p} env", true},
           {"params: {p: 'a{b}'}\ncommand: echo {p}", false},
           {"params: {p: 'a{b,c}'}\ncommand: echo {p}", true},
           {"command: echo {p:q}\nsweep: {p: [plain, it's]}", false},
           {"params: {p: a b}\ncommand: [sh, -c, 'echo {p}']", true},
           {"params: {p: a b}\ncommand: [ls]\nafter: ['echo {p}']", true},
           {"params: {p: a b}\ncommand: [ls]\ntools: [{name: own, cmd: [env], after: ['echo {p}']}]", true},
           {"params: {p: $(ls)}\ncommand: [ls]\nenv: {A: {shell: '{p}'}}", true},
           {"command: echo {p}\ncases: [{name: a, params: {p: 1}}, {name: b, params: {p: a|b}}]", true},
           {"command: echo {p}\nsweep: {p: [plain, it's]}\ngoal: {minimize: wall_time_s}", true}}) {
    dir_.write("e.yaml", yaml);
    const Ran ran = paceline({"run", "e.yaml", "--dry-run"});
    EXPECT_EQ(ran.status, 0) << yaml << ran.err;
    EXPECT_EQ(static_cast<bool>(has_text(ran.err, "pasted into shell text")), warns) << yaml;
  }
}

}  // namespace
}  // namespace paceline::testing
