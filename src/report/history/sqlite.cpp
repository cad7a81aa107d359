#include "report/history/sqlite.h"

#include <sqlite3.h>

#include "base/errors.h"
#include "base/units.h"

namespace paceline::report {
namespace {

/// SQLite's own handler backs off to 100 ms, which starves some of the many runs that may end together.
int wait_for_lock(void* deadline, int /*attempts*/) {
  if (monotonic_seconds() > *static_cast<const double*>(deadline)) return 0;
  unsigned char chance = 0;
  sqlite3_randomness(1, &chance);
  sqlite3_sleep(1 + chance % 16);
  return 1;
}

int bind(sqlite3_stmt* statement, int place, const Value& value) {
  switch (value.kind()) {
    case Value::Kind::kBoolean:
    case Value::Kind::kInteger:
      return sqlite3_bind_int64(statement, place, value.integer());
    case Value::Kind::kReal:
      return sqlite3_bind_double(statement, place, value.number());
    case Value::Kind::kString: {
      const std::string text = value.text();
      return sqlite3_bind_text(statement, place, text.data(), static_cast<int>(text.size()),
                               SQLITE_TRANSIENT);
    }
    default:
      return sqlite3_bind_null(statement, place);
  }
}

Value column(sqlite3_stmt* statement, int place) {
  switch (sqlite3_column_type(statement, place)) {
    case SQLITE_INTEGER:
      return sqlite3_column_int64(statement, place);
    case SQLITE_FLOAT:
      return sqlite3_column_double(statement, place);
    case SQLITE_TEXT: {
      const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, place));
      return std::string(text, static_cast<std::size_t>(sqlite3_column_bytes(statement, place)));
    }
    default:
      return {};
  }
}

}  // namespace

Sqlite::Sqlite(const fs::path& file, bool create, double patience)
    : file_(file), deadline_(monotonic_seconds() + patience), connection_(nullptr, sqlite3_close_v2) {
  sqlite3* opened = nullptr;
  // Absolute, so that it cannot be taken for ":memory:" or a URI. A file that may only be read opens so.
  const int status = sqlite3_open_v2(fs::absolute(file).c_str(), &opened,
                                     SQLITE_OPEN_READWRITE | (create ? SQLITE_OPEN_CREATE : 0), nullptr);
  connection_.reset(opened);
  check(status);
  sqlite3_busy_handler(opened, wait_for_lock, &deadline_);
}

void Sqlite::check(int status) const {
  if (status == SQLITE_OK || status == SQLITE_DONE) return;
  const std::string message = file_.string() + ": " + sqlite3_errmsg(connection_.get());
  if (status == SQLITE_NOTADB || status == SQLITE_CORRUPT || status == SQLITE_ERROR)
    throw InputError(message + "; to make the history anew from runs' folders: paceline history rebuild DIR");
  const int cause = sqlite3_system_errno(connection_.get());
  const bool has_cause = cause != 0 && (status == SQLITE_CANTOPEN || status == SQLITE_IOERR);
  throw RunError(has_cause ? with_errno(message, cause) : message);
}

std::vector<Value::List> Sqlite::run(const std::string& statement, const Value::List& parameters) {
  auto known = statements_.find(statement);
  if (known == statements_.end()) {
    sqlite3_stmt* fresh = nullptr;
    check(sqlite3_prepare_v2(connection_.get(), statement.c_str(), -1, &fresh, nullptr));
    known = statements_.try_emplace(statement, fresh, sqlite3_finalize).first;
  }
  sqlite3_stmt* prepared = known->second.get();
  sqlite3_reset(prepared);
  for (int place = 0; const Value& value : parameters) check(bind(prepared, ++place, value));
  std::vector<Value::List> rows;
  int status = SQLITE_OK;
  while ((status = sqlite3_step(prepared)) == SQLITE_ROW) {
    Value::List& row = rows.emplace_back();
    for (int place = 0; place < sqlite3_column_count(prepared); ++place)
      row.push_back(column(prepared, place));
  }
  check(status);
  return rows;
}

}  // namespace paceline::report
