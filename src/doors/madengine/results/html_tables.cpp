#include "doors/madengine/results/html_tables.h"

#include <algorithm>
#include <bit>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/madengine/results/perf_rows.h"

namespace paceline::madengine {
namespace {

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
  for (const std::string& cell : cells) {
    html.append("      <")
        .append(tag)
        .append(">")
        .append(ascii_html(cell))
        .append("</")
        .append(tag)
        .append(">\n");
  }
  html += "    </tr>\n";
}

}  // namespace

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

std::string html_section(const fs::path& csv_file, std::vector<std::string>& faults) {
  const std::string heading = "<h2>" + ascii_html(csv_file.stem().string()) + "</h2>\n";
  try {
    return heading + html_table(csv_file);
  } catch (const InputError& error) {
    // A run leaves other files that end in .csv, such as the environment report, which is no table.
    faults.emplace_back(error.what());
    return heading + "<p>Not shown: " + ascii_html(error.what()) + "</p>\n";
  }
}

}  // namespace paceline::madengine
