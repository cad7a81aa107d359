#include "engine/hardware/peers.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "engine/hardware/rules.h"

namespace paceline::engine {
namespace {

using Devices = std::vector<inspect::Device>;

constexpr const char* kAlignAction = "align-configuration";
constexpr std::size_t kLongestPeerFact = 100;
constexpr std::size_t kMostDevicesInFact = 8;

void set_peer_fact(const char* name, const std::string& value, PeerFacts& facts,
                   std::vector<std::string> devices = {}) {
  if (value.empty()) return;
  if (devices.size() > kMostDevicesInFact) devices.resize(kMostDevicesInFact);
  devices.insert(devices.begin(), value);
  for (std::string& part : devices) part = shortened(printable(replaced(part, ";", ",")), kLongestPeerFact);
  facts[name] = join(devices, ";");
}

std::string distinct_texts(const std::vector<std::string>& texts) {
  std::set<std::string> distinct(texts.begin(), texts.end());
  distinct.erase("");
  return join({distinct.begin(), distinct.end()}, " and ");
}

std::vector<std::string> each_fact(const Devices& devices, const char* key) {
  return mapped(devices, [&](const inspect::Device& device) { return device.fact(key); });
}

void set_lowest(const char* name, const Devices& devices, const char* key, PeerFacts& facts) {
  std::map<double, std::vector<std::string>> by_value;
  for (const inspect::Device& device : devices) {
    if (const auto value = parse_number(device.fact(key))) by_value[*value].push_back(device.name);
  }
  if (by_value.empty()) return;
  const auto& [lowest, names] = *by_value.begin();
  set_peer_fact(name, number_text(lowest), facts, by_value.size() > 1 ? names : std::vector<std::string>{});
}

/// Cards' names differ between nodes and not every port has a cable, so nodes are compared by their totals.
void set_port_rate(const Devices& ports, PeerFacts& facts) {
  const auto rate_of = [](const inspect::Device& port) {
    return parse_number(port.fact("rate")).value_or(0);
  };
  const double fastest = std::ranges::max(mapped(ports, rate_of));
  double total = 0;
  std::vector<std::string> lesser;
  for (const inspect::Device& port : ports) {
    const std::string state = port.fact("state");
    if (state.empty() || (state == "ACTIVE" && rate_of(port) == 0)) return;
    if (state != "ACTIVE") {
      lesser.push_back(port.name + " is " + state);
      continue;
    }
    total += rate_of(port);
    if (rate_of(port) < fastest) lesser.push_back(port.name + " has " + port.fact("rate") + " Gb/s");
  }
  set_peer_fact("port_rate", number_text(total), facts, std::move(lesser));
}

/// A Holder is a host with one value of a fact.
struct Holder {
  std::string host;
  std::vector<std::string> devices;
  std::string gpu_model;
};
using HoldersByValue = std::map<std::string, std::vector<Holder>>;

HardwareNote difference_note(const Value& rule, const Holder& holder, const std::string& value,
                             const HoldersByValue::value_type& usual) {
  const std::string unit = rule["unit"].is_null() ? "" : " " + rule["unit"].text();
  const std::vector<Holder>& peers = usual.second;
  std::string text =
      fmt::format("{} is {}{}, but {}{} on {}", rule["label"].text(), value, unit, usual.first, unit,
                  peers.size() == 1 ? peers.front().host : count_of(std::ssize(peers), "peer"));
  // A port that has no cable on the peers either is no news.
  const auto own = those(holder.devices, [&](const std::string& device) {
    return std::ranges::count(peers.front().devices, device) == 0;
  });
  if (!own.empty()) text += " (" + some_names(own) + ")";
  return {holder.host, rule["kind"].text(), std::move(text), rule["action"].text()};
}

void compare_holders(const Value& rule, const HoldersByValue& holders, std::vector<HardwareNote>& notes) {
  if (holders.size() < 2) return;
  const bool is_amount = rule["amount"].boolean();
  const auto amount_of = [&](const std::string& value) {
    return is_amount ? parse_number(value) : std::nullopt;
  };
  auto ranked = mapped(holders, [](const auto& each) { return &each; });
  std::ranges::stable_sort(ranked, std::greater{}, [&](const auto* each) {
    return std::pair(each->second.size(), amount_of(each->first));
  });
  for (const auto& [value, hosts] : holders) {
    const auto& usual = *ranked[ranked[0]->first == value ? 1 : 0];
    if (usual.second.size() < hosts.size() || amount_of(value) > amount_of(usual.first)) continue;
    // So many nodes alike are a second type of node, and no fault.
    const bool is_a_type = hosts.size() >= 3 && 3 * hosts.size() >= usual.second.size();
    for (const Holder& holder : hosts) {
      notes.push_back(difference_note(rule, holder, value, usual));
      if (!is_serious(notes.back())) continue;
      // Without a majority of its own model, nothing says that the node ever had more.
      const auto is_alike = [&](const Holder& peer) {
        return holder.gpu_model.empty() || peer.gpu_model == holder.gpu_model;
      };
      if (is_a_type) {
        notes.back().action = kIgnoreAction;
      } else if (std::ranges::count_if(usual.second, is_alike) <= std::ssize(hosts)) {
        notes.back().action = kAlignAction;
      }
    }
  }
}

}  // namespace

PeerFacts peer_facts_of(const Value& environment, const inspect::Health& health) {
  PeerFacts facts;
  if (!environment.is_map()) return facts;
  for (const char* name : {"kernel_release", "gpu_driver", "rocm_version"})
    set_peer_fact(name, environment[name].text(), facts);
  const std::vector<std::string> models = texts_of(environment["gpu_models"]);
  set_peer_fact("gpu_model", distinct_texts(models), facts);

  Devices gpus = those(health.devices, &inspect::Device::is_gpu);
  if (!gpus.empty() || environment["gpu_vendor"].is_null())
    set_peer_fact("gpus", std::to_string(gpus.size()), facts);
  gpus = those(gpus, &inspect::Device::is_in_use);
  set_peer_fact("gpu_firmware", distinct_texts(each_fact(gpus, "firmware")), facts);
  set_lowest("gpu_pcie_width", gpus, "pcie_width", facts);
  set_lowest("power_limit", gpus, "power_limit", facts);

  const Devices ports = those(health.devices, [](const inspect::Device& each) { return !each.is_gpu; });
  if (!ports.empty()) {
    set_port_rate(ports, facts);
  } else if (environment["network_cards"].items().empty()) {
    set_peer_fact("port_rate", "0", facts);
  }
  set_peer_fact("port_firmware", distinct_texts(each_fact(ports, "firmware")), facts);
  set_lowest("port_pcie_width",
             those(ports, [](const inspect::Device& port) { return port.fact("state") == "ACTIVE"; }),
             "pcie_width", facts);
  return facts;
}

std::vector<HardwareNote> differences_from_peers(const std::map<std::string, PeerFacts>& hosts) {
  std::vector<HardwareNote> notes;
  if (hosts.size() < 2) return notes;
  for (const auto& [name, rule] : hardware_rules()["peer_facts"].entries()) {
    std::map<std::string, HoldersByValue> by_model;
    for (const auto& [host, facts] : hosts) {
      const auto fact = facts.find(name);
      if (fact == facts.end()) continue;
      const std::vector<std::string_view> parts = split(fact->second, ';');
      const std::string model = facts.contains("gpu_model") ? facts.at("gpu_model") : "";
      by_model[rule["all_peers"].boolean() ? "" : model][std::string(parts.front())].push_back(
          {host, {parts.begin() + 1, parts.end()}, model});
    }
    for (const auto& group : by_model) compare_holders(rule, group.second, notes);
  }
  return notes;
}

void add_difference(const HardwareNote& difference, std::vector<HardwareNote>& notes) {
  const auto says_as_much = [&](const HardwareNote& note) {
    if (difference.kind == "ports") return note.kind == "port-down" || note.kind == "port-rate";
    return difference.kind == "pcie-width" && note.kind == difference.kind;
  };
  if (std::ranges::none_of(notes, says_as_much)) notes.push_back(difference);
}

}  // namespace paceline::engine
