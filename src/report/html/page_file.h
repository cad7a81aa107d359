#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/files.h"
#include "report/html/page.h"

namespace paceline::report::html {

/// The whole file, from the document that `to_value(Page)` gives.
std::string to_html(const Value& content);

void write_page(Page page, const fs::path& file);

/// That document again. Nothing when the file is no page of Paceline's.
std::optional<Value> read_page(const fs::path& file);

/// With each string changed, and without the excerpts of logs: a secret that an excerpt cuts in two could
/// not be recognised.
Value for_sharing(const Value& content, const std::function<std::string(std::string)>& change);

}  // namespace paceline::report::html
