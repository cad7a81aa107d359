#include "engine/verdicts/stragglers.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "engine/run_folder.h"
#include "engine/verdicts/advice.h"
#include "engine/verdicts/pasteable.h"

namespace paceline::engine {
namespace {

std::vector<Straggler> stragglers(const Result& result, bool lasting) {
  std::vector<Straggler> all;
  for (const CaseResult& each : result.cases) {
    for (const RepeatedFinding& found : each.findings) {
      if (found.finding.kind == FindingKind::kStraggler &&
          lasting == (2 * std::ssize(found.trials) >= each.trials()))
        all.push_back({&each, &found});
    }
  }
  return all;
}

/// "straggler by rank 1 on node7 in 3 of 3 trials of baseline"
std::string describe(const std::vector<Straggler>& all, const Result& result) {
  std::vector<std::string> texts;
  for (const auto& [of, found] : all) {
    std::string& text = texts.emplace_back(headline(found->finding));
    if (!found->finding.hosts.empty()) text += " on " + some_names(found->finding.hosts);
    if (result.trials > 1)
      text += fmt::format(" in {} of {}", found->trials.size(), count_of(of->trials(), "trial"));
    if (result.cases.size() > 1) text += " of " + of->name;
  }
  return some_names(texts, "; ");
}

}  // namespace

std::vector<Straggler> lasting_stragglers(const Result& result) { return stragglers(result, true); }

void tell_of_stragglers(const fs::path& folder, Result& result) {
  if (const auto rare = stragglers(result, false); !rare.empty())
    result.notes.push_back("Seen in so few trials that it may be chance: " + describe(rare, result) + ".");
  const std::vector<Straggler> lasting = lasting_stragglers(result);
  if (lasting.empty()) return;
  result.answer += " The job was held up: " + describe(lasting, result) + ".";
  if (!result.next.empty()) return;
  const auto& [of, found] = lasting.front();
  result.next =
      "Run it on other nodes: if the same rank is slow there, look at its code and input, and otherwise at "
      "its node. For the details:";
  result.commands = {"paceline diagnose " +
                     pasteable_word((folder / trial_folder(of->name, found->trials.front())).string())};
}

}  // namespace paceline::engine
