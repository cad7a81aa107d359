#include "engine/hardware/fleet_notes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "engine/hardware/peers.h"
#include "engine/hardware/rules.h"

namespace paceline::engine {
namespace {

/// Splits a note's text into what happened, which repeats, and the figure that differs from trial to trial:
/// "GPU 5 throttled" and 80. The notes put their figures and details after these words.
std::pair<std::string, double> gist_of(const HardwareNote& note) {
  if (note.kind == "more") return {"", 0};
  if (note.kind == "unread") return {note.text, 0};
  std::size_t end = note.text.size();
  double figure = 0;
  for (const std::string_view words : {" for ", " grew by ", ", "}) {
    const std::size_t place = note.text.find(words);
    if (place >= end) continue;
    end = place;
    figure = std::strtod(note.text.c_str() + place + words.size(), nullptr);
  }
  return {note.text.substr(0, end), figure};
}

/// A RepeatedNote is the worst of the notes with one gist on one host.
struct RepeatedNote {
  HardwareNote note;
  std::string gist;
  double figure = 0;
  int trials = 0;
  const Trial* last_trial = nullptr;
};

void count_note(const HardwareNote& note, const Trial& trial, std::vector<RepeatedNote>& known) {
  auto [gist, figure] = gist_of(note);
  auto same = std::ranges::find_if(known, [&, &gist = gist](const RepeatedNote& each) {
    return each.gist == gist && each.note.kind == note.kind && each.note.action == note.action;
  });
  if (same == known.end()) same = known.insert(known.end(), {note, std::move(gist), figure});
  if (figure > same->figure) std::tie(same->note, same->figure) = std::pair(note, figure);
  if (std::exchange(same->last_trial, &trial) != &trial) ++same->trials;
}

}  // namespace

std::map<std::string, std::vector<HardwareNote>> hardware_notes_by_host(const RunState& state) {
  std::map<std::string, std::vector<RepeatedNote>> repeated;
  std::map<std::string, PeerFacts> facts;
  std::map<std::string, int> trials_on;
  for (const Trial& trial : state.trials()) {
    if (!trial.outcome) continue;
    for (const HardwareNote& note : trial.outcome->hardware) {
      if (!note.host.empty()) count_note(note, trial, repeated[note.host]);
    }
    for (const auto& [host, own] : trial.outcome->host_facts) {
      ++trials_on[host];
      for (const auto& [name, value] : own) facts[host][name] = value;
    }
    if (!trial.outcome->host_facts.empty()) continue;
    for (const std::string& host : trial.outcome->hosts) ++trials_on[host];
  }

  std::map<std::string, std::vector<HardwareNote>> notes;
  for (const auto& [host, known] : repeated) {
    for (const RepeatedNote& each : known) {
      HardwareNote& note = notes[host].emplace_back(each.note);
      const int trials = std::max(trials_on[host], each.trials);
      if (trials > 1 && (is_event(note) || each.trials < trials))
        note.text += fmt::format(" (in {} of {} trials)", each.trials, trials);
    }
  }
  for (const HardwareNote& note : differences_from_peers(facts)) add_difference(note, notes[note.host]);
  for (auto& host : notes) sort_by_severity(host.second);
  return notes;
}

}  // namespace paceline::engine
