#include "report/history/database.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <functional>
#include <future>
#include <thread>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "report/history/hosts.h"
#include "report/history/sqlite.h"

namespace paceline::report {
namespace {

constexpr std::int64_t kApplication = 0x50414345;
constexpr std::int64_t kFormat = 1;
constexpr double kReadersPatience = 10;

constexpr std::array kSchema = {
    "CREATE TABLE runs (id TEXT PRIMARY KEY, name TEXT NOT NULL, started REAL NOT NULL, folder TEXT NOT NULL,"
    " finished INTEGER NOT NULL, exit_status INTEGER NOT NULL, best TEXT, passed INTEGER NOT NULL,"
    " failed INTEGER NOT NULL, errors INTEGER NOT NULL) WITHOUT ROWID",
    "CREATE INDEX runs_by_time ON runs (started)",
    "CREATE TABLE cases (run TEXT, place INTEGER, name TEXT NOT NULL, passed INTEGER NOT NULL,"
    " failed INTEGER NOT NULL, errors INTEGER NOT NULL, PRIMARY KEY (run, place)) WITHOUT ROWID",
    "CREATE TABLE metrics (run TEXT, place INTEGER, name TEXT, unit TEXT NOT NULL, better TEXT NOT NULL,"
    " median REAL NOT NULL, low REAL, high REAL, PRIMARY KEY (run, place, name)) WITHOUT ROWID"};

/// A history of release 0.1.0 lacks this table, and that release passes over it, so the format stays 1.
constexpr const char* kHostsTable =
    "CREATE TABLE IF NOT EXISTS hosts (run TEXT, name TEXT, verdict TEXT NOT NULL, PRIMARY KEY (run, name)) "
    "WITHOUT ROWID";

/// False for a file that is still empty.
bool has_tables(Sqlite& database, const fs::path& file) {
  const std::int64_t application = database.integer("PRAGMA application_id");
  if (application == 0 && database.integer("SELECT count(*) FROM sqlite_master") == 0) return false;
  if (application != kApplication)
    throw InputError(file.string() + ": is another program's database; set PACELINE_HISTORY to another file");
  if (const std::int64_t format = database.integer("PRAGMA user_version"); format > kFormat) {
    throw InputError(fmt::format("{}: has format {}, and this Paceline reads up to {}; use a newer one",
                                 file.string(), format, kFormat));
  }
  return true;
}

void store(Sqlite& database, const RunRecord& run) {
  const int trials = run.passed + run.failed + run.errors;
  if (!database.run("SELECT 1 FROM runs WHERE id = ? AND passed + failed + errors > ?", {run.id, trials})
           .empty())
    return;
  database.run("DELETE FROM cases WHERE run = ?", {run.id});
  database.run("DELETE FROM metrics WHERE run = ?", {run.id});
  database.run("DELETE FROM hosts WHERE run = ?", {run.id});
  for (const auto& [host, verdict] : run.hosts)
    database.run("INSERT INTO hosts VALUES (?, ?, ?)", {run.id, host, verdict});
  database.run("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               {run.id, run.name, run.started, run.folder, run.finished, run.exit_status, run.best,
                run.passed, run.failed, run.errors});
  for (int place = 0; const CaseRecord& each : run.cases) {
    database.run("INSERT INTO cases VALUES (?, ?, ?, ?, ?, ?)",
                 {run.id, ++place, each.name, each.passed, each.failed, each.errors});
    for (const auto& [name, unit, better, median] : each.metrics) {
      database.run("INSERT OR IGNORE INTO metrics VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                   {run.id, place, name, unit, name_of(better), median.value,
                    median.interval ? Value(median.interval->low) : Value(),
                    median.interval ? Value(median.interval->high) : Value()});
    }
  }
}

int count(const Value& value) { return static_cast<int>(value.integer()); }

