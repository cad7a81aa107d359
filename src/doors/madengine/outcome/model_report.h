#pragma once

#include <optional>
#include <string>
#include <vector>

#include "doors/madengine/job/record.h"
#include "doors/madengine/results/perf_rows.h"
#include "engine/run_state.h"
#include "job/node_record.h"

// Turns the engine's outcome for a model into madengine's rows, logs and folders. Nothing here judges.
namespace paceline::madengine {

/// An EndedModel is a model whose only trial has its outcome in the journal.
struct EndedModel {
  const ModelRecord& record;
  const Experiment& experiment;
  const engine::Trial& trial;
  /// This is the trial's folder.
  fs::path folder;

  const JobSpec& job() const { return experiment.cases.front().job; }
  bool is_on(const char* target) const { return record.columns["deployment_type"] == target; }
};

/// A ModelReport tells how one model fared, in madengine's terms.
struct ModelReport {
  std::string status = kFailure;
  std::string error;
  /// This is the figure, or the name of the file that holds several.
  std::string performance;
  std::optional<double> duration;
  std::vector<PerfRow> rows;
  std::vector<std::string> notes;
  /// Each node's joined output is a file in the trial's folder.
  std::vector<fs::path> logs;
};

/// Also leaves the logs and the nodes' files where madengine does.
ModelReport report_model(const EndedModel& model);

/// Lists the values that node.sh noted on one node under `key`.
std::vector<std::string> noted_facts(const fs::path& trial_folder, int node, const std::string& key);

/// Joins the output of one node's steps into one log, less the libraries' calls, which it counts in a table
/// among the node's files. Returns the number of GPUs that the log states as `local_gpus:`.
std::optional<int> join_node_log(const EndedModel& model, const NodeRecord& node, const fs::path& log);

/// Writes the samplers' tables among the node's files.
void write_sampler_tables(const ModelRecord& record, const fs::path& trial_folder, const NodeRecord& node,
                          bool has_peers, std::vector<std::string>& notes);

/// Copies each node's log and files, and a cluster's scripts, out of the trial's folder.
void publish_files(const EndedModel& model, const ModelReport& report);

}  // namespace paceline::madengine
