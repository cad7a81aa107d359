#include "experiment/settings/launcher_settings.h"

#include <algorithm>

#include "base/text.h"

namespace paceline {
namespace {

using Kind = LauncherSettings::Kind;

const std::vector<std::string>& kind_names() {
  static const std::vector<std::string> names = {"direct",    "torchrun",    "mpirun",       "srun",
                                                 "deepspeed", "megatron-lm", "torchtitan",   "primus",
                                                 "vllm",      "sglang",      "sglang-disagg"};
  return names;
}

Kind read_kind(const Field& field) {
  std::string name = lowercase(field.text());
  std::ranges::replace(name, '_', '-');
  if (name == "megatron") return Kind::kMegatron;
  if (name == "mpiexec") return Kind::kMpirun;
  const auto found = std::ranges::find(kind_names(), name);
  return static_cast<Kind>(found != kind_names().end()
                               ? static_cast<std::size_t>(found - kind_names().begin())
                               : field.choice(kind_names()));
}

std::vector<Text> read_words(const Field& field) {
  return field.items().empty() ? std::vector<Text>{} : read_command(field);
}

}  // namespace

const std::string& name_of(Kind kind) { return kind_names()[static_cast<std::size_t>(kind)]; }

LauncherSettings read_launcher_settings(const Field& field) {
  if (!field.value().is_map()) return {read_kind(field)};
  LauncherSettings settings{read_kind(field.at("name"))};
  if (settings.kind == Kind::kSglangDisaggregated) {
    field.allow_only({"name", "prefill_nodes", "decode_nodes"});
  } else if (settings.kind == Kind::kDirect || settings.kind >= Kind::kPrimus) {
    field.allow_only({"name"});
  } else {
    field.allow_only({"name", "program", "args", "script"});
  }
  if (const auto program = field.find("program"))
    settings.program = program->value().is_list() ? read_words(*program) : std::vector{read_text(*program)};
  if (const auto args = field.find("args")) settings.args = read_words(*args);
  if (const auto script = field.find("script")) settings.script = script->boolean();
  if (const auto nodes = field.find("prefill_nodes")) settings.prefill_nodes = nodes->small_integer(1);
  if (const auto nodes = field.find("decode_nodes")) settings.decode_nodes = nodes->small_integer(1);
  return settings;
}

Value to_value(const LauncherSettings& settings) {
  Value value = Value::map({{"name", name_of(settings.kind)}});
  if (!settings.program.empty()) value.set("program", words_value(settings.program));
  if (!settings.args.empty()) value.set("args", words_value(settings.args));
  if (settings.script) value.set("script", true);
  if (settings.prefill_nodes) value.set("prefill_nodes", settings.prefill_nodes);
  if (settings.decode_nodes) value.set("decode_nodes", settings.decode_nodes);
  return value.entries().size() == 1 ? value["name"] : value;
}

}  // namespace paceline
