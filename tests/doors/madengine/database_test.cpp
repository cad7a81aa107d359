#include "base/json.h"
#include "doors/madengine/mongo_server.h"
#include "doors/madengine/results/upload.h"
#include "support/expectations.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

using Words = std::vector<std::string>;

struct MadDatabase : ::testing::Test {
  TempDir dir;
  Environment environment;

  Ran upload(const std::string& collection, const std::string& content, const Words& options = {}) const {
    Words words = {"madengine", "database", "-f", dir.write("results", content),
                   "--db",      "mad",      "-c", collection};
    words.insert(words.end(), options.begin(), options.end());
    return run_paceline(words, environment, dir.path());
  }

  /// Writes NAME.crt, and NAME.pem with the key too.
  void make_certificate(const std::string& name, const Words& options = {}) const {
    Words words = {"openssl",
                   "req",
                   "-x509",
                   "-newkey",
                   "ec",
                   "-pkeyopt",
                   "ec_paramgen_curve:prime256v1",
                   "-nodes",
                   "-subj",
                   "/O=" + name + "/CN=" + name,
                   "-keyout",
                   name + ".key",
                   "-out",
                   name + ".crt"};
    words.insert(words.end(), options.begin(), options.end());
    const Ran ran = run(words, {}, dir.path());
    ASSERT_EQ(ran.status, 0) << ran.err;
    dir.write(name + ".pem", read_file(dir / (name + ".key")) + read_file(dir / (name + ".crt")));
  }
};

