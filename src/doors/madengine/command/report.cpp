#include <fmt/core.h>

#include "base/errors.h"
#include "base/text.h"
#include "doors/madengine/command/madengine.h"
#include "doors/madengine/results/html_tables.h"

namespace paceline::madengine {
namespace {

int to_html(const Arguments& arguments) {
  const fs::path csv = *arguments.value("--csv-file-path");
  if (lowercase(csv.extension().string()) != ".csv") throw InputError(csv.string() + " does not end in .csv");
  const fs::path html = fs::path(csv).replace_extension(".html");
  write_file_atomically(html, html_table(csv));
  fmt::print("Wrote {}\n", html.string());
  return kExitGood;
}

int to_email(const Arguments& arguments) {
  const fs::path folder = arguments.value("--directory").value_or(".");
  const fs::path output =
      (folder / arguments.value("--output").value_or("run_results.html")).lexically_normal();
  if (lowercase(output.extension().string()) == ".csv") {
    throw InputError("--output " + output.string() + " would put HTML in a CSV file; end it in .html");
  }
  const std::vector<fs::path> files = csv_files_in(folder);
  if (files.empty()) {
    fmt::print("{} has no CSV files, so nothing was written\n", folder.string());
    return kExitGood;
  }
  std::string html;
  std::vector<std::string> faults;
  for (const fs::path& file : files) html += html_section(file, faults);
  for (const std::string& fault : faults) fmt::print(stderr, "Not shown: {}\n", fault);
  make_directories(fs::absolute(output).parent_path());
  write_file_atomically(output, html);
  fmt::print("Wrote {} with {}; nothing was sent\n", output.string(),
             count_of(std::ssize(files) - std::ssize(faults), "table"));
  return faults.size() == files.size() ? kExitBadNews : kExitGood;
}

}  // namespace

Command report_command() {
  const Option verbose{"-v,--verbose", "", "Accepted; there is no more to say"};
  return {
      .name = "report",
      .summary = "Turn result files into HTML",
      .subcommands = {{.name = "to-html",
                       .summary = "Write a CSV file's table beside it",
                       .options = {{"--csv-file,--csv-file-path", "FILE", "Such as perf.csv", true}, verbose},
                       .run = to_html},
                      {.name = "to-email",
                       .summary = "Write the tables of a folder's CSV files as the body of an email",
                       .options = {{"--dir,--directory", "DIR", "Default: this folder"},
                                   {"-o,--output", "FILE", "In that folder. Default: run_results.html"},
                                   verbose},
                       .run = to_email}}};
}

}  // namespace paceline::madengine
