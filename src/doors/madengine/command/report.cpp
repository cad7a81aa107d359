#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/madengine/command/madengine.h"
#include "logs/perf_csv.h"

namespace paceline::madengine {
namespace {

/// Makes every character past ASCII an entity, since a fragment of HTML cannot name its encoding.
std::string ascii_html(std::string_view text) {
  const std::string utf8 = html_text(text);
  std::string ascii;
  for (std::size_t at = 0; at < utf8.size();) {
    const auto lead = static_cast<unsigned char>(utf8[at++]);
    const int length = std::countl_one(lead);
    unsigned code = lead & (0x7FU >> length);
    for (int i = 1; i < length; ++i) code = code << 6 | (static_cast<unsigned char>(utf8[at++]) & 0x3FU);
    ascii += length == 0 ? std::string(1, static_cast<char>(lead)) : "&#" + std::to_string(code) + ";";
  }
  return ascii;
}

void add_row(std::string& html, const std::string& tag, const std::vector<std::string>& cells) {
  html += "    <tr>\n";
  for (const std::string& cell : cells) html += fmt::format("      <{0}>{1}</{0}>\n", tag, ascii_html(cell));
  html += "    </tr>\n";
}

/// Makes the table alone, in the markup that pandas gives it.
std::string html_table(const fs::path& csv_file) {
  const CsvTable table = logs::read_perf_table(csv_file);
  if (table.columns.empty()) throw InputError(csv_file.string() + " is empty");
  std::string html = "<table border=\"1\" class=\"dataframe\">\n  <thead>\n";
  add_row(html, "th", table.columns);
  html += "  </thead>\n  <tbody>\n";
  for (const CsvTable::Row& row : table.rows) add_row(html, "td", row.cells);
  return html.append("  </tbody>\n</table>\n");
}

std::vector<fs::path> csv_files_in(const fs::path& folder) {
  if (!fs::is_directory(folder)) throw InputError(folder.string() + " is not a folder");
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.is_regular_file() && lowercase(entry.path().extension().string()) == ".csv")
      files.push_back(entry);
  }
  std::ranges::sort(files);
  return files;
}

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
  int tables = 0;
  for (const fs::path& file : files) {
    html += "<h2>" + ascii_html(file.stem().string()) + "</h2>\n";
    try {
      html += html_table(file);
      ++tables;
    } catch (const InputError& error) {
      // A run leaves other files that end in .csv, such as the environment report, which is no table.
      fmt::print(stderr, "Not shown: {}\n", error.what());
      html += "<p>Not shown: " + ascii_html(error.what()) + "</p>\n";
    }
  }
  make_directories(fs::absolute(output).parent_path());
  write_file_atomically(output, html);
  fmt::print("Wrote {} with {}; nothing was sent\n", output.string(), count_of(tables, "table"));
  return tables == 0 ? kExitBadNews : kExitGood;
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
