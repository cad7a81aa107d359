#pragma once

#include <string>
#include <vector>

#include "experiment/experiment.h"

// Keeps secrets out of an experiment's stored form. experiment.h declares the two functions that doors call.
namespace paceline {

/// The part of `hide_literal_secrets` that release 0.1.0 lacked. A run that it stored gets this on reading,
/// so that new reports and jobs do not repeat a password. Returns the names of the new secrets.
std::vector<std::string> hide_url_passwords(Experiment& experiment);

/// Throws InputError when a swept variable has a URL's password. Reading a search must not, since 0.1.0
/// stored such ones.
void refuse_swept_passwords(const Search& search, const std::string& place);

/// Whether the stored form still has a URL's password, as in a command or a parameter.
bool stores_url_password(const Experiment& experiment);

}  // namespace paceline
