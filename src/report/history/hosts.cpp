#include "report/history/hosts.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/lists.h"
#include "base/table.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"

namespace paceline::report {

std::vector<HostHistory> host_histories(const std::vector<RunRecord>& runs) {
  std::map<std::string, std::vector<HostHistory::Mention>> mentions;
  for (const RunRecord& run : runs) {
    for (const auto& [host, verdict] : run.hosts) mentions[host].push_back({&run, verdict});
  }
  auto hosts = mapped(mentions, [](const auto& entry) { return HostHistory{entry.first, entry.second}; });
  std::ranges::stable_sort(hosts, std::greater{},
                           [](const HostHistory& host) { return host.mentions.size(); });
  return hosts;
}

std::string terminal_view(const std::vector<HostHistory>& hosts) {
  constexpr const char* kDay = "%Y-%m-%d";
  Table table({"Host", ">Runs", "Named for", "First (UTC)", "Last (UTC)", "Last run's folder"});
  for (const auto& [host, mentions] : hosts) {
    std::map<std::string, int> counts;
    for (const HostHistory::Mention& mention : mentions) ++counts[mention.verdict];
    table.add_row(
        {host, std::to_string(mentions.size()),
         join(
             mapped(counts, [](const auto& each) { return fmt::format("{} ({})", each.first, each.second); }),
             ", "),
         format_utc(mentions.front().run->started, kDay), format_utc(mentions.back().run->started, kDay),
         mentions.back().run->folder});
  }
  return table.to_text();
}

Value to_value(const std::vector<HostHistory>& hosts) {
  const auto mention_value = [](const HostHistory::Mention& mention) {
    return Value::map({{"id", mention.run->id},
                       {"started", format_utc(mention.run->started)},
                       {"folder", mention.run->folder},
                       {"verdict", mention.verdict}});
  };
  return Value::map({{"format", 1}}).set("hosts", mapped(hosts, [&](const HostHistory& each) {
                                           return Value::map(
                                               {{"name", each.host},
                                                {"runs", mapped(each.mentions, mention_value)}});
                                         }));
}

std::string recurring_hosts_text(const std::vector<RunRecord>& runs, const std::string& run_id) {
  std::vector<std::string> recurring;
  for (const auto& [host, mentions] : host_histories(runs)) {
    const bool is_wanted =
        run_id.empty() || std::ranges::any_of(mentions, [&](const HostHistory::Mention& mention) {
          return mention.run->id == run_id;
        });
    if (is_wanted && mentions.size() > 1)
      recurring.push_back(fmt::format("{} in {} runs", host, mentions.size()));
  }
  if (recurring.empty()) return "";
  return printable("Named again and again: " + some_names(recurring) + ". See `paceline history --hosts`.") +
         "\n";
}

}  // namespace paceline::report
