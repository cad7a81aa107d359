#include "race/settings/config_spelling.h"

namespace paceline::race {
namespace {

Value respelt(const Value& value, bool is_variables) {
  if (!value.is_map() && !value.is_list()) return is_variables ? Value(value.text()) : value;
  Value copy = value.is_map() ? Value::map() : Value::list();
  for (const auto& [key, entry] : value.entries())
    copy.set(key, respelt(entry, is_variables || key == "unless_env"));
  for (const Value& item : value.items()) copy.push(respelt(item, false));
  return copy;
}

}  // namespace

Value with_variables_as_text(const Value& settings) { return respelt(settings, false); }

}  // namespace paceline::race
