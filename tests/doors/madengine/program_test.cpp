#include <algorithm>

#include "repository.h"

namespace paceline::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class Madengine : public ::testing::Test {
 protected:
  Madengine() {
    mad_.add_model("one", "true", R"({"tags": "small, both", "args": "-x"})");
    mad_.write("scripts/dir/run.sh", "true");
    mad_.write(
        "scripts/dir/models.json",
        "\xEF\xBB\xBF[{\"name\": \"two\", \"dockerfile\": \"../../docker/d\",\r\n\"scripts\": \"run.sh\", "
        "\"tags\": [\"both\"]}]");
  }

  std::vector<std::string> selected(std::vector<std::string> tags, const char* key = "name") const {
    tags.insert(tags.begin(), {"discover", "--tags"});
    const Value cards = parse_json(mad_(tags).out, "discover's output");
    std::vector<std::string> values;
    for (const Value& card : cards.items()) values.push_back(card[key].text());
    return values;
  }
  Ran dry_run(const std::string& context, const std::string& tag = "one") const {
    return mad_({"run", "--dry-run", "-t", tag, "-c", context});
  }

  Repository mad_;
};

TEST_F(Madengine, SelectsByEveryFormOfTag) {
  mad_.write("scripts/dir/deep/models.json", R"([{"name": "three", "scripts": "../run.sh"}])");
  EXPECT_EQ(mad_({"discover"}).out, "  one\n  dir/two\n  dir/deep/three\n");
  EXPECT_THAT(selected({"both,small", "two"}), ElementsAre("one", "dir/two", "one", "dir/two"));
  EXPECT_THAT(selected({"dir/both", "dir/two", "dir/deep/all"}),
              ElementsAre("dir/two", "dir/two", "dir/deep/three"));
  EXPECT_THAT(selected({"one:a=1:b", "dir/two:c=d=e"}, "args"), ElementsAre("-x --a 1 --b", " --c d=e"));
  EXPECT_THAT(selected({"all"}, "scripts"),
              ElementsAre("scripts/one", "scripts/dir/run.sh", "scripts/dir/run.sh"));
  EXPECT_THAT(mad_({"discover", "-t", "two"}).out, HasSubstr("\n        \"dockerfile\": \"docker/d\",\n"));
  EXPECT_TRUE(ends(mad_({"discover", "-t", "Small"}), 1, "did you mean \"small\""));
}

TEST_F(Madengine, CompletesOnlyThePythonModelsThatAreSelected) {
  mad_.write("scripts/py/get_models_json.py", R"(
from madengine.utils.discover_models import CustomModel
class Mine(CustomModel):
    def update_model(self):
        assert self.name == "a"
        self.scripts = "run.sh"
def list_models():
    print("noise")
    return [Mine(name="a", tags=["t"]), Mine(name="b")]
)");
  EXPECT_THAT(selected({"py/t"}, "scripts"), ElementsAre("scripts/py/run.sh"));
  EXPECT_TRUE(ends(mad_({"discover", "-t", "b"}), 1, "AssertionError"));
  mad_.write("scripts/py/models.json", "[]");
  EXPECT_TRUE(ends(mad_({"discover"}), 4, "has both"));
}

TEST_F(Madengine, FindsAPythonModelAgainByItsName) {
  mad_.write("scripts/py/get_models_json.py", R"(
import os
from madengine.utils.discover_models import CustomModel
def list_models():
    again = os.path.exists("seen")
    os.remove("seen") if again else open("seen", "w").close()
    return [CustomModel(name=n, args=n) for n in ("ba" if again else "abc")]
)");
  EXPECT_THAT(selected({"py/a"}, "args"), ElementsAre("a"));
  EXPECT_TRUE(ends(mad_({"discover", "-t", "py/c"}), 1, "gave the model c once"));
}

TEST_F(Madengine, CopiesModelDirAndNamesACardsMisspeltKey) {
  Repository here;
  here.variables = {{"MODEL_DIR", mad_.path()}};
  mad_.add_model("three", "true", R"({"multiple_result": "a.csv", "notes_of_ours": 1})");
  const Ran ran = here({"build", "-t", "three", "--use-image", "an/image"});
  EXPECT_TRUE(ends(ran, 0, "did you mean \"multiple_results\""));
  EXPECT_THAT(ran.err, Not(HasSubstr("notes_of_ours")));
  EXPECT_EQ(here.json("build_manifest.json")["built_models"]["three"]["notes_of_ours"], 1);
  EXPECT_EQ(here.file("scripts/three/run.sh"), "true");
}

