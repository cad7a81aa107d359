#pragma once

#include <string>
#include <vector>

#include "base/secrets.h"
#include "job/job.h"
#include "job/text.h"

// This header finds the secrets that a job names, and the masks that keep them out of its output.
namespace paceline {

/// How a variable's `{expand: ...}` or `{shell: ...}` value refers to a secret: ${PACELINE_SECRET_NAME}.
std::string secret_reference(const std::string& name);

/// The secrets that a variable's value needs, as `{secret: NAME}` or by such references.
std::vector<std::string> secrets_named_in(const Text& text);

/// The variables of the job, of its steps and of its tools. A batch script names secrets as they do, and
/// counts as one.
Variables all_variables(const Job& job);

/// What must not appear in the job's output: its secrets, those of the `inherited` variables that are named
/// like secrets, and the password of any URL among either. Of a secret that was made only to keep a URL's
/// password off the disk, no more is masked than of any other URL.
Masks masks_for(const Job& job, const Environment& inherited);

}  // namespace paceline
