#include "report/bundle/declared_secrets.h"

#include "base/errors.h"
#include "base/json.h"
#include "base/secrets.h"
#include "engine/journal.h"
#include "job/job_masks.h"
#include "job/node_record.h"
#include "job/secret_references.h"
#include "launch/wrappers/tracer.h"

namespace paceline::report {

DeclaredSecrets::DeclaredSecrets(const fs::path& root, const std::vector<fs::path>& files) {
  const auto read_each = [&](std::string_view name, const auto& read) {
    for (const fs::path& file : files) {
      try {
        if (file.filename() == name) read(file);
      } catch (const InputError&) {
        // A workload may have a file of its own by this name.
        continue;
      }
    }
  };
  read_each(engine::kJournalFile, [&](const fs::path& file) {
    stored_[file.parent_path()] = engine::read_run(root / file.parent_path()).state.experiment().secrets;
  });
  read_each(kJobFile, [&](const fs::path& file) { read_job_file(root, file); });
}

std::optional<std::string> DeclaredSecrets::value_of(const std::string& name,
                                                     const fs::path& job_file) const {
  for (fs::path folder = job_file; !folder.empty();) {
    folder = folder.parent_path();
    const auto run = stored_.find(folder);
    if (run != stored_.end() && run->second.contains(name)) return run->second.at(name);
  }
  return environment_variable(name.c_str());
}

void DeclaredSecrets::read_job_file(const fs::path& root, const fs::path& file) {
  const Value document = parse_json(read_file(root / file), file);
  Job job = read_job(Field(document, file));
  Trial& trial = trials_[file.parent_path()];
  trial.has_ended = true;
  for (int node = 0; node < job.nodes && trial.has_ended; ++node)
    trial.has_ended = fs::exists(root / file.parent_path() / node_record_name(node));
  for (const auto& [variable, text] : all_variables(job)) {
    if (text.kind == Text::Kind::kSecret) variables_.insert(variable);
    for (const std::string& name : secrets_named_in(text)) {
      const auto value = value_of(name, file);
      // Of a URL that Paceline took for a secret, only the password has to go.
      if (text.kind == Text::Kind::kSecret || !value || !has_url_password(*value)) variables_.insert(name);
      if (value) {
        job.secrets[name] = *value;
        continue;
      }
      unexported_.insert(name);
      if (!is_secret_name(name) || !is_secret_name(variable)) trial.unknown_secret = name;
    }
  }
  for (Mask& mask : masks_for(job, {})) masks_.insert(std::move(mask));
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
    const bool is_trace = *file.lexically_relative(folder).begin() == kTraceFolder;
    if (is_trace || (is_at_top && (is_record || (is_output && trial->second.has_ended)))) break;
    return trial->second.unknown_secret;
  }
  return std::nullopt;
}

}  // namespace paceline::report
