#include "engine/hardware/trial_hardware.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "agent/node/watches.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "engine/hardware/node_notes.h"
#include "engine/hardware/peers.h"
#include "engine/hardware/rules.h"

namespace paceline::engine {
namespace {

using HardwareNotes = std::vector<HardwareNote>;

// These limits keep a trial's line in the journal short, however many of its nodes are sick.
constexpr std::size_t kMostNotesOfHost = 6;
constexpr std::size_t kMostNotesOfTrial = 64;
constexpr std::size_t kMostNotesOfFinding = 8;
constexpr std::size_t kMostNotesInEvidence = 3;
constexpr std::size_t kLongestHardwareNote = 300;

void keep_most_serious(HardwareNotes& notes, std::size_t most, const std::string& host) {
  sort_by_severity(notes);
  if (notes.size() <= most) return;
  const std::size_t rest = notes.size() - most + 1;
  notes.resize(most - 1);
  notes.push_back(
      {host, "more", fmt::format("{} more notes are left out; see the nodes' records", rest), ""});
}

std::string with_hardware(const std::string& evidence, const HardwareNotes& notes) {
  if (notes.empty()) return evidence;
  std::vector<std::string> texts = mapped(notes, hardware_text);
  if (texts.size() > kMostNotesInEvidence + 1) {
    const std::size_t rest = texts.size() - kMostNotesInEvidence;
    texts.resize(kMostNotesInEvidence);
    texts.push_back(fmt::format("and {} more", rest));
  }
  const bool is_ended = evidence.empty() || evidence.ends_with('.');
  return fmt::format("{}{}{}{}.", evidence, is_ended ? "" : ".", kHardwareLead, join(texts, "; "));
}

Value detail_value(const HardwareNote& note) {
  return Value::map({{"host", null_if_empty(note.host)},
                     {"kind", note.kind},
                     {"text", note.text},
                     {"action", null_if_empty(note.action)},
                     {"advice", null_if_empty(advice_on(note))}});
}

NodeReadings readings_of(const fs::path& folder, const NodeRecord& record) {
  const fs::path log = folder / agent::kernel_log_name(record.node);
  NodeReadings node{.host = record.host,
                    .health = inspect::health_from(record.hardware),
                    .kernel_log = size_or_zero(log) == 0 ? "" : read_file_end(log, 2 * kMebibyte),
                    .has_gpus = record.environment["gpu_count"].integer() > 0};
  // The readings are taken outside a container, which may have been given none of the node's GPUs.
  for (inspect::Device& device : node.health.devices) device.is_in_use &= node.has_gpus || !device.is_gpu;
  return node;
}

/// Under srun each rank has an agent, which may be given its own GPU alone, and may outlast the others.
void add_other_agent(NodeReadings other, NodeReadings& node) {
  if (other.kernel_log.size() > node.kernel_log.size()) node.kernel_log = std::move(other.kernel_log);
  inspect::Health& health = node.health;
  for (inspect::Device& gpu : other.health.devices) {
    if (!gpu.is_gpu || !gpu.is_in_use) continue;
    const auto known = std::ranges::find(health.devices, gpu.address, &inspect::Device::address);
    if (known != health.devices.end() && !known->is_in_use) *known = std::move(gpu);
  }
}

/// A TrialHardware holds the notes on each host of one trial.
class TrialHardware {
 public:
  /// A trial on chosen hosts is one of a fleet, whose hosts are compared all together and later.
  TrialHardware(const fs::path& folder, const std::vector<NodeRecord>& records, bool compares_hosts)
      : records_(records) {
    std::vector<NodeReadings> nodes;
    for (const auto& [name, agents] : records_by_host()) {
      const NodeRecord* record = agents.front();
      NodeReadings& node = nodes.emplace_back(readings_of(folder, *record));
      for (const NodeRecord* other : agents) {
        if (other != record && node.has_gpus) add_other_agent(readings_of(folder, *other), node);
      }
      facts_[node.host] = peer_facts_of(record->environment, node.health);
      unread_[node.host] = node.health.unread;
    }
    const DeviceNorms norms(nodes);
    for (const NodeReadings& node : nodes) notes_[node.host] = notes_on_node(node, norms);
    if (compares_hosts) {
      for (const HardwareNote& note : differences_from_peers(facts_)) add_difference(note, notes_[note.host]);
    }
    for (auto& [host, notes] : notes_) {
      keep_most_serious(notes, kMostNotesOfHost, host);
      for (HardwareNote& note : notes) note.text = shortened(printable(note.text), kLongestHardwareNote);
    }
  }

  const std::map<std::string, PeerFacts>& facts() const { return facts_; }

  std::set<std::string> hosts_blamed_by(const Finding& finding) const {
    std::set<std::string> hosts;
    for (const std::string& host : finding.hosts) {
      if (notes_.contains(host)) hosts.insert(host);
    }
    if (!hosts.empty() || finding.ranks.empty()) return hosts;
    if (notes_.size() == 1) return {notes_.begin()->first};
    for (const NodeRecord& record : records_) {
      for (const ProcessRecord& process : record.processes) {
        if (process.rank && std::ranges::binary_search(finding.ranks, *process.rank))
          hosts.insert(record.host);
      }
    }
    return hosts;
  }

  /// Returns the notes on these hosts, with what could not be read there.
  HardwareNotes notes_on(const std::set<std::string>& hosts) const {
    HardwareNotes notes;
    for (const std::string& host : hosts) {
      extend(notes, notes_.at(host));
      if (!unread_.at(host).empty()) notes.push_back(unread_note(host, unread_.at(host)));
    }
    sort_by_severity(notes);
    return notes;
  }

