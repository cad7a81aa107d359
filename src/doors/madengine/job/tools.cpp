#include <algorithm>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/madengine/job/model_job.h"
#include "doors/madengine/repository/cards.h"
#include "experiment/settings/profilers.h"

namespace paceline::madengine {
namespace {

constexpr const char* kUsualConfig = "scripts/common/tools.json";

/// A repository's own tools.json may be a copy of madengine's, so unless it was asked for it only adds tools.
Value definition_of(const std::string& name, const RunFlags& flags) {
  const Value& usual = built_in("tools.yaml")["tools"];
  const bool is_known = usual.find(name) != nullptr || profiler_presets().contains(name);
  const fs::path path = flags.tools_config.value_or(kUsualConfig);
  const bool is_usual = path.lexically_normal() == kUsualConfig;
  if (!is_usual || (!is_known && fs::exists(path))) {
    const Value document = read_json_file(path);
    if (const auto own = Field(document, path).at("tools").find(name)) return own->value();
  }
  if (is_known) return usual[name];
  std::vector<std::string> known = names_in(profiler_presets());
  for (const Value::Entry& entry : usual.entries()) known.push_back(entry.key);
  throw InputError("tools: the tool \"" + printable(name) + "\" is not supported" +
                   did_you_mean(name, known));
}

/// madengine would have copied these files into the repository. Here they come with the job.
std::string with_built_in_files(std::string command, ModelJob& model) {
  std::map<std::string, std::string> files = read_files(Field(built_in("tools.yaml"), "tools").at("files"));
  for (const auto& preset : profiler_presets())
    files.insert(preset.second.files.begin(), preset.second.files.end());
  for (const auto& [name, content] : files) {
    const std::string path =
        std::string("scripts/common/tools/") + (name.ends_with(".sh") ? "" : "counters/") + name;
    if (command.find(path) == std::string::npos || fs::exists(path)) continue;
    model.job().files[name] = content;
    const std::string own = "\"$PACELINE_TRIAL_DIR\"/" + name;
    command = replaced(command, join({"bash ../", path}, ""), join({"sh", own}, " "));
    for (const char* start : {"../", "/myworkspace/", ""})
      command = replaced(command, join({start, path}, ""), own);
  }
  return command;
}

Value setting(const Request& request, const Value& variables, const std::string& name) {
  return first_of({request.context["docker_env_vars"][name], variables[name]});
}

void add_sampler(const Request& request, const Value& variables, Tool& tool, ModelJob& model) {
  const bool is_power = tool.name == "gpu_info_power_profiler";
  const std::string prefix = is_power ? "POWER_" : "VRAM_";
  const auto own = [&](const char* key) {
    return first_of({setting(request, variables, prefix + key), setting(request, variables, key)});
  };
  if (is_on(own("DUAL_GCD"), false)) throw InputError("tools: " + prefix + "DUAL_GCD is not supported");
  const Value rate = first_of({own("SAMPLING_RATE"), "0.1"});
  if (parse_number(rate.text()).value_or(0) <= 0)
    throw InputError("tools: " + prefix + "SAMPLING_RATE: expected seconds above 0");
  // Both files come from one sampler.
  if (model.record.samplers.items().empty()) {
    tool.service.insert(tool.service.end(), {"--interval", rate.text()});
  } else {
    tool.service.clear();
  }
  model.record.samplers.push(
      Value::map({{"is_power", is_power},
                  {"devices", listed(own("DEVICE") == "all" ? Value() : own("DEVICE"))},
                  {"file", first_of({own("OUTPUT_FILE"), tool.name + "_output.csv"}).text()}}));
}

void add_scripts(const Value& definition, Scripts& scripts) {
  Value::List before = definition["pre_scripts"].items();
  if (!definition["before"].is_null()) before.push_back(Value::map({{"args", definition["before"]}}));
  scripts.before.insert(scripts.before.begin(), before.begin(), before.end());
  extend(scripts.after, definition["post_scripts"].items());
  if (!definition["after"].is_null()) scripts.after.push_back(Value::map({{"args", definition["after"]}}));
}

}  // namespace

Scripts add_tools(const Request& request, ModelJob& model) {
  Scripts scripts{request.context["pre_scripts"].items(), request.context["post_scripts"].items()};
  std::vector<Tool>& tools = model.job().tools;
  for (const Value& entry : request.context["tools"].items()) {
    const std::string name = entry["name"].text();
    const Value definition = definition_of(name, request.flags);
    const bool is_preset = definition.is_null();
    const bool is_repeated = std::ranges::count(model.record.tools, name) > 0;
    Tool tool = is_preset ? profiler_presets().at(name) : Tool{};
    tool.name = is_preset ? name : replaced(as_image_name(name), ".", "_");
    if (is_tracer(tool)) {
      model.job().trace = TraceSettings{};
      continue;
    }
    const Value variables = merged(definition["env_vars"], entry["env_vars"]);
    // As in madengine, the scripts round the model see a tool's variables too.
    for (const auto& [variable, value] : tool.env) {
      if (value.kind == Text::Kind::kLiteral) model.set_variable(variable, value.text);
    }
    std::erase_if(tool.env, [](const Variable& each) { return each.value.kind == Text::Kind::kLiteral; });
    add_variables(request, variables, Dollar::kText, model);

    if (const std::string command = first_of({entry["cmd"], definition["cmd"]}).text(); !command.empty()) {
      tool.command = {"bash", "-c", with_built_in_files(std::string(trim(command)), model) + " \"$@\"", name};
      tool.fallback.clear();
    }
    if (is_repeated && (tool.command.empty() || std::ranges::count(tools, tool.command, &Tool::command) > 0))
      continue;
    if (is_repeated) tool.name += "_" + std::to_string(model.record.tools.size());
    if (is_preset && name.starts_with("gpu_info_") && !is_repeated)
      add_sampler(request, variables, tool, model);
    if (name.ends_with("_trace")) {
      // The door counts a library's calls itself, into madengine's table.
      std::erase_if(tool.after, [](const Step& step) { return step.name == "count"; });
      model.record.library_trace_file =
          first_of({setting(request, variables, "OUTPUT_FILE"), model.record.library_trace_file}).text();
    }
    if (!tool.command.empty() && std::ranges::count(tools, tool.command, &Tool::command) > 0) {
      request.warn("tools: " + name + " has the same command as an earlier tool, so it is applied once");
      tool.command.clear();
    }
    add_scripts(definition, scripts);
    model.record.tools.push_back(name);
    // The last tool is the outermost.
    if (!tool.command.empty() || !tool.service.empty() || !tool.env.empty() || !tool.before.empty() ||
        !tool.after.empty())
      tools.insert(tools.begin(), std::move(tool));
  }
  return scripts;
}

}  // namespace paceline::madengine