void load_cases(Sqlite& database, const HistoryFilter& filter, RunRecord& run) {
  std::int64_t last_place = 0;
  constexpr const char* kQuery =
      "SELECT c.place, c.name, c.passed, c.failed, c.errors, m.name, m.unit, m.better, m.median, m.low, "
      "m.high"
      " FROM cases c LEFT JOIN metrics m ON m.run = c.run AND m.place = c.place"
      " AND (?3 IS NULL OR m.name = ?3)"
      " WHERE c.run = ?1 AND (c.name = ?2 OR c.name GLOB ?2) ORDER BY c.place, m.name";
  for (const Value::List& row : database.run(kQuery, {run.id, filter.case_name, filter.metric})) {
    if (std::exchange(last_place, row[0].integer()) != row[0].integer())
      run.cases.push_back({row[1].text(), count(row[2]), count(row[3]), count(row[4])});
    if (row[5].is_null()) continue;
    const Direction better = kDirectionNames.find(row[7].text()).value_or(Direction::kUnknown);
    MetricRecord metric{row[5].text(), row[6].text(), better, {row[8].number()}};
    if (!row[9].is_null() && !row[10].is_null())
      metric.median.interval = stats::Interval{row[9].number(), row[10].number()};
    run.cases.back().metrics.push_back(std::move(metric));
  }
}

/// Calls `read` in one transaction, unless there is no history yet.
void read_history(const fs::path& file, const std::function<void(Sqlite&)>& read) {
  std::error_code error;
  if (!fs::exists(file, error) && !error) return;
  Sqlite database(file, false, kReadersPatience);
  database.run("BEGIN");
  if (has_tables(database, file)) read(database);
}

constexpr double kPatience = 2.5;
constexpr std::chrono::seconds kLongestWait{3};

/// A home on a file server that is down never answers, so the writer is a thread that can be left behind.
/// SQLite undoes a write that was cut short.
std::string store_in_time(const fs::path& file, RunRecord run) {
  std::packaged_task<std::string()> task([file, runs = std::vector{std::move(run)}] {
    store_runs(file, runs, kPatience);
    return runs[0].hosts.empty() ? "" : recurring_hosts_text(load_named_hosts(file, {}), runs[0].id);
  });
  std::future<std::string> stored = task.get_future();
  std::thread writer(std::move(task));
  if (stored.wait_for(kLongestWait) == std::future_status::timeout) {
    writer.detach();
    throw RunError(file.string() + " does not answer");
  }
  writer.join();
  return stored.get();
}

}  // namespace

std::optional<fs::path> data_folder() {
  if (const auto data = environment_variable("XDG_DATA_HOME"); data && data->starts_with('/'))
    return fs::path(*data) / "paceline";
  if (const auto home = environment_variable("HOME")) return fs::path(*home) / ".local/share/paceline";
  return std::nullopt;
}

std::optional<fs::path> history_file() {
  if (const auto chosen = environment_variable("PACELINE_HISTORY"))
    return lowercase(*chosen) == "off" ? std::nullopt : std::optional<fs::path>(*chosen);
  const auto folder = data_folder();
  return folder ? std::optional(*folder / "history.db") : std::nullopt;
}

void store_runs(const fs::path& file, const std::vector<RunRecord>& runs, double patience) {
  make_directories(fs::absolute(file).parent_path());
  Sqlite database(file, true, patience);
  database.run("BEGIN IMMEDIATE");
  if (!has_tables(database, file)) {
    for (const char* statement : kSchema) database.run(statement);
    database.run(fmt::format("PRAGMA application_id = {}", kApplication));
    database.run(fmt::format("PRAGMA user_version = {}", kFormat));
  }
  database.run(kHostsTable);
  for (const RunRecord& run : runs) store(database, run);
  database.run("COMMIT");
}

