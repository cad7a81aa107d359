#include "job/tool.h"

#include "base/text.h"
#include "job/fields.h"
#include "job/job.h"

namespace paceline {
namespace {

/// A string is read by bash, as everywhere, and then gets the rank's command as further words.
std::vector<Text> read_prefix(const Field& field) {
  if (field.value().is_list())
    return field.value().items().empty() ? std::vector<Text>{} : read_command(field);
  return {"bash", "-c", std::string(trim(read_command(field).back().text)) + " \"$@\"", "bash"};
}

}  // namespace

void read_tool_keys(const Field& map, Tool& tool) {
  if (const auto command = map.find("cmd")) {
    tool.command = read_prefix(*command);
    tool.fallback.clear();
  }
  if (const auto fallback = map.find("fallback")) tool.fallback = read_prefix(*fallback);
  if (const auto env = map.find("env")) read_variables(*env, tool.env);
  if (const auto service = map.find("service")) tool.service = read_command(*service);
  if (const auto steps = map.find("before")) tool.before = read_steps(*steps, "before");
  if (const auto steps = map.find("after")) tool.after = read_steps(*steps, "after");
  if (const auto files = map.find("files")) {
    for (const auto& [name, content] : read_files(*files)) tool.files[name] = content;
  }
  if (const auto capabilities = map.find("capabilities")) tool.capabilities = capabilities->texts();
}

Value to_value(const Tool& tool) {
  Value value = Value::map({{"name", tool.name}, {"cmd", list_value(tool.command)}});
  if (!tool.fallback.empty()) value.set("fallback", list_value(tool.fallback));
  if (!tool.env.empty()) value.set("env", to_value(tool.env));
  if (!tool.service.empty()) value.set("service", command_value(tool.service));
  if (!tool.before.empty()) value.set("before", list_value(tool.before));
  if (!tool.after.empty()) value.set("after", list_value(tool.after));
  if (!tool.files.empty()) value.set("files", map_value(tool.files));
  if (!tool.capabilities.empty()) value.set("capabilities", tool.capabilities);
  return value;
}

}  // namespace paceline
