#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/value.h"

// These types and functions upload a file of results to MongoDB.
namespace paceline::madengine {

/// In a command, an integer under this key is milliseconds since 1970, and is sent as a date.
inline constexpr const char* kUploadedAt = "_meta_uploaded_at";

/// MongoSettings says how to reach the server.
struct MongoSettings {
  std::string uri;
  /// The other settings apply where the URI is silent.
  std::optional<std::string> user;
  std::optional<std::string> password;
  std::optional<std::string> auth_source;
  int timeout_ms = 5000;
  bool tls = false;
  std::optional<std::string> tls_ca_file;
  std::optional<std::string> tls_certificate_key_file;
};

/// A MongoClient is a connection through libmongoc, which is loaded only then. No message holds the password.
class MongoClient {
 public:
  /// Does not connect yet. Throws InputError for bad settings, and RunError when the library is missing.
  explicit MongoClient(const MongoSettings& settings);

  /// The server's reply, in relaxed extended JSON. A write has the URI's write concern, and what failed for
  /// single documents is in the reply's `writeErrors`. Any other failure throws RunError.
  Value run(const std::string& database, const Value& command);

 private:
  /// This is libmongoc's `mongoc_client_t`, whose header stays in one file.
  std::shared_ptr<void> client_;
};

/// An Upload says where documents go, and what becomes of those that are there already.
struct Upload {
  std::string database;
  std::string collection;
  /// With a key, a document updates the stored one that has the same values there.
  std::vector<std::string> key;
  /// Adds every document, even one that is there already.
  bool plain_insert = false;
  std::size_t batch_size = 1000;
};

/// The documents in a CSV or JSON file, stamped with the time. Unless `upload` has a key or is a plain
/// insert, each has an `_id` made from its content, by which the server knows it the next time. Throws
/// InputError.
Value::List read_documents(const fs::path& file, const Upload& upload);

/// How many documents have the key of an earlier one, and so will overwrite it.
std::size_t count_repeated_keys(const Value::List& documents, const Upload& upload);

/// UploadCounts tells what the server did with the documents.
struct UploadCounts {
  std::int64_t added = 0;
  std::int64_t updated = 0;
  std::int64_t already_there = 0;
  /// The server's reason for each document that it refused.
  std::vector<std::string> refusals;
};

UploadCounts send_documents(MongoClient& client, const Value::List& documents, const Upload& upload);
void create_indexes(MongoClient& client, const Value::List& documents, const Upload& upload);

}  // namespace paceline::madengine
