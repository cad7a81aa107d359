#include <fmt/core.h>

#include <algorithm>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "cli/options.h"
#include "engine/journal.h"
#include "engine/run_folder.h"
#include "report/html/pages.h"
#include "report/views.h"

namespace paceline::cli {
namespace {

namespace html = report::html;

/// `paceline report -o *.log` must not replace the first log.
fs::path output_file(const Arguments& arguments, const fs::path& usual_folder) {
  std::error_code error;
  const std::optional<std::string> given = arguments.value("--output");
  if (given == "-") throw InputError("the page is written to a file, and not to standard output; name one");
  fs::path file = given ? fs::path(*given) : usual_folder / engine::kPageFile;
  if (fs::is_directory(file, error) || !file.has_filename()) file /= engine::kPageFile;
  const bool is_runs_own = !given && !usual_folder.empty();
  const bool is_replaceable =
      fs::is_regular_file(file, error) && (fs::is_empty(file, error) || html::read_page(file));
  if (fs::exists(file, error) && !is_runs_own && !is_replaceable)
    throw InputError(file.string() + " exists and is not a report; name another file with -o, or remove it");
  return file;
}

void write_and_name(html::Page page, const fs::path& file) {
  const std::string answer = page.answer;
  try {
    make_directories(fs::absolute(file).parent_path());
    html::write_page(std::move(page), file);
  } catch (const RunError& error) {
    throw RunError(fmt::format("{}\nWrite the page elsewhere with -o FILE.", error.what()));
  }
  fmt::print(stderr, "{}\n", printable(answer));
  fmt::print("{}\n", file.string());
}

int report_on_run(const fs::path& folder, const Arguments& arguments) {
  if (arguments.has("--config") || arguments.has("--warmup"))
    throw InputError("--config and --warmup are for bare logs; a run is read by its own `logs:` key");
  const fs::path file = output_file(arguments, folder);
  const engine::StoredRun run = engine::read_run(folder);
  const engine::Result result = engine::make_result(run.state, folder);
  write_and_name(
      html::run_page({run.state, result, folder, file, run.identity.directory, html::kReadEverything}), file);
  // A run that is going on writes its own at the end, which these must not overtake.
  if (result.finished && !arguments.has("--output")) report::write_text_reports(run.state, result, folder);
  return kExitGood;
}

/// Whether `paceline attach --out` has kept its evidence here.
bool holds_looks(const fs::path& folder) {
  return std::ranges::any_of(folder_entries(folder), [](const fs::path& file) {
    return file.filename().string().starts_with("stacks.node-");
  });
}

int make_report(const Arguments& arguments) {
  const std::vector<std::string> paths = arguments.values("PATH");
  const auto run =
      std::ranges::find_if(paths, [](const std::string& path) { return engine::holds_a_run(path); });
  if (run != paths.end() && paths.size() > 1)
    throw InputError(*run +
                     " is a whole run; give it alone, or set two runs side by side with `paceline compare`");
  if (run != paths.end()) return report_on_run(*run, arguments);

  const bool stays_in_folder = paths.size() == 1 && !arguments.has("--output") && holds_looks(paths.front());
  const fs::path file = output_file(arguments, stays_in_folder ? paths.front() : "");
  std::vector<html::JobInput> inputs;
  std::vector<std::string> words = {"paceline", "report"};
  for (const char* option : {"--config", "--warmup"}) {
    if (const auto value = arguments.value(option)) words.insert(words.end(), {option, *value});
  }
  for (const std::string& path : paths) {
    words.push_back(path);
    const fs::path name = fs::path(path).filename();
    const auto namesakes = std::ranges::count_if(
        paths, [&](const std::string& other) { return other.ends_with(name.string()); });
    inputs.push_back({name.empty() || namesakes > 1 || fs::is_directory(path) ? path : name.string(), path});
  }
  std::vector<std::string> errors;
  html::Page page = html::jobs_page(inputs, log_settings_from(arguments), file, &errors);
  page.reproduction = {"cd " + shell_quote(fs::current_path().string()), shell_command(words)};
  for (const std::string& error : errors) fmt::print(stderr, "paceline: {}\n", printable(error));
  const std::string markdown = stays_in_folder ? html::to_markdown(page) : "";
  write_and_name(std::move(page), file);
  if (stays_in_folder) write_file_atomically(file.parent_path() / engine::kReportFile, markdown);
  return errors.empty() ? kExitGood : kExitBadInput;
}

}  // namespace

Command report_command() {
  return {
      .name = "report",
      .summary = "Make one HTML page from a run, from logs or from a trace",
      .options = {{.names = "PATH",
                   .help = "The folder of a run or of `attach --out`; or for each job a log, a trace, or a "
                           "folder of them",
                   .required = true,
                   .repeatable = true},
                  {.names = "-o,--out,--output",
                   .value_name = "FILE",
                   .help = "The page, or a folder for it (default: report.html in such a folder, or here)"},
                  warmup_option(),
                  log_config_option()},
      .footer =
          "Prints the page's path. Exits with 0 whatever the page says, and with 2 when a PATH cannot be "
          "read.",
      .run = make_report};
}

}  // namespace paceline::cli
