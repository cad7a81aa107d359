#pragma once

#include <string>
#include <string_view>

namespace paceline {

/// Text that HTML or XML shows as it is, between tags or in a quoted attribute. Bytes that are not UTF-8,
/// and the characters that XML forbids, become U+FFFD. Not for the inside of <script> or <style>.
std::string html_text(std::string_view text);

/// JSON that means the same inside a <script> element, and that nothing in it can close.
std::string json_for_script(std::string_view json);

}  // namespace paceline
