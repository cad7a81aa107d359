#include "doors/aorta/smoke.h"

namespace paceline::testing {
namespace {

class Bundle : public Aorta {
 protected:
  /// Returns the archive's top folder.
  fs::path unpack() const {
    make_directories(dir_ / "unpacked");
    EXPECT_EQ(run({"tar", "-xzf", "b.tar.gz", "-C", "unpacked"}, {}, dir_.path()).status, 0);
    return fs::directory_iterator(dir_ / "unpacked")->path();
  }

  std::string occurrences(const std::string& text) const {
    return run({"sh", "-c", "grep -raF \"$0\" unpacked; find unpacked | grep -F \"$0\"", text}, {},
               dir_.path())
        .out;
  }
};

TEST_F(Bundle, APlantedSecretAppearsNowhere) {
  ASSERT_EQ(paceline({"run", "--out", "out", "--", "sh", "-c",
                      R"(cd $PACELINE_TRIAL_DIR; echo kept; echo alone $2 >&2
    printf '\0\1%s\0' $2 > dump.bin; echo $2 | gzip > log.gz; echo $2 | xz > other.xz; touch named-$2; tar cf inner.tar dump.bin; echo $MINE $OTHER; exit 1)",
                      "-", "--hf-token", "planted-one"},
                     {{"MINE", "planted-two"}, {"OTHER", "DB_PASSWORD=planted-three"}})
                .status,
            1);
  const Ran ran = paceline({"bundle", "out", "-o", "b.tar.gz"}, {{"MY_API_KEY", "planted-two"}});
  ASSERT_EQ(ran.status, 0) << ran.err;
  const fs::path top = unpack();
  EXPECT_EQ(occurrences("planted-"), "");
  EXPECT_TRUE(read_file(top / "trials/baseline/1/rank-0.out").starts_with("kept\n"));
  EXPECT_EQ(read_file(top / "trials/baseline/1/log"), "***********\n");
  EXPECT_EQ(read_file(top / "trials/baseline/1/other"), "***********\n");
  EXPECT_EQ(read_json(top / "result.json")["trials"], 1);
  EXPECT_TRUE(has_text(ran.err, "Left out trials/baseline/1/inner.tar"));
  EXPECT_TRUE(has_text(text_of("out/journal.jsonl"), "planted-one")) << "the run itself must stay as it was";
  EXPECT_EQ(paceline({"bundle", "out", "-o", "b.tar.gz"}).status, 2);
}

TEST_F(Bundle, AortaUsesTheRulesOfTheRunsOwnRecipeInEveryFile) {
  dir_.write("s.json", R"({"version": 1, "mitigations": {"site": {"SITE_NAME": "planted-site"}}})");
  dir_.write("p.yaml",
             "schema_version: 1\nmode: probe\nticket: T\ntrials: 1\nmitigation_axis: "
             "[site]\ndiagnostic_axis: [none]\n"
             "env_passthrough_mode: file\nredaction: {scrub_env_keys: [SITE_*], scrub_paths: true, "
             "scrub_ip_addresses: true}");
  ASSERT_EQ(aorta({"probe", "--recipe", "p.yaml", "--mitigations-file", "s.json", "--", "sh", "-c",
                   "echo $SITE_NAME $PWD 192.0.2.7"})
                .status,
            0);
  EXPECT_EQ(aorta({"bundle", "probe_results/T", "--output", "b.tar.gz", "--review"}).status, 1);
  ASSERT_EQ(aorta({"bundle", "probe_results/T", "--output", "b.tar.gz"}).status, 0);
  const fs::path top = unpack();
  EXPECT_EQ(occurrences("planted-site") + occurrences(dir_.path()) + occurrences("192.0.2.7"), "");
  EXPECT_EQ(read_json(top / "site-none/trial_0/result.json")["env"], Value::map());
  EXPECT_EQ(read_json(top / "manifest.json")["ticket"], "T");
}

TEST_F(Bundle, ALinkThatLeadsOutIsRefused) {
  dir_.write("private", "x");
  make_directories(dir_ / "out");
  fs::create_symlink("../private", dir_ / "out/link");
  EXPECT_TRUE(has_text(paceline({"bundle", "out"}).err, "leads out of the run"));
}

}  // namespace
}  // namespace paceline::testing
