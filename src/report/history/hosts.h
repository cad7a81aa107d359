#pragma once

#include <string>
#include <vector>

#include "report/history/record.h"

// This header finds the hosts that the history's runs keep naming.
namespace paceline::report {

/// A HostHistory lists the runs that named one host, the oldest first.
struct HostHistory {
  struct Mention {
    const RunRecord* run = nullptr;
    std::string verdict;
  };

  std::string host;
  std::vector<Mention> mentions;
};

/// Returns the hosts that `runs` name, and points into `runs`. The most often named comes first.
std::vector<HostHistory> host_histories(const std::vector<RunRecord>& runs);

/// What `history --hosts` prints, without and with --json.
std::string terminal_view(const std::vector<HostHistory>& hosts);
Value to_value(const std::vector<HostHistory>& hosts);

/// Returns a sentence on the hosts that several runs name, or nothing when there are none. With `run_id`, it
/// is on those that this run names.
std::string recurring_hosts_text(const std::vector<RunRecord>& runs, const std::string& run_id = "");

}  // namespace paceline::report
