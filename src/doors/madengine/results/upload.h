#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "doors/madengine/results/mongo_client.h"

namespace paceline::madengine {

struct Upload {
  std::string database;
  std::string collection;
  /// With a key, a document updates the stored one that has the same values there.
  std::vector<std::string> key;
  /// Adds every document, even one that is there already.
  bool plain_insert = false;
  bool make_indexes = true;
  std::size_t batch_size = 1000;
};

/// The documents in a CSV or JSON file, stamped with the time. Unless `upload` has a key or is a plain
/// insert, each has an `_id` made from its content, by which the server knows it the next time. Throws
/// InputError.
Value::List read_documents(const fs::path& file, const Upload& upload);

/// How many documents have the key of an earlier one, and so will overwrite it.
std::size_t count_repeated_keys(const Value::List& documents, const Upload& upload);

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
