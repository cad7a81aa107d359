#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"
#include "doors/madengine/results/perf_rows.h"
#include "doors/madengine/values.h"

namespace paceline::madengine {
namespace {

using Texts = std::vector<std::string>;

/// A script's own columns hold settings or further measurements. Own says which are taken for settings.
enum class Own { kAll, kNoFractions, kPlainSettings };

bool is_named_like_a_setting(const std::string& column) {
  const std::string name = replaced(replaced(lowercase(column), "-", "_"), " ", "_");
  static const std::string settings = built_in("keys.yaml")["setting_words"].text();
  return std::ranges::any_of(split(name, '_'),
                             [](std::string_view word) { return is_among(word, settings); });
}

Texts identifying_columns(const Value& record, Own own) {
  Texts columns = {"model", "metric", "n_gpus", "nnodes", "gpu_architecture", "training_precision", "args"};
  for (const auto& [column, value] : record.entries()) {
    const bool is_measured =
        own == Own::kPlainSettings
            ? value.kind() == Value::Kind::kReal || (value.is_number() && !is_named_like_a_setting(column))
            : own == Own::kNoFractions && value.kind() == Value::Kind::kReal;
    if (!logs::is_standard_column(column) && !is_measured) columns.push_back(column);
  }
  return columns;
}

Texts identity(const Value& record, const Texts& columns) {
  return mapped(columns, [&](const std::string& column) { return logs::comparable_text(record[column]); });
}

std::optional<double> successful_figure(std::string_view status, std::string_view performance) {
  const Value figure = logs::cell_value(performance);
  if (lowercase(trim(status)) != lowercase(kSuccess) || !figure.is_number()) return std::nullopt;
  return figure.number();
}

/// Latest holds the figure of the last successful row that measured something.
struct Latest {
  std::optional<double> figure;
  /// Whether its run had no other such row.
  bool is_alone = true;
};

std::map<Texts, Latest> latest_figures(const CsvTable& table, const Texts& columns) {
  std::map<Texts, Latest> latest;
  const auto status = table.find_column("status");
  const auto performance = table.find_column("performance");
  if (!status || !performance) return latest;
  const auto places = mapped(columns, [&](const std::string& column) { return table.find_column(column); });
  // The rows of one run share its duration, and nothing else marks them.
  const auto duration = table.find_column("test_duration");
  std::map<Texts, std::string> last_run;
  for (const CsvTable::Row& row : table.rows) {
    const auto figure = successful_figure(row.cells[*status], row.cells[*performance]);
    if (!figure) continue;
    Texts values =
        mapped(places, [&](auto place) { return place ? logs::comparable_text(row.cells[*place]) : ""; });
    const std::string run = duration ? row.cells[*duration] : "";
    const auto [before, is_first] = last_run.try_emplace(values, run);
    latest[std::move(values)] = {figure, std::exchange(before->second, run) != run || is_first};
  }
  return latest;
}

/// Sets each successful record's `relative_change` against the last successful row of `earlier` that measured
/// the same thing: 0.05 means 5% higher. It stays empty when there is none.
void fill_relative_change(Value::List& records, const CsvTable& earlier) {
  std::map<Own, std::map<Texts, int>> alike;
  for (const Own own : {Own::kAll, Own::kNoFractions, Own::kPlainSettings}) {
    for (const Value& record : records) ++alike[own][identity(record, identifying_columns(record, own))];
  }
  std::map<Texts, std::map<Texts, Latest>> latest_by_columns;
  for (Value& record : records) {
    const auto is_singled_out = [&](Own own) {
      return alike[own][identity(record, identifying_columns(record, own))] == 1;
    };
    const auto latest_like_it = [&](Own own) {
      const Texts columns = identifying_columns(record, own);
      const auto [latest, is_new] = latest_by_columns.try_emplace(columns);
      if (is_new) latest->second = latest_figures(earlier, columns);
      return latest->second[identity(record, columns)];
    };
    const auto figure = successful_figure(record["status"].text(), record["performance"].text());
    const Own own = is_singled_out(Own::kNoFractions) ? Own::kNoFractions : Own::kAll;
    if (!figure || !is_singled_out(own)) continue;
    std::optional<double> previous = latest_like_it(own).figure;
    if (!previous && is_singled_out(Own::kPlainSettings)) {
      if (const Latest loosely = latest_like_it(Own::kPlainSettings); loosely.is_alone)
        previous = loosely.figure;
    }
    if (!previous) continue;
    const double change = (*figure - *previous) / std::abs(*previous);
    if (std::isfinite(change)) record.set("relative_change", fmt::format("{:.6g}", change));
  }
}

constexpr const char* kSuperJson = "perf_super.json";
constexpr const char* kSuperCsv = "perf_super.csv";
constexpr std::array kEntryFiles = {"perf_entry.csv", "perf_entry.json", "perf_entry_super.csv",
                                    "perf_entry_super.json", "common_info.json"};

/// A GrowingFile is one that processes take turns to read and replace. A link to it stays a link.
class GrowingFile {
 public:
  explicit GrowingFile(const fs::path& path) {
    // Whoever held the lock has replaced the file meanwhile, and a lock on the old one guards nothing.
    for (struct stat named{};
         !lock_.is_open() || stat(path.c_str(), &named) != 0 || named.st_ino != held_.st_ino;) {
      lock_ = Descriptor(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
      if (!lock_.is_open()) throw RunError(with_errno("cannot write " + path.string()));
      // Some parallel file systems are mounted without locks; losing the result there would be worse.
      if (TEMP_FAILURE_RETRY(flock(lock_.get(), LOCK_EX)) != 0 && errno != ENOSYS && errno != ENOLCK &&
          errno != EOPNOTSUPP) {
        throw RunError(with_errno("cannot lock " + path.string()));
      }
      fstat(lock_.get(), &held_);
    }
    if (!S_ISREG(held_.st_mode)) throw InputError(path.string() + " is not a regular file");
    path_ = fs::canonical(path);
  }

  /// Replacing the file lets the next process have it.
  void replace(std::string_view content) const {
    const ScratchFolder drafts(path_.string() + ".draft-");
    const fs::path draft = drafts.path() / path_.filename();
    const Descriptor file = open_to_write(draft);
    write_all(file.get(), content, path_.string());
    // A team's file stays the team's, as far as this user may arrange it.
    if (fchown(file.get(), held_.st_uid, held_.st_gid) != 0)
      std::ignore = fchown(file.get(), -1, held_.st_gid);
    fchmod(file.get(), held_.st_mode & ALLPERMS);
    if (fsync(file.get()) != 0 || rename(draft.c_str(), path_.c_str()) != 0) {
      throw RunError(with_errno("cannot write " + path_.string()));
    }
  }

 private:
  fs::path path_;
  Descriptor lock_;
  struct stat held_{};
};

fs::path perf_csv_path(const ResultFiles& files) {
  fs::path path = (files.folder / files.perf_csv).lexically_normal();
  std::vector<const char*> taken(kEntryFiles.begin(), kEntryFiles.end());
  taken.insert(taken.end(), {kSuperJson, kSuperCsv});
  const auto resolved = [](const fs::path& file) { return fs::weakly_canonical(fs::absolute(file)); };
  for (const char* name : taken) {
    if (resolved(files.folder / name) != resolved(path)) continue;
    throw InputError("--output cannot be " + std::string(name) + ", which every run writes for itself");
  }
  return path;
}

CsvTable read_perf_csv(const fs::path& path) {
  CsvTable table = logs::read_perf_table(path);
  if (!table.columns.empty()) table.require_column("model");
  return table;
}

/// Adds a row for each record, and columns as they are needed.
void add_records(CsvTable& table, const Value::List& records) {
  std::unordered_map<std::string, std::size_t> places;
  for (const std::string& name : table.columns) places.emplace(name, places.size());
  for (const Value& record : records) {
    std::vector<std::string>& cells = table.rows.emplace_back().cells;
    for (const auto& [name, value] : record.entries()) {
      const auto [place, is_new] = places.emplace(name, table.columns.size());
      if (is_new) table.columns.push_back(name);
      cells.resize(table.columns.size());
      cells[place->second] = logs::as_cell(value);
    }
  }
  for (CsvTable::Row& row : table.rows) row.cells.resize(table.columns.size());
}

/// Gives the line by which a ledger knows a row, in perf.csv and in perf_super.json alike.
std::string ledger_line(const Value& record) {
  Texts columns = logs::standard_columns();
  std::erase(columns, "relative_change");
  return to_json(identity(record, columns));
}

/// Gives each row's cells as they are written, since parsing one that holds JSON would change its spelling.
Value::List records_as_written(const CsvTable& table) {
  return mapped(table.rows, [&](const CsvTable::Row& row) {
    Value record;
    for (std::size_t at = 0; at < row.cells.size(); ++at) record.set(table.columns[at], row.cells[at]);
    return record;
  });
}

/// Removes the last row that fits each line of the ledger. `records` has a record for each row.
template <typename Rows>
void remove_noted(std::string_view ledger, const Value::List& records, Rows& rows) {
  const std::vector<std::string_view> lines = split(ledger, '\n');
  std::multiset<std::string_view> noted(lines.begin(), lines.end());
  for (std::ptrdiff_t row = std::ssize(rows) - 1; row >= 0; --row) {
    if (noted.extract(ledger_line(records[row]))) rows.erase(rows.begin() + row);
  }
}

std::string to_csv(const CsvTable& table) {
  std::string text = csv_line(table.columns);
  for (const CsvTable::Row& row : table.rows) text += csv_line(row.cells);
  return text;
}

std::string csv_of(const Value::List& records) {
  CsvTable table;
  add_records(table, records);
  return to_csv(table);
}

Value standard_fields(const Value& record) {
  Value fields = Value::map();
  for (const std::string& column : logs::standard_columns()) fields.set(column, record[column]);
  return fields;
}

/// Returns the records for perf_super.json.
Value::List write_entry_files(const fs::path& folder, Value::List records,
                              const std::vector<PerfRow>& results) {
  if (records.empty()) return {};
  write_file_atomically(folder / "perf_entry.csv", csv_of(records));
  if (results.front().multi_results.is_map()) {
    Value shared = standard_fields(records.front());
    for (const char* column : {"model", "performance", "metric", "relative_change", "status"})
      shared.erase(column);
    write_file_atomically(folder / "common_info.json", to_pretty_json(shared));
  }
  Value::List supers = mapped(records, standard_fields);
  for (std::size_t i = 0; i < records.size(); ++i) {
    const Value& own = results[i].multi_results;
    supers[i].set("configs", results[i].configs).set("multi_results", own.entries().empty() ? Value() : own);
    if (records[i].find("configs") == nullptr) records[i].set("configs", results[i].configs);
  }
  write_file_atomically(folder / "perf_entry.json",
                        to_pretty_json(records.size() == 1 ? records[0] : Value(records)));
  write_file_atomically(folder / "perf_entry_super.csv", csv_of(supers));
  write_file_atomically(folder / "perf_entry_super.json", to_pretty_json(supers));
  return supers;
}

}  // namespace

std::size_t check_result_files(const ResultFiles& files) {
  const fs::path perf_csv = perf_csv_path(files);
  for (const fs::path& path : {files.folder / kSuperJson, perf_csv}) {
    const fs::path folder = fs::weakly_canonical(fs::absolute(path)).parent_path();
    make_directories(folder);
    if (access(folder.c_str(), W_OK) != 0 || (fs::exists(path) && access(path.c_str(), W_OK) != 0)) {
      throw InputError(with_errno("cannot write " + path.string()));
    }
    if (fs::exists(path) && !fs::is_regular_file(path))
      throw InputError(path.string() + " is not a regular file");
  }
  if (fs::exists(files.folder / kSuperJson)) read_json_records(files.folder / kSuperJson);
  return fs::exists(perf_csv) ? read_perf_csv(perf_csv).rows.size() : 0;
}

void append_results(const ResultFiles& files, const std::vector<PerfRow>& results) {
  const std::string noted = read_file_end(files.ledger, 64 * kMebibyte);
  if (results.empty() && noted.empty()) return;
  Value::List records = mapped(results, to_record);
  const fs::path perf_csv = perf_csv_path(files);
  make_directories(files.folder);
  make_directories(fs::absolute(perf_csv).parent_path());

  // Runs may share the folder, perf.csv or both. All take the two locks in this order.
  const GrowingFile super_json(files.folder / kSuperJson);
  // The rows are noted first, since one that is noted but missing does no harm. A ledger that cannot be
  // written must not cost the results.
  const std::string lines = join(mapped(records, ledger_line), "\n") + "\n";
  if (!files.ledger.empty()) std::ofstream(files.ledger, std::ios::app) << lines;
  std::vector<std::string> faults;
  try {
    const GrowingFile file(perf_csv);
    CsvTable table = read_perf_csv(perf_csv);
    if (!noted.empty()) remove_noted(noted, records_as_written(table), table.rows);
    fill_relative_change(records, table);
    add_records(table, records);
    file.replace(to_csv(table));
  } catch (const InputError& error) {
    faults.emplace_back(error.what());
  }
  const Value::List added = write_entry_files(files.folder, std::move(records), results);
  try {
    Value::List all = read_json_records(files.folder / kSuperJson);
    if (!noted.empty()) remove_noted(noted, all, all);
    extend(all, added);
    write_file_atomically(files.folder / kSuperCsv, csv_of(all));
    super_json.replace(to_pretty_json(std::move(all)));
  } catch (const InputError& error) {
    faults.emplace_back(error.what());
  }
  if (!faults.empty())
    throw InputError(join(faults, "; ") + ". That file is unchanged; the new results are in perf_entry.csv");
  if (!noted.empty()) write_file_atomically(files.ledger, lines);
}

void remove_entry_files(const ResultFiles& files) {
  for (const char* name : kEntryFiles) fs::remove(files.folder / name);
}

}  // namespace paceline::madengine
