#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "experiment/job_spec.h"

// This header reads a Slurm batch script as far as Paceline must. Slurm itself parses the #SBATCH lines.
namespace paceline {

/// The comments between the first line and the first command, where sbatch looks for options.
std::string_view batch_header(std::string_view script);

bool has_sbatch_lines(std::string_view script);

/// Throws InputError, as "FILE:LINE: ...", for what sbatch would refuse and for what cannot be one trial.
void check_batch_script(std::string_view script, const std::string& file);

/// Says where the job's script, if it has one, would undo or miss something under Paceline.
std::vector<std::string> batch_script_warnings(const JobSpec& spec);

/// A WrittenSecret is a secret that a script spells out.
struct WrittenSecret {
  /// The name of a variable that suits it.
  std::string name;
  /// It points into the script.
  std::string_view value;
};

/// Finds the literal values of variables and options that are named like secrets, the tokens of known
/// services, and the passwords of URLs. They are in order and do not overlap.
std::vector<WrittenSecret> secrets_written_in(std::string_view script);

}  // namespace paceline
