#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/value.h"

namespace paceline::madengine {

/// In a command, an integer under this key is milliseconds since 1970, and is sent as a date.
inline constexpr const char* kUploadedAt = "_meta_uploaded_at";

struct MongoSettings {
  std::string uri;
  /// These apply where the URI is silent.
  std::optional<std::string> user;
  std::optional<std::string> password;
  std::optional<std::string> auth_source;
  int timeout_ms = 5000;
  bool tls = false;
  std::optional<std::string> tls_ca_file;
  std::optional<std::string> tls_certificate_key_file;
};

/// A connection through libmongoc, which is loaded here and not at start-up. No message holds the password.
class MongoClient {
 public:
  /// Does not connect yet. Throws InputError for bad settings, and RunError when the library is missing.
  explicit MongoClient(const MongoSettings& settings);
  ~MongoClient();

  /// The server's reply, in relaxed extended JSON. A write has the URI's write concern, and what failed for
  /// single documents is in the reply's `writeErrors`. Any other failure throws RunError.
  Value write(const std::string& database, const Value& command);
  Value read(const std::string& database, const Value& command);

 private:
  struct Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace paceline::madengine
