#include "report/html/page.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/table.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "report/bundle/redactor.h"

namespace paceline::report::html {
namespace {

constexpr int kFormat = 1;
constexpr std::ptrdiff_t kMostCaveats = 4;
constexpr std::size_t kLongestProof = 1500;

const char* name_of(Tone tone) {
  constexpr std::array kNames = {"plain", "good", "doubt", "bad"};
  return kNames[static_cast<std::size_t>(tone)];
}

Value text_block(const char* type, std::string_view text) {
  return text.empty() ? Value() : Value::map({{"type", type}, {"text", text}});
}

Value without_nulls(Value::List blocks) {
  std::erase_if(blocks, [](const Value& block) { return block.is_null(); });
  return blocks;
}

constexpr std::string_view kStyle =
#include "data/page.css.inc"
    ;
constexpr std::string_view kScript =
#include "data/charts.js.inc"
#include "data/heat_map.js.inc"
#include "data/page.js.inc"
#include "data/tables.js.inc"
    ;
constexpr std::string_view kChartLibrary =
#include "data/chart.min.js.inc"
    ;

/// The policy makes the browser refuse any request, so the page cannot tell anyone that it was opened.
constexpr std::string_view kStart = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="Paceline">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
)";
constexpr std::string_view kSignature = kStart.substr(0, kStart.find("<meta http-equiv"));
constexpr std::string_view kContentStart = R"(<script id="content" type="application/json">)";

bool has_chart(const Value& content) {
  return std::ranges::any_of(content["sections"].items(), [](const Value& section) {
    return std::ranges::any_of(section["blocks"].items(),
                               [](const Value& block) { return block["type"] == Value("chart"); });
  });
}

}  // namespace

void Page::add(std::string heading, Value::List blocks) {
  Value kept = without_nulls(std::move(blocks));
  if (kept.items().empty()) return;
  sections.push_back(Value::map({{"heading", std::move(heading)}}));
  sections.back().set("blocks", std::move(kept));
}

Value paragraph(std::string_view text) { return text_block("paragraph", text); }
Value caption(std::string_view text) { return text_block("caption", text); }
Value commands(const std::vector<std::string>& lines) { return text_block("commands", join(lines, "\n")); }

Value table(const std::vector<std::string>& headings, Value::List rows) {
  if (rows.empty()) return {};
  Value block = Value::map({{"type", "table"}, {"headings", headings}});
  block.set("rows", std::move(rows));
  return block;
}

Value proof(const Proof& shown) {
  const auto link_value = [](const Link& link) {
    return Value::map({{"text", link.text}, {"path", link.path}});
  };
  return Value::map({{"type", "proof"},
                     {"heading", shown.heading},
                     {"text", shortened(valid_utf8(redacted(shown.text)), kLongestProof)},
                     {"tone", name_of(shown.tone)},
                     {"links", mapped(shown.links, link_value)},
                     {"excerpt", shown.excerpt},
                     {"stacks", mapped(shown.stacks, stack_block)}});
}

Value stack_block(const ShownStack& stack) {
  return Value::map({{"type", "stack"}, {"title", stack.title}, {"lines", stack.lines}});
}

std::string to_markdown(const Page& page) {
  const auto stack_text = [](const Value& block) {
    return to_markdown(ShownStack{block["title"].text(), texts_of(block["lines"])});
  };
  std::string text = "# " + markdown_text(page.title) + "\n\n**" + markdown_text(page.answer) + "**\n";
  for (const Value& section : page.sections) {
    std::string body;
    for (const Value& block : section["blocks"].items()) {
      if (block["type"] == "stack") body += stack_text(block);
      if (block["type"] != "proof") continue;
      body += "\n### " + markdown_text(block["heading"].text()) + "\n\n" +
              markdown_code_block(printable(block["text"].text()));
      body += join(mapped(block["stacks"].items(), stack_text), "");
    }
    if (!body.empty()) text += "\n## " + markdown_text(section["heading"].text()) + "\n" + body;
  }
  std::vector<std::string> notes = page.caveats;
  extend(notes, page.notes);
  if (!notes.empty()) text += "\n## Notes\n\n- " + join(mapped(notes, markdown_text), "\n- ") + "\n";
  return text;
}

