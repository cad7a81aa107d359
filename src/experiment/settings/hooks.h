#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/field.h"
#include "base/value.h"
#include "job/text.h"

// This header describes the user's commands that a run calls when something happens, and their stored form.
namespace paceline {

/// A HookEvent is something that happens in a run, and of which a user's command can be told.
enum class HookEvent { kHang, kFailure, kEnd };
inline const EnumNames<HookEvent> kHookEvents = {"hang", "failure", "end"};

/// Hooks are the `hooks:` key of an experiment.
struct Hooks {
  std::map<HookEvent, std::vector<Text>> commands;
  /// A call is killed after so many seconds.
  double timeout = 60;
};

Hooks read_hooks(const Field& map);
/// Null when there is no command.
Value to_value(const Hooks& hooks);

/// Sets the commands of "EVENT,...=COMMAND", as --hook takes it. Throws InputError.
void set_hook(const std::string& text, Hooks& hooks);

}  // namespace paceline
