#include "report/bundle/declared_secrets.h"

#include "base/errors.h"
#include "base/json.h"
#include "base/secrets.h"
#include "experiment/job/job.h"
#include "experiment/job/secret_references.h"
#include "experiment/node_record.h"
#include "launch/wrappers/tracer.h"

namespace paceline::report {
namespace {

Variables all_variables(const Job& job) {
  Variables all = job.env;
  const auto add = [&](const Variables& more) { all.insert(all.end(), more.begin(), more.end()); };
  add(job.main.env);
  for (const Step& step : job.before) add(step.env);
  for (const Step& step : job.after) add(step.env);
  for (const Tool& tool : job.tools) add(tool.env);
  return all;
}

}  // namespace

DeclaredSecrets::DeclaredSecrets(const fs::path& root, const std::vector<fs::path>& files) {
  for (const fs::path& file : files) {
    if (file.filename() != kJobFile) continue;
    try {
      read_job_file(root, file);
    } catch (const InputError&) {
      // A workload may have a file of its own by this name.
      continue;
    }
  }
}

void DeclaredSecrets::read_job_file(const fs::path& root, const fs::path& file) {
  const Value document = parse_json(read_file(root / file), file);
  const Job job = read_job(Field(document, file));
  Trial& trial = trials_[file.parent_path()];
  trial.has_ended = true;
  for (int node = 0; node < job.nodes && trial.has_ended; ++node)
    trial.has_ended = fs::exists(root / file.parent_path() / node_record_name(node));
  for (const auto& [variable, text] : all_variables(job)) {
    if (text.kind == Text::Kind::kSecret) variables_.insert(variable);
    for (const std::string& name : secrets_named_in(text)) {
      variables_.insert(name);
      if (const auto value = environment_variable(name.c_str())) {
        exported_[name] = *value;
        continue;
      }
      unexported_.insert(name);
      if (!is_secret_name(name) || !is_secret_name(variable)) trial.unknown_secret = name;
    }
  }
}

std::optional<std::string> DeclaredSecrets::may_hide_in(const fs::path& file) const {
  for (fs::path folder = file; !folder.empty();) {
    folder = folder.parent_path();
    const auto trial = trials_.find(folder);
    if (trial == trials_.end()) continue;
    const std::string name = file.filename();
    const bool is_at_top = file.parent_path() == folder;
    const bool is_output = file.extension() == ".out" || file.extension() == ".err";
    const bool is_record = name == kJobFile || (name.starts_with("node-") && name.ends_with(".json"));
    const bool is_trace = *file.lexically_relative(folder).begin() == launch::kTraceFolder;
    if (is_trace || (is_at_top && (is_record || (is_output && trial->second.has_ended)))) break;
    return trial->second.unknown_secret;
  }
  return std::nullopt;
}

}  // namespace paceline::report
