#pragma once

#include <string>
#include <vector>

#include "job/text.h"

namespace paceline {

/// How a variable's `{expand: ...}` or `{shell: ...}` value refers to a secret: ${PACELINE_SECRET_NAME}.
std::string secret_reference(const std::string& name);

/// The secrets that a variable's value needs, as `{secret: NAME}` or by such references.
std::vector<std::string> secrets_named_in(const Text& text);

}  // namespace paceline
