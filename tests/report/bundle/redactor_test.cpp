#include "report/bundle/redactor.h"

#include <gtest/gtest.h>

namespace paceline::report {
namespace {

std::string masked(std::string text) {
  RedactionCounts counts;
  Redactor({}).mask(text, counts);
  return text;
}

TEST(Redactor, KnowsSecretsByWhatSurroundsThem) {
  for (const std::string form : {"HF_TOKEN=@ x",
                                 "export db_password='@'",
                                 R"({"WANDB_API_KEY": "@"})",
                                 R"("{\"apiKey\":\"@\"}")",
                                 "run --hf-token @ -v",
                                 R"(["--api-key", "@"])",
                                 "  wandb_key ........ @",
                                 "https://me:@@host/x",
                                 "Authorization: Bearer @",
                                 "?access_token=@",
                                 "https://h/c?sv=1&sig=@&a=1",
                                 "?X-Amz-Signature=@",
                                 R"({"SecretAccessKey": "@"})",
                                 "HF_TOKEN_READ=@",
                                 "DB_PASS=@,",
                                 "https://@@host/x",
                                 "password:\n  @\n",
                                 R"({"name": "HF_TOKEN", "value": "@"})",
                                 "HF_TOKEN\x1b[0m=\x1b[1m@",
                                 "-----BEGIN RSA PRIVATE KEY-----@-----END"}) {
    const auto with = [&](const char* value) { return std::string(form).replace(form.find('@'), 1, value); };
    EXPECT_EQ(masked(with("s3cr3tvalue")), with("***********"));
  }
  EXPECT_EQ(masked("DB_PASSWORD=$a;b,c redis://u:a/b@c@host"), "DB_PASSWORD=****** redis://u:*****@host");
  EXPECT_EQ(masked("-----BEGIN PRIVATE KEY-----\nProc-Type: 4\n\nabc\n-----END"),
            "-----BEGIN PRIVATE KEY-----\n************\n\n***\n-----END");
  EXPECT_EQ(masked("got hf_" + std::string(34, 'a') + "."), "got " + std::string(37, '*') + ".");
}

TEST(Redactor, LearnsFromAUrlOnlyWhatIsNoOrdinaryWord) {
  std::string text =
      "pg://a:postgres@h pg://a:s3cr3tPW99@h http://h?password=123456 https://my-organisation@h\n"
      "postgres s3cr3tPW99 41234567 my-organisation";
  RedactionCounts counts;
  Redactor redactor({});
  redactor.learn(text);
  redactor.mask(text, counts);
  EXPECT_EQ(text,
            "pg://a:********@h pg://a:**********@h http://h?password=****** https://***************@h\n"
            "postgres ********** 41234567 my-organisation");
}

TEST(Redactor, LeavesOrdinaryLogsAlone) {
  for (const char* text :
       {"tokens per second: 1234567", "time per token: 0.012345", "eos_token='<|endoftext|>'",
        "hf_token=None", "next token: failed", "http://host:8080/a@b", "HF_TOKEN=$HF_TOKEN",
        R"({"HF_TOKEN": {"secret": "HF_TOKEN"}})", "KeyError: 'something'", "NCCL_IB_PKEY=0x7fff00"}) {
    EXPECT_EQ(masked(text), text);
  }
}

TEST(Redactor, NumbersPathsAndAddressesButNotTheirLookalikes) {
  RedactionCounts counts;
  Redactor redactor({.paths = true, .addresses = true});
  EXPECT_EQ(redactor.anonymise(
                "\"/home/me/a.py\" P=/opt/x:/home/me/a.py at 10.0.0.1:29500, [fe80::1] 10.0.0.1.", counts),
            "\"<PATH:0>\" P=<PATH:1>:<PATH:0> at <IPV4:0>:29500, [<IPV6:0>] <IPV4:0>.");
  EXPECT_EQ(redactor.anonymise("ib0:fe80::1%ib0<0> node_10.0.0.1 -I/opt/x >/opt/x", counts),
            "ib0:<IPV6:0>%ib0<0> node_<IPV4:0> -I<PATH:1> ><PATH:1>");
  const std::string lookalikes =
      "TFLOP/s/GPU 3/4/5 https://a.example/b/c 12:30:45 std::vector v1.2.3.4.5 999.1.1.1 0000:3b:00.0";
  EXPECT_EQ(redactor.anonymise(lookalikes, counts), lookalikes);
}

}  // namespace
}  // namespace paceline::report
