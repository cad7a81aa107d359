#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/value.h"
#include "report/stacks.h"

// report.html is a fixed shell around one JSON document, which page.js turns into elements. The user's text
// is only ever a string in that document, so it cannot become markup, and a bundle can redact it exactly.
namespace paceline::report::html {

/// A Tone says whether news is good, doubtful or bad, and chooses its colour.
enum class Tone { kPlain, kGood, kDoubt, kBad };

/// A Page is the content of one report: its answer, and the sections below that.
struct Page {
  std::string title;
  /// Short ones, shown beside the title.
  std::vector<std::string> facts;
  std::string answer;
  Tone tone = Tone::kPlain;
  /// Blocks that belong with the answer.
  Value::List opening;
  Value::List sections;
  /// Sentences that qualify the answer. The first few stand with it, and the rest among the notes.
  std::vector<std::string> caveats;
  std::vector<std::string> notes;
  /// The lines of a shell script.
  std::vector<std::string> reproduction;

  /// Null blocks are dropped, and so is a section that has no other.
  void add(std::string heading, Value::List blocks);
};

// Blocks. Each is null when it has nothing to show.

Value paragraph(std::string_view text);
/// Says how to read the block before it.
Value caption(std::string_view text);
Value commands(const std::vector<std::string>& lines);
/// Each row is a list of cells. Empty columns are not shown.
Value table(const std::vector<std::string>& headings, Value::List rows);

/// A Link leads from a page to a file or folder of the run.
struct Link {
  std::string text;
  /// Relative to the page.
  std::string path;
};

/// A Proof shows the evidence for a failure or a finding.
struct Proof {
  std::string heading;
  std::string text;
  Tone tone = Tone::kBad;
  std::vector<Link> links;
  /// A few lines of a log, from `lines_around` or `last_lines`, or null.
  Value excerpt;
  std::vector<ShownStack> stacks;
};
Value proof(const Proof& shown);
Value stack_block(const ShownStack& stack);

/// Four digits, since a change of one percent matters.
std::string figure_text(double number);
/// Six digits, which is all that a picture or an order needs.
double rounded(double number);

// Cells. A string is one too.

/// Sorts by the number, whatever its text. Empty without one.
Value number_cell(std::optional<double> number, std::string (*format)(double) = figure_text);
Value count_cell(std::int64_t count);
Value badge_cell(std::string_view text, Tone tone);
/// With a bar of that length.
Value share_cell(std::optional<double> share);
/// `tag` marks the row out, as in "best" or "culprit".
Value tagged_cell(const Value& cell, std::string_view tag, Tone tone);

Value to_value(Page page);

/// The whole HTML file, from the document that `to_value(Page)` gives.
std::string to_html(const Value& content);

/// The answer, the evidence, the stacks and the notes of a page, for where scripts cannot run.
std::string to_markdown(const Page& page);

void write_page(Page page, const fs::path& file);

/// The document inside an HTML file. Nothing when the file is no page of Paceline's.
std::optional<Value> read_page(const fs::path& file);

/// The page's document with each string changed, and without the excerpts of logs: a secret that an excerpt
/// cuts in two could not be recognised.
Value for_sharing(Value content, const std::function<std::string(std::string)>& change);

}  // namespace paceline::report::html
