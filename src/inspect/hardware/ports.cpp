#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "inspect/hardware/devices.h"

namespace paceline::inspect {
namespace {

/// A PortCounter is a file that counts errors. InfiniBand's own counters stop at their `highest` value.
struct PortCounter {
  const char* folder;
  const char* name;
  std::int64_t highest = -1;
};

/// Each read is a command to the card's firmware, so the counters of traffic are left alone.
constexpr std::array<PortCounter, 12> kPortCounters = {{{"counters", "link_downed", 255},
                                                        {"counters", "link_error_recovery", 255},
                                                        {"counters", "symbol_error", 65535},
                                                        {"counters", "port_rcv_errors", 65535},
                                                        {"counters", "port_xmit_discards", 65535},
                                                        {"counters", "local_link_integrity_errors"},
                                                        {"hw_counters", "local_ack_timeout_err"},
                                                        {"hw_counters", "packet_seq_err"},
                                                        {"hw_counters", "out_of_sequence"},
                                                        {"hw_counters", "roce_adp_retrans"},
                                                        {"hw_counters", "out_of_buffer"},
                                                        {"hw_counters", "rnr_nak_retry_err"}}};

/// Reads "ACTIVE" from "4: ACTIVE".
void read_port_state(const fs::path& file, const std::string& key, Device& port) {
  read_fact(file, key, port);
  if (const std::size_t colon = port.fact(key).find(": "); colon != std::string::npos)
    port.facts[key].erase(0, colon + 2);
}

void read_port(const fs::path& card, const fs::path& folder, Health& health) {
  Device port{.name = card.filename().string() + " port " + folder.filename().string()};
  read_port_state(folder / "state", "state", port);
  read_port_state(folder / "phys_state", "physical_state", port);
  read_fact(folder / "link_layer", "link_layer", port);
  read_fact(card / "fw_ver", "firmware", port);
  read_pcie_width(card / "device", port);
  const std::string rate = read_system_file(folder / "rate");
  const auto gigabits = parse_number(split(rate, ' ').front());
  // A port without a link shows a rate that means nothing.
  if (gigabits && port.fact("state") == "ACTIVE") port.facts["rate"] = number_text(*gigabits);
  for (const auto& [subfolder, name, highest] : kPortCounters) {
    const auto total = parse_integer(trim(read_system_file(folder / subfolder / name)));
    if (!total || *total < 0) continue;
    port.counters[name] = *total;
    if (*total == highest) health.miss(std::string(name) + " of " + port.name + " (the counter is full)");
  }
  if (port.fact("state").empty()) health.miss("the state of " + port.name);
  if (port.fact("state") == "ACTIVE" && port.counters.empty()) health.miss("the ports' error counters");
  health.devices.push_back(std::move(port));
}

bool is_virtual_function(const fs::path& card) { return access((card / "device/physfn").c_str(), F_OK) == 0; }

}  // namespace

Health read_ports(const fs::path& root) {
  Health health;
  std::vector<fs::path> cards = folder_entries(root / "sys/class/infiniband");
  // A card's virtual functions share its cable, and come and go with other people's containers.
  if (!std::ranges::all_of(cards, is_virtual_function)) std::erase_if(cards, is_virtual_function);
  for (const fs::path& card : cards) {
    for (const fs::path& folder : folder_entries(card / "ports")) read_port(card, folder, health);
  }
  return health;
}

}  // namespace paceline::inspect