TEST_F(Madengine, KeepsItsExitCodes) {
  EXPECT_TRUE(ends(mad_({"--version"}), 0, "paceline "));
  EXPECT_TRUE(ends(mad_({"run", "--nope"}), 2));
  EXPECT_TRUE(ends(mad_({"build", "-t", "nope"}), 2));
  EXPECT_TRUE(ends(mad_({"run", "-t", "nope"}), 2));
  EXPECT_TRUE(ends(mad_({"build"}), 1));
  EXPECT_TRUE(ends(mad_({"run"}), 4));
  EXPECT_TRUE(ends(mad_({"run", "-m", "absent.json"}), 4, "absent.json"));
  EXPECT_TRUE(ends(mad_({"run", "-t", "one", "--timeout", "-2"}), 4));
  EXPECT_TRUE(ends(mad_({"build", "-t", "one", "--batch-manifest", "b.json"}), 4, "not both"));
  EXPECT_TRUE(ends(mad_({"build", "-t", "one", "--use-image", "i", "-r", "r"}), 4, "not both"));
  EXPECT_TRUE(ends(mad_({"build", "-t", "one", "--build-on-compute"}), 4, "--registry"));
  EXPECT_TRUE(ends(dry_run("{'docker_env_vars': [1]}"), 4, "docker_env_vars"));
  EXPECT_TRUE(ends(dry_run("{'slurm': {}, 'kubernetes': {}}"), 4, "keep one"));
  EXPECT_TRUE(ends(dry_run("{'gpu_vendor': AMD}"), 4, "needs quotes"));
}

TEST_F(Madengine, AModelWithNoMatchingDockerfileFailsTheBuild) {
  EXPECT_TRUE(ends(mad_({"build", "-t", "one", "-c", "{'gpu_vendor': 'nvidia'}"}), 2,
                   "is for gpu_vendor AMD, not NVIDIA"));
  EXPECT_EQ(mad_.json("build_manifest.json")["summary"]["failed_builds"][0]["model"], "one");
  mad_.add_model("bare", "true", R"({"dockerfile": "docker/absent"})");
  EXPECT_TRUE(ends(dry_run("{}", "one,bare"), 1, "docker/absent"));
  mad_.write("docker/d.ubuntu.amd.Dockerfile", "FROM scratch\n");
  EXPECT_TRUE(ends(mad_({"run", "-t", "one"}), 2, "has no \"# CONTEXT"));
}

TEST_F(Madengine, NamesMisplacedMisspeltAndUnsupportedKeys) {
  const Ran ran =
      dry_run("{'nnodes': 2, 'docker_env_var': {}, '_note': 1, 'slurm': {'partiton': 'a', 'tools': []},}");
  EXPECT_EQ(ran.status, 0);
  EXPECT_THAT(ran.err, AllOf(HasSubstr("under distributed"), HasSubstr("did you mean \"docker_env_vars\""),
                             HasSubstr("did you mean \"partition\""), HasSubstr("slurm.tools"),
                             Not(HasSubstr("_note"))));
  EXPECT_TRUE(
      ends(dry_run("{'slurm': {'auto_cleanup_nodes': True}}"), 4, "auto_cleanup_nodes is not supported"));
  EXPECT_TRUE(ends(dry_run("{'slurm': {}, 'monitor': False}"), 4, "monitor: false is not supported"));
  EXPECT_TRUE(ends(dry_run("{'tools': [{'name': 'rocproff'}]}"), 4, "\"rocproff\" is not supported"));
}

TEST_F(Madengine, WritesNoSecretIntoAManifest) {
  mad_.variables = {{"MAD_SECRETS_HFTOKEN", "from-the-host"}};
  EXPECT_TRUE(ends(mad_({"build", "-t", "both", "--use-image", "an/image", "-c",
                         "{'docker_env_vars': {'MAD_SECRETS_KEY': 'from-the-context', 'KEPT': True}}"}),
                   0, "MAD_SECRETS_KEY is a secret"));
  EXPECT_THAT(mad_.file("build_manifest.json"), AllOf(Not(HasSubstr("from-the-")), HasSubstr("KEPT")));
  const Ran ran = mad_({"run", "-m", "build_manifest.json", "--dry-run"});
  EXPECT_TRUE(ends(ran, 0, "KEPT=True"));
  EXPECT_THAT(ran.out + ran.err,
              AllOf(Not(HasSubstr("from-the-")), HasSubstr("given the secret MAD_SECRETS_KEY")));
}

