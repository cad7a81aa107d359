#include "inspect/ras.h"

#include <algorithm>

#include "base/lists.h"
#include "base/process_table.h"
#include "base/text.h"
#include "base/units.h"
#include "inspect/listeners.h"
#include "inspect/ranks.h"

namespace paceline::inspect {
namespace {

constexpr int kUsualRasPort = 28028;
/// A JSON report has about 600 bytes for each rank of each communicator.
constexpr std::size_t kLargestRasReport = 48 * kMebibyte;
/// RAS waits so long for a silent rank, and answers up to six seconds later.
constexpr std::string_view kRasTimeout = "TIMEOUT 2\n";
constexpr double kRasGreetingSeconds = 1;
/// Each try reaches any one of the processes that share the port.
constexpr int kMostRasTries = 12;
constexpr int kMostForeignReports = 4;

/// The listeners for RAS of the ranks that are not stopped, one for each port.
std::vector<Listener> ras_listeners(const std::vector<Subject>& subjects) {
  std::vector<Listener> found;
  for (const Subject& rank : without_helpers(subjects)) {
    if (labelled_value(read_system_file(process_path(rank.pid, "status")), "State:").starts_with('T'))
      continue;
    const std::string address = variables_of(rank.pid, "NCCL_RAS_ADDR")["NCCL_RAS_ADDR"];
    const auto port = parse_integer(address.substr(address.rfind(':') + 1)).value_or(kUsualRasPort);
    if (std::ranges::count(found, port, &Listener::port) > 0) continue;
    extend(found, those(listeners_of(rank.pid), [&](const Listener& each) { return each.port == port; }));
  }
  return found;
}

/// Whether the report names one of these ranks. Text names no process of a job in which all is well.
bool names_one_of(std::string report, const std::vector<Subject>& ranks) {
  std::erase(report, ' ');
  return std::ranges::any_of(ranks, [&](const Subject& rank) {
    // Containers that share their host's network can have the same pids.
    const std::string pid = std::to_string(rank.pid);
    const auto is_there = [&](const std::string& address) {
      return contains_any(
          report, {"\"" + address + "\",\n\"pid\":" + pid + ",", "rocess" + pid + "onnode" + address + "\n",
                   "rocess" + pid + "onnode" + address + "managing"});
    };
    return inner_pid_of(rank.pid) == rank.pid && std::ranges::any_of(addresses_seen_by(rank.pid), is_there);
  });
}

/// Whether every socket that listens on the port is held by one of these ranks.
bool is_theirs_alone(const Listener& listener, const std::vector<Subject>& ranks) {
  int held = 0;
  for (const Subject& rank : ranks)
    held += static_cast<int>(std::ranges::count(listeners_of(rank.pid), listener.port, &Listener::port));
  return held >= listener.sharers;
}

}  // namespace

bool offers_ras(const std::vector<Subject>& subjects) { return !ras_listeners(subjects).empty(); }

RasAnswer ask_ras(const std::vector<Subject>& subjects) {
  const std::vector<Listener> listeners = ras_listeners(subjects);
  if (listeners.empty()) return {};
  const std::vector<Subject> ranks = without_helpers(subjects);
  const double deadline = monotonic_seconds() + kLongestRasSeconds;
  int foreign = 0;
  for (int attempt = 0; attempt < kMostRasTries && foreign < kMostForeignReports; ++attempt) {
    const Listener& listener = listeners[attempt % listeners.size()];
    // The kernel accepts a connection for a stopped process too, which then never greets.
    const double greeted_by = std::min(deadline, monotonic_seconds() + kRasGreetingSeconds);
    Conversation ras(listener, greeted_by);
    if (ras.is_forbidden()) {
      return {.note =
                  "NCCL's RAS was not asked, since entering the network of the job's container takes the "
                  "capability SYS_ADMIN. Run Paceline as root, or inside the container."};
    }
    if (!ras.ask_for_line("CLIENT PROTOCOL 2\n", greeted_by).starts_with("SERVER PROTOCOL")) continue;
    ras.ask_for_line(kRasTimeout, deadline);
    // Before 2.28.7 this is an unknown command, after which the server goes on.
    const bool is_json = ras.ask_for_line("SET FORMAT json\n", deadline) == "OK";
    auto report = ras.ask_for_all(is_json ? "STATUS\n" : "VERBOSE STATUS\n", deadline, kLargestRasReport);
    if (!report || report->empty()) break;
    if (is_theirs_alone(listener, ranks) || names_one_of(*report, ranks))
      return {.report = std::move(*report)};
    ++foreign;
  }
  if (foreign == 0) return {.note = "NCCL's RAS gave no whole answer in time."};
  return {.note =
              "NCCL's RAS was left out, since another job shares its port and the answers could be that "
              "job's. NCCL_RAS_ADDR gives a job a port of its own."};
}

void add_ras(const RasAnswer& answer, const std::vector<Subject>& subjects, NodeLook& look) {
  const auto add_new = [](std::vector<std::string>& list, const std::string& item) {
    if (!item.empty() && std::ranges::count(list, item) == 0) list.push_back(item);
  };
  if (!answer.report.empty()) look.ras_reports.push_back(answer.report);
  add_new(look.notes, answer.note);
  for (const Subject& rank : without_helpers(subjects)) {
    for (const std::string& address : addresses_seen_by(rank.pid)) add_new(look.addresses, address);
  }
}

}  // namespace paceline::inspect
