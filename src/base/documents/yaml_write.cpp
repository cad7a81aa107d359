#include <yaml-cpp/emitter.h>
#include <yaml-cpp/emittermanip.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/documents/yaml.h"
#include "base/text.h"

namespace paceline {
namespace {

void emit_string(YAML::Emitter& out, const std::string& text) {
  const auto simple = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.' || c == '/';
  };
  const bool plain = std::ranges::all_of(text, simple) && resolve_plain_scalar(text).is_string() &&
                     (std::isalpha(static_cast<unsigned char>(text[0])) != 0 || text[0] == '/');
  if (!plain) out << YAML::DoubleQuoted;
  out << text;
}

std::string real_text(double real) {
  if (std::isnan(real)) return ".nan";
  if (std::isinf(real)) return real > 0 ? ".inf" : "-.inf";
  std::string text = number_text(real);
  if (text.find('.') == std::string::npos) text.insert(std::min(text.find('e'), text.size()), ".0");
  return text;
}

void emit(YAML::Emitter& out, const Value& value) {
  if (value.is_map()) {
    if (value.entries().empty()) out << YAML::Flow;
    out << YAML::BeginMap;
    for (const auto& [key, item] : value.entries()) {
      emit_string(out << YAML::Key, key);
      emit(out << YAML::Value, item);
    }
    out << YAML::EndMap;
  } else if (value.is_list()) {
    const auto nested = [](const Value& item) { return item.is_map() || item.is_list(); };
    if (std::ranges::none_of(value.items(), nested)) out << YAML::Flow;
    out << YAML::BeginSeq;
    for (const Value& item : value.items()) emit(out, item);
    out << YAML::EndSeq;
  } else if (value.is_string()) {
    emit_string(out, value.text());
  } else if (value.is_null()) {
    out << YAML::Null;
  } else {
    out << (value.kind() == Value::Kind::kReal ? real_text(value.number()) : value.text());
  }
}

}  // namespace

std::string to_yaml(const Value& value) {
  YAML::Emitter out;
  emit(out, value);
  return std::string(out.c_str()) + "\n";
}

}  // namespace paceline
