#include "experiment/settings/metric.h"

#include <algorithm>

#include "base/documents/yaml.h"
#include "base/field.h"
#include "base/lists.h"
#include "base/text.h"

namespace paceline {
namespace {

constexpr const char* kEndingData =
#include "data/metric_endings.yaml.inc"
    ;

/// An Ending gives the unit and direction of the metrics whose names end in `words`.
struct Ending {
  std::string words;
  std::string unit;
  Direction direction;
};

Ending read_ending(const Field& entry) {
  const std::vector<Field> row = entry.items();
  return {entry.key(), row.at(0).text(), kDirectionNames.read(row.at(1))};
}

bool is_statistic(std::string_view word) {
  return is_among(word, "mean median avg min max") || (word.starts_with('p') && parse_number(word.substr(1)));
}

/// "Tokens/sec_p99" becomes "_tokens_per_s".
std::string canonical(std::string_view metric) {
  std::string spelt = replaced(lowercase(without_steady(metric)), "/", "_per_");
  std::ranges::replace_if(spelt, [](char c) { return c == '-' || c == ' '; }, '_');
  std::vector<std::string_view> words = split(spelt, '_');
  // "per_min" is a rate, not a minimum.
  if (words.size() > 1 && is_statistic(words.back()) && words[words.size() - 2] != "per") words.pop_back();
  std::string name;
  for (const std::string_view word : words) {
    const bool second = name.ends_with("_per") && (word == "sec" || word == "second");
    name += '_';
    name += second ? "s" : word;
  }
  return name;
}

const Ending* find_ending(std::string_view name) {
  static const Value data = parse_yaml(kEndingData, "data/metric_endings.yaml");
  static const auto endings = mapped(Field(data, "data/metric_endings.yaml").entries(), read_ending);
  for (const Ending& ending : endings) {
    if (!name.ends_with("_" + ending.words)) continue;
    // "tokens_per_ms" is not a time.
    const bool divisor = name.substr(0, name.size() - ending.words.size()).ends_with("_per_");
    return divisor ? nullptr : &ending;
  }
  return nullptr;
}

}  // namespace

Direction direction_of(std::string_view metric) {
  const Ending* ending = find_ending(canonical(metric));
  return ending != nullptr ? ending->direction : Direction::kUnknown;
}

std::string unit_of(std::string_view metric) {
  const std::string name = canonical(metric);
  const Ending* ending = find_ending(name);
  if (ending == nullptr) return {};
  if (!ending->unit.starts_with('*')) return ending->unit;
  const std::string before = name.substr(0, name.size() - ending->words.size() - 1);
  return before.substr(before.rfind('_') + 1) + ending->unit.substr(1);
}

}  // namespace paceline
