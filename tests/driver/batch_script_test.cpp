#include <gmock/gmock.h>

#include "runs.h"

namespace paceline::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

/// These tests need no Slurm.
class BatchScripts : public Runs {
 protected:
  Ran dry_run(const std::string& script, std::vector<std::string> options = {}) const {
    dir_.write("job", script);
    options.insert(options.begin(), {"run", "job", "--dry-run"});
    return paceline(options);
  }
};

TEST_F(BatchScripts, WhatCannotBeATrialIsRefusedWithItsLine) {
  for (const auto& [script, words] : std::vector<std::pair<std::string, std::string>>{
           {"#!/bin/sh\n#SBATCH -N2 --array=1-4\ntrue\n", "job:2: --array=1-4 makes many jobs"},
           {"#!/bin/sh\n\n#SBATCH -a 1-4\ntrue\n", "job:3: -a makes many jobs"},
           {"#!/bin/sh\n#SBATCH -N1\n#SBATCH hetjob\n#SBATCH -N1\n", "job:3: hetjob makes a heterogeneous"},
           {"#!/bin/sh\n#SBATCH --wait\ntrue\n", "job:2: --wait"},
           {"#!/bin/sh\n#SBATCH --clusters=far\ntrue\n", "job:2: --clusters=far"},
           {"#!/bin/sh\r\n#SBATCH -N1\r\ntrue\r\n", "job:1: sbatch refuses a script with DOS line breaks"},
           {"\xEF\xBB\xBF#!/bin/sh\n#SBATCH -N1\ntrue\n", "byte order mark"},
           {"#SBATCH -N1\nsrun hostname\n", "job:1: a batch script must start with its interpreter"},
           {"#!/bin/sh\n#SBATCH -N1\necho caf\xE9\n", "job:3: this line is not UTF-8"},
           {"#!/bin/sh\ntrue\n", "no #SBATCH line"}}) {
    const Ran ran = dry_run(script);
    EXPECT_EQ(ran.status, 2) << script;
    EXPECT_THAT(ran.err, HasSubstr(words));
  }
  const std::string sound = "#!/bin/sh\n#SBATCH -N1\ntrue\n";
  EXPECT_THAT(dry_run(sound, {"--ranks", "2"}).err, HasSubstr("starts its own ranks"));
  EXPECT_THAT(dry_run(sound, {"--target", "local"}).err, HasSubstr("needs the target slurm"));
  EXPECT_THAT(dry_run(sound, {"--target", "{slurm: {one_allocation: true}}"}).err,
              HasSubstr("job of its own"));
  const Ran without_slurm = paceline({"run", "job", "--out", "out"}, {{"PATH", dir_.path()}});
  EXPECT_EQ(without_slurm.status, 3);
  EXPECT_THAT(without_slurm.err, HasSubstr("needs the program sbatch"));
  EXPECT_FALSE(fs::exists(dir_ / "out"));
}

TEST_F(BatchScripts, OnlyWhatSbatchWouldReadCountsAsAnOption) {
  const Ran ran = dry_run(
      "#!/bin/sh\n#SBATCH --wait-all-nodes=1 --comment='not -a job' # --array=1\n##SBATCH "
      "--wait\ntrue\n#SBATCH -a 1\n",
      {"--target", "{slurm: {partition: short}}"});
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_THAT(ran.out, HasSubstr("$ sbatch --parsable --no-requeue --partition=short RUN/"));
  EXPECT_THAT(ran.out, HasSubstr("\n#SBATCH --wait-all-nodes=1 --comment='not -a job'"));
}

TEST_F(BatchScripts, AnExperimentThatLooksLikeOneStaysAnExperiment) {
  for (const char* start : {"#!/usr/bin/env -S paceline run\n", "#SBATCH lines are not needed here\n"})
    EXPECT_THAT(dry_run(start + std::string("command: [hostname]\n")).out, HasSubstr("Runs: hostname"));
}

TEST_F(BatchScripts, SecretsLeaveTheScriptAndReferencesStay) {
  // A dry run prints the script's head, so the lines stand there.
  const Ran ran = dry_run(R"sh(#!/bin/sh
#SBATCH --export=ALL,HF_TOKEN=hidden1,A=b
# export WANDB_API_KEY='hidden2 $x'; DB_PASSWORD="${DB_PASSWORD:-hidden3}"
# train --api-key hidden4 --hf_token=hidden5 --max_tokens 1000000 --db postgres://me:hidden6@host/db
# os.environ["NGC_KEY"] = "hidden7"; wandb login --relogin hidden8
# login hf_hiddenAbCdEfGhIjKlMnOpQrStUvWxYz01
# MY_TOKEN=$(cat token.txt) TOKEN_FILE=/etc/token.txt
)sh");
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_THAT(ran.out, Not(HasSubstr("hidden")));
  for (const char* kept : {"HF_TOKEN=${PACELINE_SECRET_HF_TOKEN},A=b", "--max_tokens 1000000", "@host/db",
                           "MY_TOKEN=$(cat token.txt) TOKEN_FILE=/etc/token.txt"})
    EXPECT_THAT(ran.out, HasSubstr(kept));
}

TEST_F(BatchScripts, AScriptThatUndoesATriedSettingIsPointedOut) {
  const auto warnings = [&](const std::string& line) {
    return dry_run("#!/bin/sh\n#SBATCH -N1\n" + line + "\n", {"--try", "nccl_p2p_disable"}).err;
  };
  EXPECT_THAT(warnings("export NCCL_P2P_DISABLE=0"), HasSubstr("sets NCCL_P2P_DISABLE itself"));
  EXPECT_THAT(warnings("srun --export=NONE hostname"), HasSubstr("--export without ALL"));
  EXPECT_EQ(warnings("export NCCL_P2P_DISABLE=${NCCL_P2P_DISABLE:-0}; srun --export=ALL hostname"), "");
}

}  // namespace
}  // namespace paceline::testing
