#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "cli/options.h"
#include "report/history/database.h"
#include "report/history/hosts.h"
#include "report/history/views.h"

namespace paceline::cli {
namespace {

constexpr std::int64_t kUsualRows = 30;

fs::path required_file() {
  if (const auto file = report::history_file()) return *file;
  throw InputError("no history is kept, since PACELINE_HISTORY is off or HOME is unset; set it to a file");
}

/// With `to_end`, a date or a time stands for its last moment.
std::optional<double> moment(const Arguments& arguments, const std::string& option, bool to_end) {
  const auto text = arguments.value(option);
  if (!text) return std::nullopt;
  // A bare number is more likely a year or a count of days than seconds.
  if (const auto ago = parse_duration(*text);
      ago && !parse_number(*text) && text->find(':') == std::string::npos)
    return unix_seconds() - *ago;
  std::string spelt = text->substr(0, text->size() - (text->ends_with('Z') ? 1 : 0));
  std::ranges::replace(spelt, 'T', ' ');
  constexpr std::array<std::pair<const char*, int>, 3> kForms = {
      {{"%Y-%m-%d", 86'400}, {"%Y-%m-%d %H:%M", 60}, {"%Y-%m-%d %H:%M:%S", 1}}};
  for (const auto& [form, seconds] : kForms) {
    std::tm fields{};
    if (strptime(spelt.c_str(), form, &fields) == nullptr) continue;
    const auto start = static_cast<double>(timegm(&fields));
    if (format_utc(start, form) == spelt) return start + (to_end ? seconds : 0);
  }
  throw InputError(option +
                   " takes a UTC date or time, as in 2026-01-31 or \"2026-01-31 14:00\", or an age " +
                   "such as 7d; not \"" + printable(*text) + "\"");
}

void say_none(const fs::path& file) {
  const bool is_empty = report::load_runs(file, {.limit = 1}).empty();
  fmt::print("{} {}.\n", is_empty ? "There are no runs yet in" : "No run matches in",
             printable(file.string()));
}

int show_metric(const fs::path& file, const report::HistoryFilter& filter, const Arguments& arguments) {
  const double threshold = chosen_threshold(arguments);
  const std::vector<report::RunRecord> runs = report::load_runs(file, filter);
  if (runs.empty()) {
    const std::vector<std::string> known = report::metric_names(file);
    if (!known.empty() && std::ranges::count(known, *filter.metric) == 0) {
      throw InputError(fmt::format("no run has a metric \"{}\"{}; there are {}", printable(*filter.metric),
                                   did_you_mean(*filter.metric, known),
                                   printable(shortened(join(known, ", "), 400))));
    }
  }
  const std::vector<report::Series> series = report::series_of(runs, *filter.metric, threshold);
  if (arguments.has("--json")) {
    fmt::print("{}", to_pretty_json(to_value(series)));
  } else if (series.empty()) {
    say_none(file);
  } else {
    fmt::print("{}", terminal_view(series, static_cast<std::size_t>(filter.limit.value_or(kUsualRows))));
  }
  return kExitGood;
}

int show_hosts(const fs::path& file, const report::HistoryFilter& filter, const Arguments& arguments) {
  for (const char* option : {"--metric", "--case", "--failed", "--limit", "--threshold"}) {
    if (arguments.has(option)) throw InputError(std::string(option) + " does not go with --hosts");
  }
  const std::vector<report::RunRecord> runs = report::load_named_hosts(file, filter);
  const std::vector<report::HostHistory> hosts = report::host_histories(runs);
  fmt::print("{}", arguments.has("--json") ? to_pretty_json(to_value(hosts))
                   : hosts.empty()         ? "No run has named a host.\n"
                                           : terminal_view(hosts));
  return kExitGood;
}

int show_history(const Arguments& arguments) {
  const fs::path file = required_file();
  report::HistoryFilter filter{.name = arguments.value("--name").value_or("*"),
                               .case_name = arguments.value("--case").value_or("*"),
                               .since = moment(arguments, "--since", false),
                               .until = moment(arguments, "--until", true),
                               .failed = arguments.has("--failed"),
                               .limit = arguments.integer("--limit", 1),
                               .metric = arguments.value("--metric")};
  if (arguments.has("--hosts")) return show_hosts(file, filter, arguments);
  if (filter.metric) return show_metric(file, filter, arguments);
  if (arguments.has("--threshold")) throw InputError("--threshold goes with --metric");
  if (arguments.has("--json")) {
    fmt::print("{}", to_pretty_json(to_value(report::load_runs(file, filter))));
    return kExitGood;
  }
  const bool is_limited = filter.limit.has_value();
  if (!is_limited) filter.limit = kUsualRows + 1;
  std::vector<report::RunRecord> runs = report::load_runs(file, filter);
  const bool has_more = !is_limited && std::ssize(runs) > kUsualRows;
  if (has_more) runs.erase(runs.begin());
  if (runs.empty()) {
    say_none(file);
  } else {
    fmt::print("{}{}", terminal_view(runs), has_more ? "These are the latest; --limit N shows more.\n" : "");
    fmt::print("{}", report::recurring_hosts_text(report::load_named_hosts(file, filter)));
  }
  return kExitGood;
}

/// One damaged run does not cost the rest their place.
int add(const Arguments& arguments, bool afresh) {
  constexpr double kPatience = 60;
  const fs::path file = required_file();
  int status = kExitGood;
  std::vector<report::RunRecord> runs;
  for (const std::string& place : arguments.values("DIR")) {
    for (const fs::path& folder : report::find_runs(place)) {
      try {
        runs.push_back(report::read_record(folder));
      } catch (const InputError& error) {
        fmt::print(stderr, "paceline: {}\n", printable(error.what()));
        status = kExitBadInput;
      }
    }
  }
  if (runs.empty()) return status;
  if (const auto aside = afresh ? report::set_history_aside(file) : std::nullopt)
    fmt::print("The earlier history is now {}.\n", printable(aside->string()));
  report::store_runs(file, runs, kPatience);
  fmt::print("Added {} to {}.\n", count_of(std::ssize(runs), "run"), printable(file.string()));
  return status;
}

Command adding_command(const char* name, const char* summary, bool afresh) {
  return {.name = name,
          .summary = summary,
          .options = {{"DIR", "DIR", "A run's folder, or a folder with runs anywhere below it", true, true}},
          .run = [afresh](const Arguments& arguments) { return add(arguments, afresh); }};
}

}  // namespace

Command history_command() {
  return {
      .name = "history",
      .summary = "List past runs, or follow a metric over them and mark where it stepped",
      .options = {{"--metric", "NAME", "Show this metric over time, for each experiment and case"},
                  {"--hosts", "", "List the hosts that runs have named, the most often named first"},
                  {"--name", "GLOB", "Only experiments with this name"},
                  {"--case", "GLOB", "Only these cases"},
                  {"--since", "WHEN", "From this UTC date or time, or an age such as 7d"},
                  {"--until", "WHEN", "Up to and including this one"},
                  {"--failed", "", "Only runs in which a trial failed or could not run"},
                  {"--limit", "N", "Only the latest N runs"},
                  threshold_option(),
                  {"--json", "", "Print JSON"}},
      .footer =
          "The history is ~/.local/share/paceline/history.db. PACELINE_HISTORY names another file, or is "
          "off.",
      .run = show_history,
      .subcommands = {
          adding_command("add", "Add runs from their folders", false),
          adding_command("rebuild", "Set the history aside, and make a new one from runs' folders", true)}};
}

}  // namespace paceline::cli