TEST_F(Madengine, KeepsAUrlsPasswordOutOfAManifest) {
  const std::string context = "{'docker_env_vars': {'PROXY': 'http://me:from-the-context@h'}}";
  EXPECT_TRUE(ends(mad_({"build", "-t", "both", "--use-image", "i", "-c", context}), 0, "PROXY is a secret"));
  EXPECT_THAT(mad_.file("build_manifest.json"), Not(HasSubstr("from-the-")));
  mad_.variables = {{"PROXY", "http://me:from-the-host@h"}};
  const Ran ran = mad_({"run", "-m", "build_manifest.json", "--dry-run"});
  EXPECT_TRUE(ends(ran, 0, "PROXY=\"$PROXY\""));
  EXPECT_THAT(ran.out + ran.err, Not(HasSubstr("from-the-")));
}

TEST_F(Madengine, KnowsASecretByItsValueAndInOptionsAndUrls) {
  mad_.variables = {{"MAD_SECRETS_T", "from-the-host"}};
  mad_.add_model("m", "true",
                 R"({"args": "a=from-the-host 'b from-the-host'", "env_vars": {"N_TOKEN": "131072"},
    "additional_docker_run_options": "-e HF_TOKEN=from-the-card --env='A_TOKEN=from-the card' -e B_TOKEN=$B -e C=1"})");
  const std::string context =
      "{'docker_build_arg': {'PIP': 'u:from-the-host@h'}, 'docker_env_vars': {'AUTH': 'from-the-host'}}";
  ASSERT_TRUE(ends(mad_({"build", "-t", "m", "--use-image", "i", "-c", context}), 0, "HF_TOKEN is a secret"));
  const Value card = mad_.json("build_manifest.json")["built_models"]["m"];
  EXPECT_EQ(card["args"].text(), R"(a="${MAD_SECRETS_T}" 'b '"${MAD_SECRETS_T}"'')");
  EXPECT_EQ(card["additional_docker_run_options"].text(), "-e HF_TOKEN --env=A_TOKEN -e B_TOKEN=$B -e C=1");
  EXPECT_EQ(card["env_vars"]["N_TOKEN"].text(), "131072");
  const Ran ran = mad_({"run", "-m", "build_manifest.json", "--dry-run", "-c",
                        "{'docker_env_vars': {'HF_TOKEN': 'from-the-flag'}}"});
  EXPECT_TRUE(ends(ran, 0, "given the secret A_TOKEN"));
  EXPECT_THAT(mad_.file("build_manifest.json") + ran.out + ran.err,
              AllOf(Not(HasSubstr("from-the")), Not(HasSubstr("given the secret HF_TOKEN"))));
  mad_.add_model("u", "true", R"({"url": "file://me:word@/r"})");
  EXPECT_TRUE(ends(dry_run("{}", "u"), 4, "holds a password"));
}

TEST_F(Madengine, NamesWhatAManifestOrAContextSaysInVain) {
  mad_.write("h.json", R"({"built_images": {"k": {"docker_image": "i", "registry_imgae": "r"}},
    "built_models": {"k": {"name": "k", "scripts": "scripts/one"}, "idle": {}}, "contxt": {}, "slurm": {},
    "docker_env_vars": {}, "deployment_config": {"target": "k8s", "slurm": {"partition": "own"}}})");
  const auto with = [&](const char* context) {
    return mad_({"run", "--dry-run", "-m", "h.json", "-c", context});
  };
  const Ran ran = with("{'deploy': 'slurm'}");
  for (const char* words :
       {"mean \"registry_image\"", "mean \"context\"", "under deployment_config", "under context",
        "idle: built_images has no such key", "settings are for slurm", "--partition=own"})
    EXPECT_TRUE(ends(ran, 0, words));
  EXPECT_THAT(with("{'deploy': 'local'}").out, AllOf(HasSubstr("1 case"), Not(HasSubstr("sbatch"))));
  EXPECT_TRUE(ends(with("{'deploy': 'k8s'}"), 0, "\"Job\""));
  EXPECT_TRUE(ends(dry_run("{'deploy': 'k8s', 'slurm': {}}"), 4, "deploy says k8s"));
  EXPECT_TRUE(ends(dry_run("{'slurm': {'nodes': 1}, 'distributed': {'nnodes': 4}}"), 0, "takes 4 nodes"));
  const Ran pod = dry_run(
      "{'k8s': {}, 'kubernetes': {'cpu': 1}, 'docker_gpus': '0', 'docker_cpus': '0', "
      "'docker_mounts': {'_comment': 'why'}}");
  for (const char* words : {"k8s is given too", "docker_gpus has no effect", "docker_cpus has no effect"})
    EXPECT_TRUE(ends(pod, 0, words));
}

