#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/files.h"
#include "base/value.h"

struct sqlite3;
struct sqlite3_stmt;

namespace paceline::report {

/// Sqlite is a connection to an SQLite file. Every call throws RunError, or InputError for a file that is
/// damaged or no database.
class Sqlite {
 public:
  /// Waits for other processes' locks until `patience` seconds from now.
  Sqlite(const fs::path& file, bool create, double patience);
  Sqlite(const Sqlite&) = delete;
  Sqlite& operator=(const Sqlite&) = delete;

  /// Runs one statement, with a scalar for each of its parameters, and gives its rows.
  std::vector<Value::List> run(const std::string& statement, const Value::List& parameters = {});
  /// The one number that a statement gives.
  std::int64_t integer(const std::string& statement) { return run(statement).at(0).at(0).integer(); }

 private:
  void check(int status) const;

  fs::path file_;
  double deadline_;
  /// Closing it rolls back what was not committed.
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
};

}  // namespace paceline::report
