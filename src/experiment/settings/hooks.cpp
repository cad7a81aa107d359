#include "experiment/settings/hooks.h"

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline {

Hooks read_hooks(const Field& map) {
  std::vector<std::string> keys = kHookEvents.all();
  keys.emplace_back("timeout");
  map.allow_only(keys);
  Hooks hooks;
  for (const std::string& name : kHookEvents.all()) {
    if (const auto command = map.find(name)) hooks.commands[*kHookEvents.find(name)] = read_command(*command);
  }
  if (const auto timeout = map.find("timeout")) hooks.timeout = timeout->duration();
  return hooks;
}

Value to_value(const Hooks& hooks) {
  Value map;
  for (const auto& [event, command] : hooks.commands) map.set(kHookEvents[event], command_value(command));
  if (!map.is_null() && hooks.timeout != Hooks{}.timeout) map.set("timeout", hooks.timeout);
  return map;
}

void set_hook(const std::string& text, Hooks& hooks) {
  const std::string known = join(kHookEvents.all(), ", ");
  const std::size_t equals = text.find('=');
  const std::vector<std::string> names = comma_items({text.substr(0, equals)});
  if (equals == std::string::npos || names.empty())
    throw InputError("--hook takes EVENT=COMMAND, such as hang=./page.sh; the events are " + known);
  if (valid_utf8(text) != text) throw InputError("--hook cannot be stored, because it is not UTF-8");
  const Value script = text.substr(equals + 1);
  for (const std::string& name : names) {
    const auto event = kHookEvents.find(name);
    if (!event) {
      throw InputError("--hook: unknown event \"" + printable(name) + "\"" +
                       did_you_mean(name, kHookEvents.all()) + "; the events are " + known);
    }
    hooks.commands[*event] = read_command(Field(script, "--hook"));
  }
}

}  // namespace paceline