TEST_F(Madengine, ListsTheBatchEntriesThatItDoesNotBuild) {
  mad_.write(
      "b.json",
      R"([{"model_name": "one", "registry": "r.example/team"}, {"model_name": "two", "registry_image": "a/b"}])");
  ASSERT_TRUE(ends(mad_({"build", "--batch-manifest", "b.json"}), 0));
  const Value images = mad_.json("build_manifest.json")["built_images"];
  EXPECT_EQ(images["ci-one_d.ubuntu.amd"]["registry_image"], "r.example/team/ci-one_d.ubuntu.amd");
  EXPECT_EQ(images["ci-dir_two_d.ubuntu.amd"]["registry_image"], "a/b");
}

TEST_F(Madengine, AsksSlurmForWhatTheContextSays) {
  const Ran ran = dry_run(
      "{'slurm': {'nodelist': 'a, b', 'reservation': 'r', 'gpus_per_node': 4, 'time': '1-02:30', 'mem': "
      "'9G'}}",
      "dir/two");
  EXPECT_THAT(ran.out,
              AllOf(HasSubstr("--nodes=2"), HasSubstr("--nodelist=a,b"), HasSubstr("--reservation=r"),
                    HasSubstr("--gpus-per-node=4"), HasSubstr("--time=26:30:00"), HasSubstr("--mem=9G"),
                    Not(HasSubstr("--partition")), Not(HasSubstr("NCCL_IB_DISABLE"))));
  EXPECT_FALSE(fs::exists(mad_.path() / "build_manifest.json"));
}

TEST(MadengineCorpus, EveryCardIsDiscovered) {
  SKIP_WITHOUT_CORPUS();
  for (const char* name : {"MAD-2024-07", "MAD-2024-11", "MAD-2026", "fixture-repo", "generated"}) {
    const fs::path root = corpus_dir() / "madengine" / name;
    std::size_t cards = 0;
    for (const auto& entry : fs::recursive_directory_iterator(root)) {
      if (entry.path().filename() != "models.json") continue;
      cards += parse_json(read_file(entry), entry.path(), RepeatedKeys::kKeepLast).items().size();
    }
    const Ran ran = run_paceline({"madengine", "discover", "-t", "all"}, {}, root);
    ASSERT_TRUE(ends(ran, 0));
    EXPECT_EQ(parse_json(ran.out, name).items().size(), cards) << name;
  }
}

TEST_F(Madengine, EveryExampleContextAndManifestOfTheCorpusYieldsAJob) {
  SKIP_WITHOUT_CORPUS();
  mad_.write("docker/d.ubuntu.amd.Dockerfile", "# CONTEXT {}\nFROM scratch\n");
  for (const fs::path& file : example_contexts()) {
    const Value context = read_json(file);
    const char* sign = context.find("slurm") != nullptr ? "$ sbatch"
                       : context.find("k8s") != nullptr ? "\"Job\""
                                                        : "1 case";
    EXPECT_TRUE(ends(mad_({"run", "--dry-run", "-t", "one", "-f", file}), 0, sign)) << file;
  }
  for (const char* name : {"run.sh", "multi.sh", "fail.sh"}) mad_.write(fs::path("scripts/a") / name, "true");
  for (const auto& [name, sign] :
       {std::pair{"", "nproc_per_node"}, {".slurm", "--nodes=2"}, {".k8s", "amd.com/gpu"}}) {
    const fs::path file =
        corpus_dir() / "madengine/generated" / (std::string("build_manifest") + name + ".json");
    const Ran ran = mad_({"run", "--dry-run", "-m", file});
    EXPECT_TRUE(ends(ran, 0, sign));
    EXPECT_THAT(ran.err, Not(HasSubstr("unknown")));
  }
}

}  // namespace
}  // namespace paceline::testing
