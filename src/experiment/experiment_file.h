#pragma once

#include <vector>

#include "experiment/experiment.h"

// These functions read and write experiment.yaml.
namespace paceline {

inline constexpr int kExperimentFormat = 1;
inline constexpr std::size_t kLongestName = 200;

/// `command`, when there is one, is used in place of the file's own.
Experiment read_experiment(const Field& root, const Registry& registry,
                           const std::vector<Text>& command = {});

/// Reads the name of an experiment, a case or a metric.
std::string read_name(const Field& field);

/// Reads the keys that bound `trials: auto`. A file with a fixed number may have them too, for --trials auto.
Triage read_triage_keys(const Field& root);
/// Returns why the experiment's cases cannot be screened in groups, or nothing when they can.
std::optional<std::string> why_not_screened(const Experiment& experiment);
/// Reads the levels that `map` gives over `retain`. `keys` has its key for each TrialStatus, in order.
void read_retention(const Field& map, const std::vector<std::string>& keys, std::array<Retention, 3>& retain);

/// Returns the stored form, which reads back as the same experiment, whatever the registry then holds.
Value to_value(const Experiment& experiment);

/// Throws when the cases together would take too much memory. `shared` is what each of them repeats.
void check_case_count(const Field& list, std::size_t cases, const Value& shared);

/// Reads `sweep`, `where` and `search`, after the cases and the goal. A sweep with no goal becomes ordinary
/// cases.
void read_search(const Field& root, Experiment& experiment);
void write_search(const Search& search, Value& root);

/// Each of these reads its design's key, if `root` has it, after all other keys.
void read_fleet(const Field& root, Experiment& experiment);
void read_bisect(const Field& root, Experiment& experiment);
void write_keys(const Fleet& fleet, Value& root);
void write_keys(const Bisect& bisect, Value& root);

/// Reads a case's `depends`.
std::vector<Dependency> read_dependencies(const Field& map);
Value to_value(const std::vector<Dependency>& dependencies);

/// Throws InputError for an unknown case, or for cases that would wait for each other for ever.
void check_dependencies(const Experiment& experiment);
/// Makes the same checks, and gives the cases' indexes with each after those that it waits for. The message
/// about a cycle starts with `lead`, and has `link` between the names.
std::vector<std::size_t> start_order(const std::vector<Case>& cases, const char* lead, const char* link);

}  // namespace paceline
