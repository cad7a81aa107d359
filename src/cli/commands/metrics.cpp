#include <unistd.h>

#include <iostream>
#include <map>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/unicode.h"
#include "cli/options.h"
#include "logs/log_reader.h"
#include "logs/log_views.h"

namespace paceline::cli {
namespace {

/// A CsvOutput writes each sample as a row, to the file that --csv names.
class CsvOutput {
 public:
  CsvOutput(const std::string& path, const LogSettings& settings)
      : path_(path), file_(path == "-" ? Descriptor() : open_to_write(path)), settings_(settings) {}

  void add(const logs::Sample& sample) {
    auto unit = units_.find(sample.metric);
    if (unit == units_.end()) unit = units_.emplace(sample.metric, unit_of(sample.metric, settings_)).first;
    rows_ += logs::to_csv_row(sample, unit->second);
    if (rows_.size() >= kMebibyte) flush();
  }

  void flush() {
    write_all(file_.is_open() ? file_.get() : STDOUT_FILENO, rows_, path_);
    rows_.clear();
  }

 private:
  std::string path_;
  Descriptor file_;
  const LogSettings& settings_;
  std::map<std::string, std::string, std::less<>> units_;
  std::string rows_{logs::kCsvHeader};
};

/// `paceline metrics --csv *.log` must not empty the first log.
void check_csv_path(const std::string& path, const Arguments& arguments) {
  if (path == "-") {
    if (arguments.has("--json"))
      throw InputError("--json and `--csv -` both write to standard output; name a file");
    return;
  }
  if (size_or_zero(path) == 0) return;
  if (read_file_start(path, logs::kCsvHeader.size()) != logs::kCsvHeader) {
    throw InputError(path + ": exists and is not a series that --csv wrote; name another file, or remove it");
  }
}

logs::LogReport read_job(const std::string& name, const logs::ReadOptions& options) {
  const logs::FoundLogs found = logs::find_logs(name);
  logs::LogReport report = logs::read_logs(found.files, options);
  if (found.files.size() > 1 || found.others > 0) {
    std::string text = "Read " + count_of(std::ssize(found.files), "file") + " as one job";
    if (found.others > 0)
      text += ", and passed over " + std::to_string(found.others) + " not named like logs";
    report.remarks.push_back({"files", text + "."});
  }
  if (report.format == "unknown") {
    report.remarks.push_back(
        {"unknown-format",
         "No line is in a known format. A program can print `performance: 12.3 NAME`, or "
         "--config can give patterns for its own lines."});
  }
  return report;
}

int run_metrics(const Arguments& arguments) {
  logs::ReadOptions options{.settings = log_settings_from(arguments)};
  const std::optional<std::string> csv_path = arguments.value("--csv");
  std::optional<CsvOutput> csv;
  if (csv_path) {
    check_csv_path(*csv_path, arguments);
    csv.emplace(*csv_path, options.settings);
    options.on_sample = [&](const logs::Sample& sample) { csv->add(sample); };
  }

  int status = kExitGood;
  const char* separator = "";
  for (const std::string& name : arguments.values("LOG")) {
    try {
      const logs::LogReport report = read_job(name, options);
      if (report.failure.cause != Cause::kNone) status = std::max(status, kExitBadNews);
      if (report.failure.cause == Cause::kNone && report.is_partial()) status = kExitBadInput;
      if (arguments.has("--json")) {
        std::cout << to_json(logs::to_value(report, name, options.settings)) << std::endl;
      } else if (csv_path != "-") {
        std::cout << std::exchange(separator, "\n") << logs::to_text(report, name, options.settings)
                  << std::flush;
      }
    } catch (const InputError& error) {
      // One missing file does not cost the answers for the rest.
      std::cerr << "paceline: " << printable(error.what()) << '\n';
      status = kExitBadInput;
    }
  }
  if (csv) csv->flush();
  return status;
}

}  // namespace

Command metrics_command() {
  return {
      .name = "metrics",
      .summary = "Read logs: their metrics, steady state and cause of failure",
      .options = {{.names = "LOG",
                   .value_name = "LOG",
                   .help = "A log (plain or compressed), - for standard input, or a folder of one job's logs",
                   .required = true,
                   .repeatable = true},
                  {.names = "--json", .help = "Print a line of JSON for each LOG"},
                  {.names = "--csv",
                   .value_name = "FILE",
                   .help = "Write every value to FILE, or - for standard output"},
                  warmup_option(),
                  log_config_option()},
      .footer = "Exit status: 0 no failure found, 1 a log shows a failure, 2 a log could not be read.",
      .run = run_metrics};
}

}  // namespace paceline::cli
