#include "experiment/settings/profilers.h"

#include <algorithm>
#include <cctype>

#include "base/documents/yaml.h"
#include "base/lists.h"
#include "base/process.h"
#include "base/text.h"
#include "job/fields.h"

namespace paceline {
namespace {

using Presets = std::map<std::string, Tool>;

constexpr const char* kBuiltIn =
#include "data/profilers.yaml.inc"
    ;
constexpr int kFormat = 1;
constexpr const char* kTracer = "trace";

std::string checked_name(const Field& field, std::string name) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
  if (name.empty() || name.size() > 48 || !std::ranges::all_of(name, allowed))
    field.fail("a tool's name has 1 to 48 letters, digits, dashes and underscores");
  return name;
}

const Tool& find_preset(const Field& name, const Presets& presets) {
  const auto found = presets.find(name.text());
  if (found != presets.end()) return found->second;
  name.fail("no such tool" + did_you_mean(name.text(), names_in(presets)) +
            "; `paceline doctor --tools` lists them, and one of your own needs a cmd");
}

/// Before the "--" that ends the tool's own options, where it has one.
void add_arguments(const Field& list, std::vector<Text>& command) {
  if (list.items().empty()) return;
  if (command.empty() || command.front() == "bash") list.fail("args is for a tool whose cmd is a list");
  const std::vector<Text> words = read_command(list);
  command.insert(command.end() - (command.back() == "--" ? 1 : 0), words.begin(), words.end());
}

void change_tool(const Field& map, Tool& tool) {
  map.allow_only({"name", "like", "cmd", "args", "fallback", "env", "service", "before", "after", "files",
                  "capabilities"});
  read_tool_keys(map, tool);
  if (const auto args = map.find("args")) add_arguments(*args, tool.command);
  if (tool.command.empty() && tool.env.empty() && tool.service.empty() && tool.before.empty() &&
      tool.after.empty())
    map.fail("a tool needs a cmd, an env or a service, or steps");
}

void add_presets(const Field& root, Presets& presets) {
  root.allow_only({"format", "tools"});
  if (root.find("format")) root.check_format(kFormat);
  for (const Field& entry : root.at("tools").entries()) {
    const auto like = entry.find("like");
    Tool tool = like ? find_preset(*like, presets) : Tool{};
    tool.name = checked_name(entry, entry.key());
    change_tool(entry, tool);
    presets[entry.key()] = std::move(tool);
  }
}

Tool read_tool(const Field& item) {
  if (!item.value().is_map()) return find_preset(item, profiler_presets());
  const auto name = item.find("name");
  const auto like = item.find("like");
  const bool is_preset = name && profiler_presets().contains(name->text());
  const bool has_part = item.find("env") || item.find("service") || item.find("before") || item.find("after");
  const bool is_whole = item.find("cmd") || (!is_preset && has_part);
  Tool tool;
  if (like || !is_whole) tool = find_preset(like ? *like : item.at("name"), profiler_presets());
  tool.name = name ? checked_name(*name, name->text()) : like ? tool.name : "custom";
  if (is_tracer(tool)) item.fail("the tracer's settings go under the key trace");
  change_tool(item, tool);
  return tool;
}

}  // namespace

const Presets& profiler_presets() {
  static const Presets all = [] {
    Presets presets = {{kTracer, {kTracer}}};
    const Value built_in = parse_yaml(kBuiltIn, "profilers.yaml");
    add_presets(Field(built_in, "profilers.yaml"), presets);
    const std::string files = environment_variable("PACELINE_PROFILERS").value_or("");
    for (const std::string_view file : split(files, ':')) {
      if (file.empty()) continue;
      const Value document = read_document(file);
      add_presets(Field(document, std::string(file)), presets);
    }
    return presets;
  }();
  return all;
}

std::vector<Tool> read_tools(const Field& list) {
  constexpr std::size_t kMostTools = 32;
  const std::vector<Field> items = one_or_more(list);
  if (items.size() > kMostTools) list.fail("more tools than the limit of " + std::to_string(kMostTools));
  std::vector<Tool> tools;
  for (const Field& item : items) {
    Tool tool = read_tool(item);
    if (std::ranges::count(tools, tool.name, &Tool::name) > 0)
      item.fail("an earlier tool is also called " + tool.name + "; give each a name of its own");
    tools.push_back(std::move(tool));
  }
  return tools;
}

bool is_tracer(const Tool& tool) { return tool.name == kTracer; }

}  // namespace paceline