  /// Returns the notes on all other hosts. What they could not read is summed up in one note.
  HardwareNotes notes_on_others(const std::set<std::string>& hosts) const {
    HardwareNotes notes;
    inspect::Health gaps;
    std::vector<std::string> with_gaps;
    for (const auto& [host, own] : notes_) {
      if (hosts.contains(host)) continue;
      extend(notes, own);
      if (!unread_.at(host).empty()) with_gaps.push_back(host);
      for (const std::string& what : unread_.at(host)) gaps.miss(what);
    }
    if (with_gaps.size() == 1) notes.push_back(unread_note(with_gaps.front(), gaps.unread));
    if (with_gaps.size() > 1)
      notes.push_back(unread_note("", gaps.unread, " on " + count_of(std::ssize(with_gaps), "node")));
    sort_by_severity(notes);
    return notes;
  }

  void explain(Finding& finding) const {
    HardwareNotes notes = notes_on(hosts_blamed_by(finding));
    if (notes.empty()) return;
    keep_most_serious(notes, kMostNotesOfFinding, "");
    if (finding.details.is_null()) finding.details = Value::map();
    if (finding.details.is_map()) finding.details.set("hardware", mapped(notes, detail_value));
    finding.evidence = with_hardware(finding.evidence, notes);
  }

 private:
  /// Several agents may share a host. Those that have read its devices come first.
  std::map<std::string, std::vector<const NodeRecord*>> records_by_host() const {
    std::map<std::string, std::vector<const NodeRecord*>> hosts;
    for (const bool has_read : {true, false}) {
      for (const NodeRecord& record : records_) {
        if (record.hardware.is_null() != has_read) hosts[record.host].push_back(&record);
      }
    }
    return hosts;
  }

  static HardwareNote unread_note(const std::string& host, const std::vector<std::string>& unread,
                                  const std::string& where = "") {
    return {host, "unread",
            shortened(printable("unread" + where + ": " + some_names(unread, ", ")), kLongestHardwareNote),
            ""};
  }

  const std::vector<NodeRecord>& records_;
  std::map<std::string, HardwareNotes> notes_;
  std::map<std::string, std::vector<std::string>> unread_;
  std::map<std::string, PeerFacts> facts_;
};

}  // namespace

void add_hardware(const Job& job, const fs::path& folder, const std::vector<NodeRecord>& records,
                  Outcome& outcome) {
  const bool is_on_chosen_hosts = !job.hosts.empty();
  const TrialHardware hardware(folder, records, !is_on_chosen_hosts);
  std::set<std::string> blamed;
  std::set<std::string> culprits_of_failure;
  for (Finding& finding : outcome.findings) {
    const std::set<std::string> hosts = hardware.hosts_blamed_by(finding);
    blamed.insert(hosts.begin(), hosts.end());
    if (finding.kind != FindingKind::kStraggler) culprits_of_failure.insert(hosts.begin(), hosts.end());
    // The views show only one of two equal texts.
    const bool is_repeated = outcome.evidence == finding.evidence;
    hardware.explain(finding);
    if (is_repeated) outcome.evidence = finding.evidence;
  }

  if (is_on_chosen_hosts) {
    for (const auto& host : hardware.facts()) blamed.insert(host.first);
  }
  outcome.hardware = hardware.notes_on(blamed);
  keep_most_serious(outcome.hardware, kMostNotesOfTrial, "");
  HardwareNotes others = hardware.notes_on_others(blamed);
  const bool lacks_culprit = outcome.status != TrialStatus::kPassed && culprits_of_failure.empty();
  // The nodes' records say what was unread where nobody asks for a reason.
  if (!lacks_culprit) std::erase_if(others, [](const HardwareNote& note) { return note.kind == "unread"; });
  keep_most_serious(others, std::max(kMostNotesOfTrial - outcome.hardware.size(), kMostNotesOfHost), "");
  extend(outcome.hardware, others);
  sort_by_severity(outcome.hardware);

  if (lacks_culprit && outcome.evidence.find(kHardwareLead) == std::string::npos) {
    // What was not read matters only where the hardware could be the cause.
    const bool may_be_hardware =
        outcome.status == TrialStatus::kFailed &&
        is_among(name_of(outcome.cause),
                 "unknown crash gpu-fault network collective-timeout wrong-results nan");
    outcome.evidence =
        with_hardware(outcome.evidence, those(outcome.hardware, [&](const HardwareNote& note) {
                        return note.kind == "unread" ? may_be_hardware : is_event(note) && needs_action(note);
                      }));
  }

  if (!is_on_chosen_hosts) return;
  outcome.host_facts = hardware.facts();
  std::erase_if(outcome.host_facts, [](const auto& host) { return host.second.empty(); });
}

void add_hardware(const fs::path& folder, std::vector<Finding>& findings) {
  if (findings.empty()) return;
  const std::vector<NodeRecord> records = readable_node_records(folder);
  const TrialHardware hardware(folder, records, true);
  for (Finding& finding : findings) hardware.explain(finding);
}

bool logs_only_bystanders(const fs::path& folder, const NodeRecord& record) {
  const HardwareNotes notes = notes_on_driver_errors(readings_of(folder, record));
  return !notes.empty() &&
         std::ranges::all_of(notes, [](const auto& note) { return note.kind == "bystander"; });
}

std::vector<HardwareNote> hardware_beside(const Finding& finding) {
  return mapped(finding.details["hardware"].items(), [](const Value& note) {
    return HardwareNote{note["host"].text(), note["kind"].text(), note["text"].text(), note["action"].text()};
  });
}

}  // namespace paceline::engine