std::optional<fs::path> set_history_aside(const fs::path& file) {
  std::error_code ignored;
  if (!fs::exists(file, ignored)) return std::nullopt;
  if (!fs::is_regular_file(file, ignored))
    throw InputError(file.string() + ": is not a plain file; set PACELINE_HISTORY to one");
  // A link stays, and the new history is made where it points.
  const std::string real = fs::canonical(file);
  std::string aside = real + ".old";
  for (int number = 2; fs::exists(aside, ignored); ++number) aside = fmt::format("{}.old-{}", real, number);
  if (std::rename(real.c_str(), aside.c_str()) != 0) throw RunError(with_errno("cannot rename " + real));
  fs::rename(real + "-journal", aside + "-journal", ignored);
  return aside;
}

std::vector<RunRecord> load_runs(const fs::path& file, const HistoryFilter& filter) {
  std::vector<RunRecord> runs;
  read_history(file, [&](Sqlite& database) {
    const auto rows = database.run(
        "SELECT id, name, started, folder, finished, exit_status, best, passed, failed, errors FROM runs r"
        " WHERE (name = ?1 OR name GLOB ?1) AND (?3 IS NULL OR started >= ?3) AND (?4 IS NULL OR started < "
        "?4)"
        " AND ((?2 = '*' AND ?6 IS NULL AND NOT ?5) OR EXISTS (SELECT 1 FROM cases c WHERE c.run = r.id"
        "  AND (c.name = ?2 OR c.name GLOB ?2) AND (NOT ?5 OR c.failed + c.errors > 0) AND (?6 IS NULL OR"
        "  EXISTS (SELECT 1 FROM metrics m WHERE m.run = r.id AND m.place = c.place AND m.name = ?6))))"
        " ORDER BY started DESC, id DESC LIMIT ?7",
        {filter.name, filter.case_name, filter.since, filter.until, filter.failed, filter.metric,
         filter.limit.value_or(-1)});
    for (const Value::List& row : rows) {
      runs.push_back({row[0].text(), row[1].text(), row[2].number(), row[3].text(), row[4].boolean(),
                      count(row[5]), row[6].is_null() ? std::nullopt : std::optional(row[6].text()),
                      count(row[7]), count(row[8]), count(row[9])});
      load_cases(database, filter, runs.back());
    }
  });
  std::ranges::reverse(runs);
  return runs;
}

std::vector<RunRecord> load_named_hosts(const fs::path& file, const HistoryFilter& filter) {
  std::vector<RunRecord> runs;
  read_history(file, [&](Sqlite& database) {
    if (database.integer("SELECT count(*) FROM sqlite_master WHERE name = 'hosts'") == 0) return;
    constexpr const char* kQuery =
        "SELECT r.id, r.name, r.started, r.folder, h.name, h.verdict FROM hosts h JOIN runs r ON r.id = h.run"
        " WHERE (r.name = ?1 OR r.name GLOB ?1) AND (?2 IS NULL OR r.started >= ?2)"
        " AND (?3 IS NULL OR r.started < ?3) ORDER BY r.started, r.id";
    for (const Value::List& row : database.run(kQuery, {filter.name, filter.since, filter.until})) {
      if (runs.empty() || runs.back().id != row[0].text())
        runs.push_back({row[0].text(), row[1].text(), row[2].number(), row[3].text()});
      runs.back().hosts[row[4].text()] = row[5].text();
    }
  });
  return runs;
}

std::vector<std::string> metric_names(const fs::path& file) {
  std::vector<std::string> names;
  read_history(file, [&](Sqlite& database) {
    for (const Value::List& row : database.run("SELECT DISTINCT name FROM metrics ORDER BY name"))
      names.push_back(row[0].text());
  });
  return names;
}

std::string remember_run(const engine::Journal& journal, const engine::Result& result) {
  try {
    if (const std::optional<fs::path> file = history_file())
      return store_in_time(*file, make_record(journal.identity(), journal.state(), result, journal.folder()));
  } catch (const std::exception& error) {
    const std::string warning = fmt::format(
        "Warning: this run is not in the history ({}). Add it later with: paceline history add {}\n",
        printable(error.what()), printable(shell_quote(journal.folder().string())));
    std::fputs(warning.c_str(), stderr);
  }
  return "";
}

}  // namespace paceline::report
