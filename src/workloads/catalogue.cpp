#include "workloads/catalogue.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/documents/yaml.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/process.h"
#include "base/text.h"
#include "experiment/experiment_file.h"
#include "job/fields.h"
#include "workloads/fleet_checks.h"

namespace paceline::workloads {
namespace {

using Type = Parameter::Type;
using Catalogue = std::map<std::string, Entry>;

constexpr int kFormat = 1;
constexpr const char* kBuiltIn = "paceline";

const EnumNames<Type> kTypeNames = {"text", "integer", "number", "boolean", "scalar",
                                    "list", "table",   "tables", "any"};

Type type_of(const Value& value) {
  if (value.is_number()) return value.kind() == Value::Kind::kInteger ? Type::kInteger : Type::kNumber;
  if (value.kind() == Value::Kind::kBoolean) return Type::kBoolean;
  return value.is_list() ? Type::kStrings : value.is_map() ? Type::kTable : Type::kString;
}

void check_value(const Field& field, const Parameter& parameter) {
  if (parameter.type == Type::kStrings) {
    if (!field.items().empty()) read_command(field);
    return;
  }
  field.text();
  if (!parameter.choices.empty()) field.choice(parameter.choices);
  if (parameter.type == Type::kInteger) field.integer();
  if (parameter.range) field.integer(parameter.range->first, parameter.range->second);
  if (parameter.type == Type::kNumber) field.number();
  if (parameter.type == Type::kBoolean) field.boolean();
}

bool mentions(const std::string& text, const std::string& name) {
  return text.find("{" + name + "}") != std::string::npos ||
         text.find("{" + name + ":q}") != std::string::npos;
}

/// Puts the items of a list parameter in place of each word "{name}".
Value spliced(const Value& value, const std::string& name, const Value& words) {
  Value result = value.is_list() ? Value::list() : value;
  for (const auto& [key, item] : value.entries()) result.set(key, spliced(item, name, words));
  for (const Value& item : value.items()) {
    const bool is_place = item == Value("{" + name + "}");
    for (const Value& word : is_place ? words.items() : Value::List{spliced(item, name, words)})
      result.push(word);
  }
  return result;
}

Value joined(Value first, const Value& second) {
  if (!first.is_list() || !second.is_list()) return second;
  for (const Value& item : second.items()) first.push(item);
  return first;
}

/// Lays job keys over an entry's. Steps and checks add up, maps of names merge, and the rest is replaced.
Value combined(Value keys, const Value& over) {
  for (const auto& [key, value] : over.entries()) {
    Value result = value;
    if (key == "before" && !keys[key].is_null()) result = value.is_list() ? joined(value, keys[key]) : value;
    if (key == "after") result = joined(keys[key], value);
    if (is_among(key, "pass metrics env files container") && value.is_map() && keys[key].is_map()) {
      result = keys[key];
      for (const auto& [name, item] : value.entries())
        result.set(name, key == "pass" ? joined(result[name], item) : item);
    }
    if (is_among(key, "ranks ranks_per_node")) keys.erase(key == "ranks" ? "ranks_per_node" : "ranks");
    if (is_among(key, "image dockerfile")) keys.erase(key == "image" ? "dockerfile" : "image");
    keys.set(key, std::move(result));
  }
  return keys;
}

/// A parameter that `like` has declared keeps its type and description when it is only given a default.
void add_parameters(const Field& map, Entry& entry) {
  for (Parameter& declared : read_parameters(map)) {
    const Field field = map.at(declared.name);
    auto known = std::ranges::find(entry.parameters, declared.name, &Parameter::name);
    if (known == entry.parameters.end()) known = entry.parameters.insert(known, declared);
    if (field.value().is_map()) *known = declared;
    known->fallback = declared.fallback;
    known->required = declared.fallback.is_null();
    if (known->type > Type::kStrings)
      field.fail("a parameter is text, an integer, a number, a boolean or a list");
    if (!known->required) check_value(field.value().is_map() ? field.at("default") : field, *known);
  }
}

/// An entry with no command names a program of Paceline's own, which an experiment gets as it is.
bool is_own_program(const std::string& name, const Catalogue& entries) {
  return entries.contains(name) && entries.at(name).keys["command"].is_null();
}

void add_entry(const fs::path& file, const Value& document, const std::string& source, Catalogue& entries) {
  const Field root(document, file);
  std::vector<std::string> allowed = job_keys();
  std::erase_if(allowed, [](const std::string& key) { return is_among(key, "workload config mitigations"); });
  allowed.insert(allowed.end(), {"format", "description", "like"});
  root.allow_only(allowed);
  if (root.find("format")) root.check_format(kFormat);
  const std::string name = file.stem();
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.';
  };
  if (!std::ranges::all_of(name, is_plain) || (name == kRaceWorkload && source != kBuiltIn))
    root.fail(
        "the file's name is the workload's: letters, digits, dashes, dots and underscores, and not race");

