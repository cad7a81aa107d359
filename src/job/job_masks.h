#pragma once

#include "base/secrets.h"
#include "job/job.h"

namespace paceline {

/// Those of the job, its steps and its tools.
Variables all_variables(const Job& job);

/// What must not appear in the job's output: its secrets, those of the `inherited` variables that are named
/// like secrets, and the password of any URL among either. Of a secret that was made only to keep a URL's
/// password off the disk, no more is masked than of any other URL.
Masks masks_for(const Job& job, const Environment& inherited);

}  // namespace paceline
