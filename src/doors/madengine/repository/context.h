#pragma once

#include <optional>
#include <string>

#include "doors/madengine/values.h"

// These functions read the "additional context", which is one map of settings for building and running.
namespace paceline::madengine {

/// The file's keys, replaced by those of `text`. Throws InputError for a known key of the wrong type.
Value read_context(const std::optional<std::string>& file, const std::optional<std::string>& text,
                   const Warn& warn);

/// Checks the keys of a context, or of a part of a manifest, and names those that nothing reads. Returns it
/// without comments and nulls, and with `kubernetes` spelt `k8s`.
Value checked_context(const Field& context, const Warn& warn);

bool is_context_key(const std::string& key);

/// "slurm", "k8s" or "local"; empty when a checked context leaves it open.
std::string target_of(const Value& context);
/// Throws InputError, starting with `place`, when the context asks for two.
void check_one_target(const Value& context, const std::string& place);

/// Checks a card's `url`, and its own `slurm`, `distributed` and variables.
void check_card_settings(const Value& card, const Warn& warn);

}  // namespace paceline::madengine