  Entry entry;
  if (const auto like = root.find("like")) {
    const std::vector<std::string> names = names_in(entries);
    entry = entries.at(names[like->choice(names)]);
  }
  entry.source = source;
  if (entry.description.empty() || root.find("description"))
    entry.description = root.at("description").text();
  if (const auto params = root.find("params")) add_parameters(*params, entry);
  Value keys = document;
  for (const char* key : {"format", "description", "like", "params"}) keys.erase(key);
  JobSpec checked;
  read_job_keys(Field(keys, file), {}, checked);
  entry.keys = combined(entry.keys, keys);
  if (entry.keys["command"].is_null() && source != kBuiltIn) root.fail("a workload needs a command");
  for (const Parameter& parameter : entry.parameters) {
    if (parameter.type == Type::kStrings &&
        mentions(to_json(spliced(entry.keys, parameter.name, {})), parameter.name))
      root.fail("{" + parameter.name + "} is a list, so it must be a whole word of a command that is a list");
  }
  for (const Field& declared : entries_at(root, "params")) {
    if (!mentions(to_json(entry.keys) + to_json(document["params"]), declared.key()))
      declared.fail("nothing uses {" + declared.key() + "}, so setting it would change nothing");
  }
  entries[name] = std::move(entry);
}

std::vector<fs::path> users_files() {
  std::vector<fs::path> files;
  const std::string listed = environment_variable("PACELINE_WORKLOADS").value_or("");
  for (const fs::path path : split(listed, ':')) {
    if (!fs::is_directory(path)) {
      if (!path.empty()) files.push_back(path);
      continue;
    }
    const auto first = std::ssize(files);
    for (const fs::directory_entry& item : fs::directory_iterator(path)) {
      const fs::path& file = item.path();
      if (is_among(file.extension().string(), ".yaml .yml") && !file.filename().string().starts_with('.'))
        files.push_back(file);
    }
    std::sort(files.begin() + first, files.end());
  }
  return files;
}

/// An Expansion rewrites an experiment's document so that each case spells out its workload's keys.
class Expansion {
 public:
  Expansion(const Field& root, const Registry& registry, bool has_command)
      : root_(root), registry_(registry), has_command_(has_command) {}

  /// Gives null when no case names an entry.
  Value document() {
    const auto cases = root_.find("cases");
    Value items = Value::list();
    for (const Field& item : cases ? cases->items() : std::vector{root_}) items.push(expanded(item));
    if (!is_expanded_) return {};
    check_names(root_, declared_);
    if (!cases) return items.items().front();
    Value whole = root_.value();
    if (root_.find("params")) whole.set("params", without_lists(whole["params"]));
    return whole.set("cases", std::move(items));
  }

 private:
  /// Drops the lists that `spliced` has used, since a job's own parameters are scalars.
  Value without_lists(Value params) const {
    for (const Parameter& parameter : declared_) {
      if (parameter.type == Type::kStrings) params.erase(parameter.name);
    }
    return params;
  }

  /// Refuses a parameter that reaches nothing, which is most likely misspelt.
  void check_names(const Field& job, const std::vector<Parameter>& parameters) {
    const auto params = job.find("params");
    if (!params) return;
    if (text_.empty()) text_ = to_json(root_.value());
    const std::string conditions = to_json(root_.value()["where"]);
    const std::vector<std::string> names = mapped(parameters, &Parameter::name);
    for (const Field& given : params->entries()) {
      if (std::ranges::count(names, given.key()) == 0 && !mentions(text_, given.key()) &&
          conditions.find(given.key()) == std::string::npos)
        given.fail("the workload has no such parameter" + did_you_mean(given.key(), names) + "; it has " +
                   join(names, ", "));
    }
  }

  std::optional<Field> setting(const Field& item, const char* key, const std::string& name) const {
    for (const Field* job : {&item, &root_}) {
      const auto map = job->find(key);
      if (auto found = map ? map->find(name) : std::nullopt) return found;
    }
    return std::nullopt;
  }

  void set_parameters(const Field& item, const std::string& workload, const Entry& entry, Value& keys) {
    Value params = item.find("params") ? item.value()["params"] : Value::map();
    for (const Parameter& parameter : entry.parameters) {
      const auto given = setting(item, "params", parameter.name);
      const auto swept = setting(root_, "sweep", parameter.name);
      if (given) check_value(*given, parameter);
      if (swept && parameter.type == Type::kStrings)
        swept->fail("a list cannot be swept; put a parameter of your own in it, and sweep that");
      for (const Field& value : swept && swept->value().is_list() ? swept->items() : std::vector<Field>{})
        check_value(value, parameter);
      if (!given && !swept && parameter.required)
        item.fail(fmt::format("{0} needs params: {{{1}: ...}}; see `paceline workloads {0}`", workload,
                              parameter.name));
      if (parameter.type == Type::kStrings) {
        keys = spliced(keys, parameter.name, given ? given->value() : parameter.fallback);
      } else if (!given && !swept) {
        params.set(parameter.name, parameter.fallback);
      }
      if (std::ranges::count(declared_, parameter.name, &Parameter::name) == 0)
        declared_.push_back(parameter);
    }
    keys.set("params", without_lists(std::move(params)));
  }

