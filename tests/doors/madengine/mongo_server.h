#pragma once

#include <string>
#include <vector>

#include "base/process.h"
#include "base/value.h"
#include "support/places.h"

namespace paceline::testing {

/// conda-forge's mongod, empty, on a free port of 127.0.0.1 and 127.0.0.2.
class MongoServer {
 public:
  /// `options` are further arguments for mongod.
  explicit MongoServer(const std::vector<std::string>& options = {});
  MongoServer(const MongoServer&) = delete;
  MongoServer& operator=(const MongoServer&) = delete;
  ~MongoServer() { stop(); }

  const std::string& port() const { return port_; }
  std::string uri() const { return "mongodb://127.0.0.1:" + port_ + "/"; }
  /// Points `madengine database` here, whatever the caller's own MONGO_ variables say.
  Environment environment() const;

  /// These two are for a server without TLS or passwords.
  Value command(const std::string& database, const Value& request) const;
  Value::List documents(const std::string& database, const std::string& collection) const;

 private:
  void stop() const;

  TempDir folder_;
  std::string port_;
  pid_t process_ = 0;
};

}  // namespace paceline::testing