Value number_cell(std::optional<double> number, std::string (*format)(double)) {
  if (!number) return "";
  return Value::List{format(*number), rounded(*number)};
}

Value count_cell(std::int64_t count) { return Value::List{std::to_string(count), count}; }

Value badge_cell(std::string_view text, Tone tone) {
  if (text.empty()) return "";
  return Value::map({{"text", text}, {"badge", name_of(tone)}});
}

Value share_cell(std::optional<double> share) {
  if (!share) return "";
  return Value::map({{"text", format_percent(*share)}, {"sort", rounded(*share)}, {"fill", true}});
}

Value tagged_cell(const Value& cell, std::string_view tag, Tone tone) {
  Value tagged =
      Value::map({{"text", cell.is_list() ? cell[0] : cell}, {"tag", tag}, {"tone", name_of(tone)}});
  if (cell.is_list()) tagged.set("sort", cell[1]);
  return tagged;
}

std::string figure_text(double number) {
  return std::abs(number) >= 999.5 ? format_number(number) : fmt::format("{:.4g}", number);
}

double rounded(double number) { return parse_number(fmt::format("{:.6g}", number)).value_or(number); }

Value to_value(Page page) {
  const auto later = page.caveats.begin() + std::min(kMostCaveats, std::ssize(page.caveats));
  page.notes.insert(page.notes.begin(), later, page.caveats.end());
  page.caveats.erase(later, page.caveats.end());
  if (!page.caveats.empty()) page.opening.push_back(Value::map({{"type", "list"}, {"items", page.caveats}}));
  if (!page.notes.empty()) page.add("Notes", {Value::map({{"type", "list"}, {"items", page.notes}})});
  page.add("Reproduce", {commands(page.reproduction)});
  Value content = Value::map({{"format", kFormat},
                              {"title", page.title},
                              {"facts", page.facts},
                              {"answer", page.answer},
                              {"tone", name_of(page.tone)},
                              {"opening", without_nulls(std::move(page.opening))}});
  content.set("sections", std::move(page.sections));
  return content;
}

std::string to_html(const Value& content) {
  return fmt::format(
      "{}<title>{} - Paceline</title>\n<style>\n{}</style>\n<body>\n"
      "<noscript><h1>{}</h1><p>The rest of this report needs JavaScript.</p></noscript>\n"
      "{}{}</script>\n<script>\n{}</script>\n<script>\n{}\nshowPage();\n</script>\n</body>\n</html>\n",
      kStart, html_text(content["title"].text()), kStyle, html_text(content["answer"].text()), kContentStart,
      json_for_script(to_json(content)), has_chart(content) ? kChartLibrary : "", kScript);
}

void write_page(Page page, const fs::path& file) {
  write_file_atomically(file, to_html(to_value(std::move(page))));
}

std::optional<Value> read_page(const fs::path& file) {
  try {
    if (read_file_start(file, kSignature.size()) != kSignature) return std::nullopt;
    const std::string text = read_file(file);
    const std::size_t start = text.find(kContentStart);
    if (start == std::string::npos) return std::nullopt;
    const std::string_view rest = std::string_view(text).substr(start + kContentStart.size());
    return parse_json(rest.substr(0, rest.find("</script>")), file);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

Value for_sharing(Value content, const std::function<std::string(std::string)>& change) {
  return content.walk([&](const std::string& key, Value& value) {
    if (key == "excerpt") return Walk::kDrop;
    if (value.is_string()) value = change(value.text());
    return Walk::kInto;
  });
}

}  // namespace paceline::report::html