TEST_F(MadDatabase, KeepsHistoryAndAddsNothingTwice) {
  const MongoServer server;
  environment = server.environment();
  const std::string rows =
      "model,pipeline,performance,args,git_commit,p99.9,multi_results\n"
      "a,,100,'--x,1234e56,1.5,\"{\"\"tp\"\": 8}\"\na,,110,,,,\na,,110,,,,\n";
  EXPECT_EQ(upload("runs", rows, {"--batch-size", "2"}).out,
            "mad.runs: 3 added, 0 updated, 0 already there, 0 refused\n");
  const Value::List first = server.documents("mad", "runs");
  ASSERT_EQ(first.size(), 3U);
  Value stored = first[0];
  EXPECT_TRUE(stored["_meta_uploaded_at"]["$date"].is_string());
  EXPECT_EQ(stored["created_date"].text().size(), 19U);
  for (const char* added : {"_id", "_meta_uploaded_at", "created_date"}) stored.erase(added);
  EXPECT_EQ(to_json(stored),
            R"({"model":"a","pipeline":null,"performance":100,"args":"--x","git_commit":"1234e56",)"
            R"("p99.9":1.5,"multi_results":{"tp":8}})");
  const Ran again = upload("runs", rows);
  EXPECT_EQ(again.status, 0);
  EXPECT_TRUE(has_text(again.out, "0 added, 0 updated, 3 already there"));
  EXPECT_EQ(server.documents("mad", "runs"), first);
  EXPECT_TRUE(has_text(upload("runs", rows + "a,,120,,,,\n").out, "1 added, 0 updated, 3 already there"));
  EXPECT_TRUE(has_text(upload("runs", rows, {"--no-upsert"}).out, "3 added"));
  EXPECT_TRUE(has_text(to_json(server.command("mad", Value::map({{"listIndexes", "runs"}}))), "model_1"));

  EXPECT_TRUE(has_text(upload("keyed", rows, {"-k", "model"}).err, "recurs in 2 rows"));
  EXPECT_TRUE(has_text(upload("keyed", "model,p99.9\na,2.5\n", {"-k", "model"}).out, "0 added, 1 updated"));
  upload("keyed", R"({"model": {"$ne": "b"}, "performance": 1})", {"-k", "model"});
  const Value keyed = server.documents("mad", "keyed").at(0);
  EXPECT_EQ(keyed["performance"], Value(110));
  EXPECT_EQ(keyed["p99.9"], Value(2.5));

  server.command("mad",
                 parse_json(R"({"create": "strict", "validator": {"performance": {"$gt": 105}}})", ""));
  const Ran partly = upload("strict", rows);
  EXPECT_EQ(partly.status, 1);
  EXPECT_TRUE(has_text(partly.out, "2 added, 0 updated, 0 already there, 1 refused"));
  EXPECT_TRUE(has_text(partly.err, "line 2: Document failed validation"));

  std::string large = "n,text\n";
  for (int i = 0; i < 200; ++i) large += std::to_string(i) + "," + std::string(100'000, 'x') + "\n";
  EXPECT_TRUE(has_text(upload("large", large).out, "200 added")) << "20 MB is more than one command may hold";
}

TEST_F(MadDatabase, ChecksCertificatesAndNeverShowsThePassword) {
  make_certificate("ca");
  make_certificate("stranger");
  for (const char* name : {"server", "client"}) {
    make_certificate(name, {"-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"});
  }
  const MongoServer server({"--auth", "--tlsMode=requireTLS", "--tlsCAFile", dir / "ca.crt",
                            "--tlsCertificateKeyFile", dir / "server.pem"});
  madengine::MongoClient({.uri = server.uri(),
                          .timeout_ms = 30'000,
                          .tls_ca_file = dir / "ca.crt",
                          .tls_certificate_key_file = dir / "client.pem"})
      .run("admin", parse_json(R"({"createUser": "ci", "pwd": "hunter2@/hunter2", "roles": ["root"]})", ""));
  environment = server.environment();
  environment["MONGO_USER"] = "ci";
  environment["MONGO_PASSWORD"] = "hunter2@/hunter2";
  const std::string rows = "model,performance\na,1\n";
  const Words tls = {"--tls-ca-file", "ca.crt", "--tls-certificate-key-file", "client.pem"};
  const auto address = [&](const std::string& password) {
    return "mongodb://ci:" + password + "@127.0.0.1:" + server.port() + "/";
  };
  const std::string uri = address("hunter2%40%2Fhunter2");
  EXPECT_TRUE(has_text(upload("runs", rows, tls).out, "1 added"));
  environment["MONGO_PASSWORD"] = "";
  EXPECT_TRUE(has_text(
      upload("runs", rows, {"--uri", uri + "?tls=true&tlsCAFile=ca.crt&tlsCertificateKeyFile=client.pem"})
          .out,
      "1 already there"));

  const auto failure = [&](const std::string& mongo_uri, const Words& options) {
    environment["MONGO_URI"] = mongo_uri;
    const Ran ran = upload("runs", rows, options);
    EXPECT_NE(ran.status, 0);
    EXPECT_FALSE(has_text(ran.out + ran.err, "hunter2"));
    return ran.err;
  };
  EXPECT_TRUE(has_text(failure(address("hunter2"), tls), "Authentication failed"));
  EXPECT_TRUE(has_text(failure(server.uri(), tls), "requires authentication"));
  EXPECT_TRUE(has_text(failure(uri, {}), "No suitable servers"));
  EXPECT_TRUE(has_text(failure(uri, {"--tls-ca-file", "ca.crt"}), "No suitable servers"));
  EXPECT_TRUE(has_text(failure(uri, {"--tls", tls[2], tls[3]}), "certificate verify failed"));
  EXPECT_TRUE(has_text(failure(uri, {tls[0], "stranger.crt", tls[2], tls[3]}), "certificate verify failed"));
  EXPECT_TRUE(has_text(failure("mongodb://127.0.0.2:" + server.port(), tls), "mismatch"));
  EXPECT_TRUE(has_text(failure(uri, {"--tls-ca-file", "none.crt"}), "cannot read none.crt"));
  EXPECT_TRUE(has_text(failure(uri + "?tsl=true", {}), "unknown, repeated or invalid option"));
  EXPECT_TRUE(has_text(failure(address("hunter2@/hunter2"), tls), "%40"));
  EXPECT_TRUE(has_text(failure(address("hunter2%zz"), tls), "not valid"));
  EXPECT_TRUE(has_text(failure(uri, {"--url=" + uri}), "unknown option"));
  EXPECT_TRUE(has_text(failure(uri, {uri}), "unexpected argument"));
}

}  // namespace
}  // namespace paceline::testing
