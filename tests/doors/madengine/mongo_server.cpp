#include "doors/madengine/mongo_server.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>

#include "base/errors.h"
#include "doors/madengine/results/upload.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

std::string free_port() {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(probe.get(), generic, size) != 0 || getsockname(probe.get(), generic, &size) != 0) {
    throw RunError(with_errno("cannot find a free port"));
  }
  return std::to_string(ntohs(address.sin_port));
}

}  // namespace

MongoServer::MongoServer(const std::vector<std::string>& options) : port_(free_port()) {
  std::vector<std::string> arguments = {conda_prefix("mongodb") / "bin/mongod",
                                        "--dbpath=" + folder_.path().string(),
                                        "--bind_ip=127.0.0.1,127.0.0.2",
                                        "--port=" + port_,
                                        "--nounixsocket",
                                        "--wiredTigerCacheSizeGB=0.25"};
  arguments.insert(arguments.end(), options.begin(), options.end());
  const fs::path log = folder_ / "mongod.log";
  const Descriptor output = open_to_write(log);
  process_ = spawn(
      {.arguments = arguments, .output = output.get(), .errors = output.get(), .dies_with_parent = true});
  if (eventually([&] { return read_file(log).find("Waiting for connections") != std::string::npos; }, 90))
    return;
  stop();
  throw RunError("mongod did not start:\n" + read_file_end(log, 4000));
}

void MongoServer::stop() const {
  kill(process_, SIGKILL);
  wait_for(process_);
}

Environment MongoServer::environment() const {
  return {{"MONGO_HOST", "127.0.0.1"},  {"MONGO_PORT", port_},  {"MONGO_URI", ""},
          {"MONGO_USER", ""},           {"MONGO_PASSWORD", ""}, {"MONGO_AUTH_SOURCE", ""},
          {"MONGO_TIMEOUT_MS", "30000"}};
}

Value MongoServer::command(const std::string& database, const Value& request) const {
  return madengine::MongoClient({.uri = uri(), .timeout_ms = 30'000}).run(database, request);
}

Value::List MongoServer::documents(const std::string& database, const std::string& collection) const {
  return command(database, Value::map({{"find", collection}, {"batchSize", 100'000}}))["cursor"]["firstBatch"]
      .items();
}

}  // namespace paceline::testing
