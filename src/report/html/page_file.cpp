#include "report/html/page_file.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/errors.h"
#include "base/html.h"
#include "base/json.h"

namespace paceline::report::html {
namespace {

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
    std::string text(kSignature.size(), '\0');
    read_some(open_to_read(file).get(), text.data(), text.size(), file);
    if (text != kSignature) return std::nullopt;
    text = read_file(file);
    const std::size_t start = text.find(kContentStart);
    if (start == std::string::npos) return std::nullopt;
    const std::string_view rest = std::string_view(text).substr(start + kContentStart.size());
    return parse_json(rest.substr(0, rest.find("</script>")), file);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

Value for_sharing(const Value& content, const std::function<std::string(std::string)>& change) {
  if (content.is_string()) return change(content.text());
  if (!content.is_list() && !content.is_map()) return content;
  Value shared = content.is_list() ? Value::list() : Value::map();
  for (const Value& item : content.items()) shared.push(for_sharing(item, change));
  for (const auto& [key, value] : content.entries()) {
    if (key != "excerpt") shared.set(key, for_sharing(value, change));
  }
  return shared;
}

}  // namespace paceline::report::html
