#pragma once

#include <string>
#include <vector>

#include "doors/madengine/job/deployment.h"
#include "experiment/experiment.h"

// What is stored with a model's run: the rule by which the engine judges it, and the record from which the
// door writes madengine's files, whether the run ends now or is resumed later.
namespace paceline::madengine {

/// A ModelRecord holds what the door needs, beside the journal, to write one model's files. It has no secret.
struct ModelRecord {
  /// These columns of perf.csv are known before the model runs.
  Value columns;
  /// "NAME_DOCKERFILE" starts the names of the model's logs.
  std::string log_stem;
  /// The card's `multiple_results` is given from the workspace.
  std::string results_file;
  std::string script_folder;
  std::string perf_csv;
  /// A cluster's job script or manifests are copied here, unless this is empty.
  std::string output_dir;
  std::string kubeconfig;
  /// Each node was asked for this many GPUs. With 0, the model had all that its node has.
  int gpus = 0;
  bool skips_model = false;
  bool adds_rows = true;
  /// The image was built by the same command, so its log is joined to the run's.
  bool was_just_built = false;
  std::vector<std::string> tools;
  /// Each `gpu_info_*_profiler` is a map of `is_power`, `devices` (none for all) and `file`.
  Value samplers = Value::list();
  std::string library_trace_file = "library_trace.csv";
};

ModelRecord record_for(const Request& request, const Deployment& deployment);
Value to_value(const ModelRecord& record);
ModelRecord read_model_record(const Value& stored);

/// Expresses madengine's verdict on a model as the engine's pass rule. `variables` are those of its job.
PassRule pass_rule_for(const Request& request, const Deployment& deployment, const ModelRecord& record,
                       const Variables& variables);

/// Release 0.1.0 stored neither a rule nor a record. This makes both from the experiment, and from the
/// repository's build_manifest.json if that still describes the model. `warn` is told what is not known.
ModelRecord recover_record(Experiment& experiment, const Warn& warn);

/// Names the folder, below the trial's, in which node.sh leaves what it found on one node.
std::string node_folder_name(int node);

}  // namespace paceline::madengine
