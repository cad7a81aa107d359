#include <gtest/gtest.h>

#include "base/documents/toml.h"
#include "base/text.h"
#include "project.h"
#include "support/expectations.h"

namespace paceline::testing {
namespace {

/// Slurm's clients, if this machine has them, must not look for a controller.
Environment without_slurm() { return {{"SLURM_CONF", "/dev/null"}}; }

std::string after(const std::vector<std::string>& ids, const std::string& kind = "start_post_comp") {
  std::string text;
  for (const std::string& id : ids)
    text.append("{type = '").append(kind).append("', id = '").append(id).append("'},");
  return "dependencies = [" + text + "]";
}

TEST(CloudaiFault, ACycleIsAnError) {
  const CloudProject project;
  const Ran ran = project.run(
      "run", bash_case("a", "true", after({"b"})) + bash_case("b", "true", after({"a"}, "start_post_init")));
  EXPECT_EQ(ran.status, 1);
  EXPECT_TRUE(has_text(ran.err, "cycle: a -> b -> a"));
  EXPECT_FALSE(fs::exists(project / "the results"));
}

TEST(CloudaiFault, ACaseWaitsOnAllThatItNames) {
  const CloudProject project;
  const Ran ran =
      project.run("run", bash_case("c", "test -e a -a -e b", after({"a", "b"})) +
                             bash_case("a", "until [ -e b ]; do sleep 0.01; done; sleep 0.3; touch a") +
                             bash_case("b", "touch b"));
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
}

TEST(CloudaiFault, ACaseThatStartsBesideAnotherRunsOnce) {
  const CloudProject project;
  const Ran ran = project.run("run", bash_case("a", "until [ -e starts ]; do sleep 0.01; done; sleep 0.4") +
                                         bash_case("b", "echo >>starts", after({"a"}, "start_post_init")));
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_EQ(read_file(project / "starts"), "\n");
}

TEST(CloudaiRun, AServerAndItsClientAreNoCycle) {
  const CloudProject project;
  const Ran ran = project.run("run", bash_case("server", "sleep 200", after({"client"}, "end_post_comp")) +
                                         bash_case("client", "true", after({"server"}, "start_post_init")));
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_TRUE(has_text(row_of(ran, "server"), "PASSED  stopped"));
}

TEST(CloudaiRun, HonoursEachKindOfDependency) {
  const CloudProject project;
  const Ran ran = project.run("run", replaced(sleep_scenario(), "seconds = 4", "seconds = 2"));
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  expect_sleep_order(project.root());
}

TEST(CloudaiFault, ADryRunStartsAndSignalsNothing) {
  const CloudProject project;
  project.write("scenario.toml", "name = 's'\n" + bash_case("a", "touch ran") +
                                     bash_case("b", "touch ran", after({"a"}, "end_post_comp")));
  // CloudAI's `kill -9 0` ends its whole process group, and so this shell.
  const Ran ran =
      run({"bash", "-c",
           "\"$0\" cloudai dry-run --system-config system.toml --test-scenario scenario.toml && echo alive",
           paceline_program()},
          {}, project / "");
  EXPECT_TRUE(ran.out.ends_with("alive\n")) << ran.out << ran.err;
  EXPECT_FALSE(fs::exists(project / "ran"));
  EXPECT_EQ(read_toml(project.root() / "b/0/test-run.toml")["test_cmd"].text(), "touch ran");
}

TEST(CloudaiFault, ACommandThatFailsHasFailed) {
  const CloudProject project;
  const std::string cases =
      bash_case("a", "echo broken >&2; exit 3") +
      bash_case("b", "echo $X", after({"a"}) + "\niterations = 2\nextra_env_vars.X = '$PACELINE_TRIAL'");
  Ran ran = project.run("run", cases);
  EXPECT_EQ(ran.status, 1);
  EXPECT_TRUE(has_text(row_of(ran, "a"), "FAILED   the command exited with 3: broken"));
  EXPECT_TRUE(has_text(row_of(ran, "b"), "NOT RUN"));
  EXPECT_TRUE(fs::exists(project.root().string() + ".tgz"));
  const std::string archive = project.root().string() + ".tgz";
  ran = project.run("generate-report", cases, {"--result-dir", project.root()});
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_TRUE(has_text(row_of(ran, "a"), "FAILED"));
  EXPECT_FALSE(fs::exists(archive + ".orig"));
  ASSERT_EQ(run({"tar", "czf", archive, "-C", project.root(), "a"}).status, 0);
  const std::string theirs = read_file(archive);
  for (int again = 0; again < 2; ++again)
    EXPECT_EQ(project.run("generate-report", cases, {"--result-dir", project.root()}).status, 0);
  EXPECT_EQ(read_file(archive + ".orig"), theirs);
  EXPECT_TRUE(has_text(run({"tar", "tzf", archive}).out, "/manifest.json"));

  ran = project.run("run", "job_status_check = false\nreports.tarball.enable = false\n" + cases);
  EXPECT_EQ(ran.status, 1);
  EXPECT_EQ(project.read("b/1/stdout.txt"), "2\n");
  EXPECT_FALSE(fs::exists(project.root().string() + ".tgz"));
}

TEST(CloudaiFault, VerifyConfigsFailsOnErrors) {
  const CloudProject project;
  const std::string test = "name = 't'\ndescription = ''\ncmd_args = {}\ntest_template_name = ";
  project.write("test/t.toml", test + "'NeMoRun'");
  project.write("scenario.toml", "name = 's'\n[[Tests]]\nid = 'a'\ntest_name = 't'");
  Ran ran = project.command({"--log-file", "own.log", "verify-configs", "."});
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_TRUE(has_text(read_file(project / "own.log"), "NeMoRun is unsupported"));
  EXPECT_TRUE(
      has_text(project.run("dry-run", "[[Tests]]\nid = 'a'\ntest_name = 't'").err, "NeMoRun is unsupported"));

  project.write("test/t.toml", test + "'sleep'");
  project.write("other.toml", "a = 1");
  ran = project.command({"verify-configs", "."});
  EXPECT_EQ(ran.status, 1);
  EXPECT_TRUE(has_text(ran.err, "t.toml:4: test_template_name"));
  EXPECT_TRUE(has_text(ran.err, "other.toml: this is no system, scenario or test"));
}

TEST(CloudaiFault, AValueWithASpaceStaysOneWord) {
  const CloudProject project(slurm_system("global_env_vars.A = 'x  \"y\"; touch hacked'"), without_slurm());
  project.write("show.py", "import os, sys; print(sys.argv[-1], os.environ['A'], os.environ['B'], sep='|')");
  ASSERT_EQ(
      project
          .run("dry-run", inline_case("a", "MegatronRun",
                                      "docker_image_url = '', run_script = 'show.py', note = \"it's $B *\"",
                                      "extra_env_vars.B = '$(echo 1 2)'"))
          .status,
      0);
  const std::string line = read_toml(project.root() / "a/0/test-run.toml")["full_cmd"].text();
  EXPECT_EQ(run({"bash", "-c", line.substr(line.find("bash -c"))}, {}, project / "").out,
            "it's 1 2 *|x  \"y\"; touch hacked|1 2\n");
}

TEST(CloudaiScripts, EachWorkloadsIsAsExpected) {
  const CloudProject project(
      slurm_system(
          "account = 'ml'\ngpus_per_node = 8\nntasks_per_node = 8\nextra_sbatch_args = ['--exclusive']\n"
          "extra_srun_args = '--reservation night'\nglobal_env_vars.NCCL_IB_TIMEOUT = 20"),
      without_slurm());
  const fs::path home = source_dir() / "tests/doors/cloudai";
  const fs::path scenario = home / "seeds/cloudai_fuzzer/workloads.toml";
  const Ran ran = project.command(
      {"dry-run", "--system-config", "system.toml", "--test-scenario", scenario, "--output-dir", "out"});
  ASSERT_EQ(ran.status, 0) << ran.err;
  const fs::path root = fs::directory_iterator(project / "out")->path();
  const Value cases = read_toml(scenario)["Tests"];
  for (const Value& each : cases.items()) {
    const fs::path script = root / each["id"].text() / "0/cloudai_sbatch_script.sh";
    EXPECT_EQ(run({"bash", "-n", script}).err, "");
    std::string text = replaced(replaced(read_file(script), root.string(), "ROOT"),
                                (project / "install").string(), "INSTALL");
    if (const auto name = text.find("--job-name="); name != std::string::npos)
      text.replace(text.find('\n', name) - 15, 15, "TIME");
    const fs::path expected = home / "expected" / (each["id"].text() + ".sbatch");
    if (environment_variable("PACELINE_REWRITE_EXPECTED")) write_file_atomically(expected, text);
    EXPECT_EQ(text, read_file(expected));
  }
  EXPECT_EQ(run({"grep", "-r", "hf_abcdefghijklmnop", project / ""}).status, 1);
}

TEST(CloudaiRun, APreHookGuardsItsCase) {
  const CloudProject project;
  project.write("conf/hook/h.toml", "name = 'gate'\n" + bash_case("check", "echo looked; test -e open"));
  const std::string cases = "pre_test = 'gate'\n" + bash_case("a", "touch ran");
  EXPECT_EQ(project.run("run", cases).status, 1);
  EXPECT_FALSE(fs::exists(project / "ran"));
  project.write("open", "");
  EXPECT_EQ(project.run("run", cases).status, 0);
  EXPECT_EQ(project.read("a/0/pre_test/check/stdout.txt"), "looked\n");
}

TEST(CloudaiRun, SecretsReachTheJobAndNoFile) {
  const CloudProject project;
  const Ran ran = project.run("run", bash_case("a", "echo $HF_TOKEN; echo ${#HF_TOKEN}",
                                               "extra_env_vars.HF_TOKEN = 'hf_abcdefghij'"));
  ASSERT_EQ(ran.status, 0) << ran.err;
  EXPECT_EQ(project.read("a/0/stdout.txt"), "*************\n13\n");
  EXPECT_EQ(run({"grep", "-r", "hf_abcdefghij", project.root(), project / "debug.log"}).status, 1);
}

TEST(CloudaiRun, AUrlsPasswordReachesTheJobAndNoFile) {
  const CloudProject project;
  const Ran ran = project.run(
      "run", bash_case("a", "echo $DB; echo ${#DB}; exit 1", "extra_env_vars.DB = 'pg://a:planted@h'"));
  EXPECT_EQ((ran.out + ran.err).find("planted"), std::string::npos);
  EXPECT_EQ(project.read("a/0/stdout.txt"), "pg://a:*******@h\n16\n");
  EXPECT_EQ(run({"grep", "-r", "planted", project.root(), project / "debug.log"}).status, 1);
  EXPECT_EQ(run({"tar", "xOf", project.root().string() + ".tgz", "--wildcards", "*/a/0/stdout.txt"}).out,
            project.read("a/0/stdout.txt"));
}

TEST(CloudaiRun, AnInterruptedRunGoesOn) {
  const CloudProject project;
  // The second case's parent is its agent, whose parent is Paceline.
  const std::string cases =
      bash_case("a", "echo >>starts") +
      bash_case("b",
                "[ -e again ] && exit; touch again; kill -INT $(cut -d' ' -f4 /proc/$PPID/stat); sleep 60",
                after({"a"}));
  const Ran ran = project.run("run", cases);
  ASSERT_EQ(ran.status, 130) << ran.out << ran.err;
  EXPECT_EQ(project.run("run", cases, {"--resume", project.root()}).status, 0);
  EXPECT_EQ(read_file(project / "starts"), "\n");
}

TEST(CloudaiRun, PacelineResumeFinishesAScenarioFromAnyDirectoryAndWritesCloudaisFiles) {
  const CloudProject project;
  const std::string interrupts =
      "[ $X = 100 -o -e again ] || { touch again; kill -INT $(cut -d' ' -f4 /proc/$PPID/stat); sleep 60; }; ";
  ASSERT_EQ(project.run("run", echo_sweep("'100', '200'", "", interrupts)).status, 130);
  const TempDir elsewhere;
  const Ran ran =
      run_paceline({"resume", project.root(), "--junit", "j.xml", "--live-output"}, {}, elsewhere.path());
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_TRUE(has_text(ran.out, "performance: 200 tokens_per_second\n"));
  EXPECT_TRUE(has_text(ran.out, "the best point is step 2"));
  EXPECT_TRUE(has_text(project.read("a/0/trajectory.csv"), "'200'"));
  EXPECT_TRUE(has_text(read_file(elsewhere / "j.xml"), "tests=\"2\""));
  EXPECT_TRUE(has_text(project.read("report.html"), "cd " + (project / "").parent_path().string()));
}

TEST(CloudaiRun, ASweepGoesOnOnlyByItsOwnCommandAndFiles) {
  const CloudProject project;
  const auto sweep = [](const std::string& values, const std::string& more = "") {
    return echo_sweep(
        values, more,
        "[ $X = 100 -o -e again ] || { touch again; kill -INT $(cut -d' ' -f4 /proc/$PPID/stat); "
        "sleep 60; }; ");
  };
  ASSERT_EQ(project.run("run", sweep("'100', '200'")).status, 130);
  const fs::path root = project.root();
  const std::string journal = project.read("journal.jsonl");
  const auto paceline = [&](std::vector<std::string> words) {
    return run_paceline(std::move(words), {}, project / "");
  };
  for (const auto& [edited, message] :
       {std::pair{sweep("'200', '100'"), "X was ['100', '200'] and is now ['200', '100']"},
        {sweep("'100', '200', '300'"), "is now ['100', '200', '300']"},
        {sweep("'100', '200'", "extra_env_vars.Y = '1'"), "Tests.a.extra_env_vars.Y was not set"}}) {
    const Ran refused = project.run("run", edited, {"--resume", root});
    EXPECT_EQ(refused.status, 1);
    EXPECT_TRUE(has_text(refused.err, message));
    const Ran resumed = paceline({"resume", root});
    EXPECT_EQ(resumed.status, 2);
    EXPECT_TRUE(has_text(resumed.err, message));
  }
  const std::string command =
      "paceline cloudai run --system-config system.toml --tests-dir test --test-scenario scenario.toml";
  EXPECT_TRUE(has_text(paceline({"run", root / "experiment.yaml"}).out,
                       "is a.step-2, with a cloudai_tokens_per_second of 200"));
  EXPECT_TRUE(has_text(project.read("report.md"), command + " --resume"));
  EXPECT_EQ(project.read("journal.jsonl"), journal);

  const Ran ran = project.run("run", "# edited\n" + sweep("'100',  '200'"), {"--resume", root});
  EXPECT_TRUE(has_text(ran.out,
                       "the best point is step 2, {'extra_env_vars.X': '200'}, with tokens_per_second 200. "
                       "It ran once, so it may have been lucky; agent_config.reruns"))
      << ran.err;
  EXPECT_EQ(paceline({"report", root}).status, 0);
  EXPECT_EQ(paceline({"run", root / "best.yaml"}).status, 0);
}

TEST(CloudaiFault, SettingsThatWouldDoNothingAreNamed) {
  const CloudProject project;
  const auto verify = [&](const std::string& cases) {
    project.write("scenario.toml", "name = 's'\n" + cases);
    return project.command({"verify-configs", "scenario.toml"});
  };
  const std::string random = "agent = 'random'\n";
  for (const auto& [cases, message] :
       {std::pair{megatron_sweep("agent_metrics = ['tflops']"), "has no metric"},
        {echo_sweep("'1', '2'", random), "random needs agent_steps"}}) {
    for (const Ran& ran : {verify(cases), project.run("dry-run", cases)}) {
      EXPECT_EQ(ran.status, 1);
      EXPECT_TRUE(has_text(ran.err, message));
    }
  }
  const std::string misspelt = megatron_sweep("dse_excluded_args = ['cmd_args.micro_batch_sise']");
  EXPECT_TRUE(has_text(verify(misspelt).out, "(did you mean \"cmd_args.micro_batch_size\"?)"));
  const Ran dry =
      project.run("dry-run", echo_sweep("'1', '2', '3'", random + "agent_steps = 2\ntime_limit = '1m'"));
  EXPECT_TRUE(has_text(dry.out, "a: 3 points; the agent random runs at most 2 jobs"));
  EXPECT_TRUE(has_text(dry.out, "time_limit has no effect"));
  const Ran astray = project.run("run", echo_sweep("'1'", "", "exec >&2; "));
  EXPECT_EQ(astray.status, 1);
  EXPECT_TRUE(has_text(astray.out, "stderr.txt has one, but only stdout.txt is read"));
}

TEST(CloudaiInstall, ClonesOnceAndRemoves) {
  const CloudProject project;
  ASSERT_EQ(run({"bash", "-ec",
                 "git init -q tool.git; cd tool.git; for v in 1 2; do echo $v >f; git add f; "
                 "git -c user.name=t -c user.email=t@example.com commit -qm $v; git tag v$v; done"},
                {}, project / "")
                .status,
            0);
  const auto scenario = [](const std::string& tag) {
    return bash_case("a", "true", "git_repos = [{url = 'tool.git', commit = '" + tag + "'}]");
  };
  ASSERT_EQ(project.run("install", scenario("v1")).status, 0);
  EXPECT_EQ(read_file(project / "install/tool__v1/f"), "1\n");
  EXPECT_FALSE(has_text(project.run("run", scenario("v1")).out, "Installing"));
  EXPECT_EQ(project.run("run", scenario("v9")).status, 1);
  EXPECT_EQ(project.run("uninstall", scenario("v1")).status, 0);
  EXPECT_EQ(folder_entries(project / "install"), std::vector{project / "install/.paceline-lock"});
}

TEST(CloudaiCommands, ListsAndRefusals) {
  const CloudProject project("scheduler = 'lsf'");
  EXPECT_EQ(project.command({"list", "agents"}).out, "grid_search\nrandom\nadaptive\n");
  EXPECT_TRUE(has_text(project.command({"list", "reports", "-v"}).out, "per_test: "));
  EXPECT_TRUE(project.command({"--version"}).out.starts_with("paceline "));
  const Ran ran = project.run("dry-run", bash_case("a", "true"));
  EXPECT_EQ(ran.status, 1);
  EXPECT_TRUE(has_text(ran.err, "the scheduler lsf is unsupported"));
}

TEST(CloudaiCorpus, EveryScenarioDryRunsOrNamesItsWorkload) {
  SKIP_WITHOUT_CORPUS();
  const fs::path conf = corpus_dir() / "cloudai/conf";
  const CloudProject project("", without_slurm());
  int supported = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(conf)) {
    const fs::path& path = entry.path();
    if (path.parent_path().filename() != "test_scenario" || path.extension() != ".toml") continue;
    fs::path tests = path.parent_path().parent_path() / "test";
    if (fs::exists(tests / "gb200")) tests /= "gb200";
    const Ran ran =
        project.command({"dry-run", "--system-config", conf / "common/system/example_slurm_cluster.toml",
                         "--tests-dir", tests, "--hook-dir", conf / "hook", "--test-scenario", path});
    supported += ran.status == 0 ? 1 : 0;
    if (ran.status != 0 && path.stem() != "moe_benchmark_low_latency") {
      EXPECT_TRUE(has_text(ran.err, " is unsupported; Paceline runs MegatronRun")) << path;
    }
  }
  EXPECT_EQ(supported, 15);
  const Ran checked = project.command({"verify-configs", conf, "--hook-dir", conf / "hook"});
  EXPECT_TRUE(has_text(checked.out, "Checked 5 systems, 44 tests and 52 scenarios: 1 error")) << checked.err;
}

}  // namespace
}  // namespace paceline::testing
