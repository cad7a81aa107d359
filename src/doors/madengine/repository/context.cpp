#include "doors/madengine/repository/context.h"

#include <algorithm>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/madengine/repository/secrets.h"
#include "job/text.h"

namespace paceline::madengine {
namespace {

/// Gives the context's maps by their paths. Each lists its keys by their types.
const Value& blocks() { return built_in("keys.yaml")["context"]; }

std::vector<std::string> keys_of(const Value& block) {
  std::vector<std::string> keys;
  for (const Value::Entry& type : block.entries())
    std::ranges::copy(listed(type.value), std::back_inserter(keys));
  return keys;
}

std::string advice_for(const Field& entry, const Value& block) {
  const auto homes_of = [](const std::string& key) {
    std::vector<std::string> homes;
    for (const auto& [path, other] : blocks().entries()) {
      if (std::ranges::count(keys_of(other), key) > 0)
        homes.push_back(path.empty() ? "at the top" : "under " + path);
    }
    return join(homes, " or ");
  };
  if (const std::string homes = homes_of(entry.key()); !homes.empty()) return "; it belongs " + homes;
  if (std::string guess = did_you_mean(entry.key(), keys_of(block)); !guess.empty()) return guess;
  std::string advice;
  for (const Value::Entry& inner : entry.value().entries()) {
    if (const std::string homes = homes_of(inner.key); !homes.empty())
      advice.append("; its ").append(inner.key).append(" belongs ").append(homes);
  }
  const bool is_variable = is_variable_name(entry.key()) && entry.key() == uppercase(entry.key());
  return is_variable ? "; a variable belongs under docker_env_vars" : advice;
}

void check_variables(const Field& map) {
  for (const Field& variable : map.entries()) {
    if (!is_variable_name(variable.key()))
      variable.fail("a variable's name has only letters, digits and underscores");
    if (!variable.value().is_null() && variable.text().find('\0') != std::string::npos)
      variable.fail("a process cannot be given a zero byte");
  }
}

Value checked_block(const Field& map, const std::string& path, const Warn& warn);

Value checked_entry(const Field& entry, const std::string& path, const Value& block, const Warn& warn) {
  const std::string& key = entry.key();
  const Value& value = entry.value();
  const std::string inner = path.empty() ? key : path + "." + key;
  const auto is_one_of = [&](const char* type) {
    return std::ranges::count(block[type].items(), Value(key)) > 0;
  };
  if (is_one_of("texts")) {
    entry.text();
  } else if (is_one_of("counts")) {
    if (whole_number(value).value_or(-2) < -1) entry.fail("expected a whole number");
  } else if (is_one_of("switches")) {
    if (is_on(entry.text(), false) && !is_among(lowercase(entry.text()), "true 1 yes on"))
      entry.fail("expected true or false");
  } else if (is_one_of("variables")) {
    check_variables(entry);
  } else if (is_one_of("maps")) {
    if (blocks()[inner].is_map()) return checked_block(entry, inner, warn);
    Value::Map kept;
    for (const Field& each : entry.entries()) {
      if (!each.key().starts_with('_')) kept.push_back({each.key(), each.value()});
    }
    return Value::map(std::move(kept));
  } else if (is_one_of("lists")) {
    Value list = Value::list();
    for (const Field& item : entry.items()) {
      if (blocks()[inner].is_null()) {
        list.push(item.value());
        continue;
      }
      // A bare text is the tool's name or the script's path.
      const char* main_key = inner == "tools" ? "name" : "path";
      list.push(item.value().is_string() ? Value::map({{main_key, item.value()}})
                                         : checked_block(item, inner, warn));
      if (item.value().is_map()) item.at(main_key);
    }
    return list;
  } else if (!is_one_of("any")) {
    const char* effect = path.empty() ? "only a Dockerfile's CONTEXT line can use it" : "it has no effect";
    warn(entry.place() + ": this key is unknown here, so " + effect + advice_for(entry, block));
  }
  return value;
}

Value checked_block(const Field& map, const std::string& path, const Warn& warn) {
  constexpr std::size_t kMostKeys = 4096;
  Value::Map kept;
  const std::vector<Field> entries = map.entries();
  if (entries.size() > kMostKeys) map.fail("more keys than the limit of " + std::to_string(kMostKeys));
  for (const Field& entry : entries) {
    if (entry.key().empty() || entry.key().starts_with('_') || entry.value().is_null()) continue;
    if (path.empty() && entry.key() == "kubernetes") {
      if (map.value()["k8s"].is_null()) {
        kept.push_back({"k8s", checked_block(entry, "k8s", warn)});
      } else if (map.value()["k8s"] != entry.value()) {
        warn(entry.place() + ": this has no effect, since k8s is given too; keep one");
      }
    } else {
      kept.push_back({entry.key(), checked_entry(entry, path, blocks()[path], warn)});
    }
  }
  return Value::map(std::move(kept));
}

}  // namespace

Value checked_context(const Field& context, const Warn& warn) {
  Value checked = checked_block(context, "", warn);
  const auto choose = [&](const char* key, std::string_view choices, auto spell) {
    if (checked.find(key) == nullptr) return;
    checked.set(key, spell(checked[key].text()));
    if (!is_among(checked[key].text(), choices))
      context.at(key).fail("expected one of " + replaced(choices, " ", ", "));
  };
  choose("gpu_vendor", "AMD NVIDIA", uppercase);
  choose("guest_os", "UBUNTU CENTOS", uppercase);
  choose("rocenv_mode", "lite full", lowercase);
  choose("multi_node_results", "per_node global", lowercase);
  for (const char* key : {"deploy", "target"}) {
    choose(key, "local docker slurm k8s kubernetes", lowercase);
    if (checked.find(key) != nullptr)
      checked.set(key, replaced(replaced(checked[key].text(), "kubernetes", "k8s"), "docker", "local"));
  }
  // As in madengine, a manifest's `target` counts only where nothing else chooses.
  if (const std::string stated = checked["target"].text(); !stated.empty()) {
    const std::string chosen = target_of(checked);
    if (chosen.empty() && stated != "local") checked.set(stated, Value::map());
    if (!chosen.empty() && chosen != stated)
      warn(context.at("target").place() + ": this has no effect, since the settings are for " + chosen);
    checked.erase("target");
  }
  check_one_target(checked, context.place());
  for (const char* key : {"log_error_patterns", "log_error_benign_patterns"}) {
    if (const auto list = context.find(key)) list->texts();
  }
  if (const auto mounts = context.find("docker_mounts")) {
    for (const Field& mount : mounts->entries()) {
      if (mount.key().starts_with('_')) continue;
      if (mount.string().empty() || !mount.key().starts_with('/'))
        mount.fail("expected \"/path/in/the/container\": \"/path/on/the/host\"");
    }
  }
  return with_secrets_named(std::move(checked));
}

bool is_context_key(const std::string& key) { return std::ranges::count(keys_of(blocks()[""]), key) > 0; }

std::string target_of(const Value& context) {
  for (const char* key : {"k8s", "slurm"}) {
    if (context.find(key) != nullptr) return key;
  }
  return context["deploy"].text();
}

void check_one_target(const Value& context, const std::string& place) {
  if (context.find("slurm") != nullptr && context.find("k8s") != nullptr)
    throw InputError(place + ": both slurm and k8s are given; keep one");
  if (const std::string stated = context["deploy"].text(); !stated.empty() && stated != target_of(context))
    throw InputError(place + ": deploy says " + stated + ", but there is a " + target_of(context) +
                     " block; keep one");
}

Value read_context(const std::optional<std::string>& file, const std::optional<std::string>& text,
                   const Warn& warn) {
  Value context = Value::map();
  if (file) {
    const Value document = read_json_file(*file);
    context = checked_context(Field(document, *file), warn);
  }
  if (!text || trim(*text).empty()) return context;
  const std::string place = "--additional-context";
  Value document;
  try {
    document = parse_json(*text, place, RepeatedKeys::kKeepLast);
  } catch (const InputError&) {
    document = parse_python_literal(*text, place);
  }
  const Value given = checked_context(Field(document, place), warn);
  for (const auto& [key, value] : given.entries()) context.set(key, value);
  check_one_target(context, "the context");
  return context;
}

void check_card_settings(const Value& card, const Warn& warn) {
  const Field root(card, "the card " + printable(card["name"].text()));
  check_url(root);
  const std::vector<std::string> keys = listed(built_in("keys.yaml")["card"]);
  for (const Field& entry : root.entries()) {
    // A card may have keys of its own, so only near misses are named.
    const std::string guess = did_you_mean(entry.key(), keys);
    if (!guess.empty() && std::ranges::count(keys, entry.key()) == 0 && !entry.key().starts_with('_'))
      warn(entry.place() + ": this key has no effect" + guess);
    if (!entry.value().is_null() && is_among(entry.key(), "slurm distributed env_vars docker_build_arg"))
      checked_entry(entry, "", blocks()[""], warn);
  }
}

}  // namespace paceline::madengine