  /// Gives the entry's variables that the user does not set, whether by name or through a mitigation.
  Value variables(const Field& item, Value defaults) const {
    JobSpec users;
    for (const Field* job : {&root_, &item}) {
      const Value keys =
          Value::map({{"env", job->value()["env"]}, {"mitigations", job->value()["mitigations"]}});
      read_job_keys(Field(keys, root_.file()), registry_, users);
    }
    for (const Variable& variable : users.env) defaults.erase(variable.name);
    return merged(std::move(defaults), item.value()["env"]);
  }

  Value expanded(const Field& item) {
    const bool is_root = &item.value() == &root_.value();
    const Field& program = item.find("workload") || item.find("command") ? item : root_;
    const std::string name = program.value()["workload"].text();
    const bool is_replaced = has_command_ && (is_root || &program == &root_);
    if (name.empty() || is_replaced || program.find("command") || registry_.workloads.contains(name) ||
        !catalogue().contains(name) || is_own_program(name, catalogue()))
      return item.value();
    const Entry& entry = catalogue().at(name);
    for (const Field* job : {&root_, &item}) {
      if (const auto config = job->find("config"); config && (job == &item || &program == &root_))
        config->fail(name + " takes params, and no config");
    }
    if (!is_root) check_names(item, entry.parameters);
    Value keys = entry.keys;
    set_parameters(item, name, entry, keys);

    // A case that names a workload starts afresh with min_ranks, so the shared one is repeated too.
    Value users = Value::map();
    for (const std::string& key : job_keys()) {
      const Value* own = item.value().find(key);
      if (own == nullptr) own = root_.value().find(key);
      if (own != nullptr && !is_among(key, "command params env")) users.set(key, *own);
    }
    const Value all = combined(keys, users);
    Value job = item.value();
    for (const auto& [key, value] : all.entries()) {
      if (keys.find(key) != nullptr || key == "min_ranks")
        job.set(key, key == "env" ? variables(item, value) : value);
    }
    is_expanded_ = true;
    return job.set("workload", name);
  }

  const Field& root_;
  const Registry& registry_;
  bool has_command_;
  bool is_expanded_ = false;
  /// The parameters of all the entries that have been named.
  std::vector<Parameter> declared_;
  /// The whole document as JSON, in which to look for "{name}".
  std::string text_;
};

}  // namespace

const std::string& name_of(Type type) { return kTypeNames[type]; }

std::vector<Parameter> read_parameters(const Field& map) {
  std::vector<Parameter> parameters;
  for (const Field& field : map.entries()) {
    const Value& value = field.value();
    if (value.is_null()) field.fail("give a default, or a map such as {type: integer}");
    Parameter& added = parameters.emplace_back(
        Parameter{.name = field.key(), .fallback = value.is_map() ? value["default"] : value});
    added.type = type_of(added.fallback);
    if (!value.is_map()) continue;
    field.allow_only({"type", "default", "choices", "required", "about", "range", "one_line", "keys"});
    if (const auto type = field.find("type")) added.type = kTypeNames.read(*type);
    if (const auto choices = field.find("choices")) added.choices = choices->texts();
    if (const auto required = field.find("required")) added.required = required->boolean();
    if (const auto range = field.find("range")) {
      const std::vector<Field> ends = range->items();
      if (ends.size() != 2 || added.type != Type::kInteger)
        range->fail("a range is [least, greatest], for an integer");
      added.range = {ends[0].small_integer(), ends[1].small_integer()};
    }
    if (const auto keys = field.find("keys")) added.keys = read_parameters(*keys);
    added.is_one_line = value["one_line"].boolean();
    added.about = value["about"].text();
  }
  return parameters;
}

const Catalogue& catalogue() {
  static const Catalogue all = [] {
    const std::map<std::string, std::string> built_in = {
#include "data/workloads.inc"
    };
    Catalogue entries;
    for (const auto& [file, text] : built_in) add_entry(file, parse_yaml(text, file), kBuiltIn, entries);
    for (const fs::path& file : users_files()) add_entry(file, read_document(file), file, entries);
    return entries;
  }();
  return all;
}

std::vector<std::string> catalogue_names() { return names_in(catalogue()); }

Experiment read_experiment(const Field& given, const Registry& registry, const std::vector<Text>& command) {
  const bool is_fleet = !given.value()["fleet"].is_null();
  const Value completed = is_fleet ? with_fleet_checks(given.value(), !command.empty()) : Value();
  const Field root = is_fleet ? Field(completed, given.file()) : given;
  const Value document =
      root.value().is_map() ? Expansion(root, registry, !command.empty()).document() : Value();
  return paceline::read_experiment(document.is_null() ? root : Field(document, root.file()), registry,
                                   command);
}

}  // namespace paceline::workloads
