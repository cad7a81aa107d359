#include "experiment/secret_variables.h"

#include <algorithm>

#include "base/errors.h"
#include "base/json.h"
#include "base/secrets.h"
#include "experiment/batch_script.h"
#include "experiment/experiment_file.h"
#include "job/secrets.h"

namespace paceline {
namespace {

template <typename Visit>
void for_each_run_variable(Experiment& experiment, Visit visit) {
  for (Case& each : experiment.cases) {
    std::ranges::for_each(each.job.env, visit);
    for (Mitigation& mitigation : each.job.mitigations) std::ranges::for_each(mitigation.variables, visit);
    for (Step& step : each.job.before) std::ranges::for_each(step.env, visit);
    for (Step& step : each.job.after) std::ranges::for_each(step.env, visit);
    for (Tool& tool : each.job.tools) {
      std::ranges::for_each(tool.env, visit);
      for (Step& step : tool.before) std::ranges::for_each(step.env, visit);
      for (Step& step : tool.after) std::ranges::for_each(step.env, visit);
    }
  }
}

template <typename Visit>
void for_each_variable(Experiment& experiment, Visit visit) {
  for_each_run_variable(experiment, visit);
  for (Case& each : experiment.cases) {
    if (each.job.dockerfile) std::ranges::for_each(each.job.dockerfile->args, visit);
  }
}

/// Moves values into an experiment's secrets, each under a name of its own.
class Hider {
 public:
  explicit Hider(Experiment& experiment)
      : secrets_(experiment.secrets),
        has_params_(experiment.search() || std::ranges::any_of(experiment.cases, [](const Case& each) {
                      return !each.job.params.entries().empty();
                    })) {
    for_each_variable(experiment, [&](const Variable& variable) {
      for (std::string& name : secrets_named_in(variable.value)) declared_.push_back(std::move(name));
    });
  }

  /// Whether the value reaches the job as it stands, with nothing filled in or expanded.
  bool is_final(const Text& value) const {
    const bool has_braces =
        value.text.find('{') != std::string::npos && value.text.find('}') != std::string::npos;
    return value.kind == Text::Kind::kLiteral && (!has_params_ || !has_braces);
  }

  void hide_whole(Variable& variable) {
    variable.value = {Text::Kind::kSecret, add(variable.name, variable.value.text)};
  }

  /// A reference tells the agent that only the password is to be masked, which `{secret: NAME}` would not.
  void hide_url(Variable& variable) {
    variable.value = {Text::Kind::kExpand, secret_reference(add(variable.name, variable.value.text))};
  }

  /// The rest of the value has yet to be filled in, so only the passwords can leave it.
  void hide_passwords(Variable& variable) {
    const Text& value = variable.value;
    const bool is_literal = value.kind == Text::Kind::kLiteral;
    Text result(is_literal ? Text::Kind::kExpand : value.kind, "");
    const char* copied = value.text.data();
    const auto copy_up_to = [&](const char* end) {
      for (; copied != end; ++copied) result.text.append(is_literal && *copied == '$' ? 2 : 1, *copied);
    };
    for (const std::string_view password : url_passwords(value.text)) {
      if (password.find_first_of(is_literal ? "{" : "{$`\\") != std::string_view::npos) continue;
      copy_up_to(password.data());
      result.text += secret_reference(add(variable.name + "_PASSWORD", std::string(password)));
      copied += password.size();
    }
    if (result.text.empty()) return;
    copy_up_to(value.text.data() + value.text.size());
    variable.value = std::move(result);
  }

  void hide_in_script(std::string& script) {
    std::string result;
    const char* copied = script.data();
    for (const auto& [name, value] : secrets_written_in(script)) {
      result.append(copied, value.begin()).append(secret_reference(add(name, std::string(value))));
      copied = value.end();
    }
    script = result.append(copied);
  }

  const std::vector<std::string>& hidden() const { return hidden_; }

 private:
  std::string add(const std::string& wanted, const std::string& value) {
    std::string name = wanted;
    for (int other = 2;; name = wanted + "_" + std::to_string(other++)) {
      // The user's own `{secret: NAME}` must still get the value that they exported.
      if (!secrets_.contains(name) && std::ranges::count(declared_, name) > 0 &&
          environment_variable(name.c_str()) != value)
        continue;
      const auto [entry, is_new] = secrets_.emplace(name, value);
      if (is_new) hidden_.push_back(name);
      if (entry->second == value) return name;
    }
  }

  Environment& secrets_;
  bool has_params_;
  std::vector<std::string> declared_;
  std::vector<std::string> hidden_;
};

}  // namespace

void refuse_swept_passwords(const Search& search, const std::string& place) {
  for (const Axis& axis : search.axes) {
    const auto has_password = [](const Value& value) { return has_url_password(value.text()); };
    if (axis.kind != Axis::Kind::kVariable || std::ranges::none_of(axis.values, has_password)) continue;
    throw InputError(place + ": a value of " + axis.name +
                     " has a URL's password, and a sweep's values are stored; sweep the host as a "
                     "parameter, and write the URL under env");
  }
}

std::vector<std::string> hide_url_passwords(Experiment& experiment) {
  Hider hider(experiment);
  // A build's argument is left alone: as a secret it would no longer reach the Dockerfile's ARG.
  for_each_run_variable(experiment, [&](Variable& variable) {
    if (!has_url_password(variable.value.text)) return;
    if (hider.is_final(variable.value)) return hider.hide_url(variable);
    hider.hide_passwords(variable);
  });
  return hider.hidden();
}

std::vector<std::string> hide_literal_secrets(Experiment& experiment) {
  if (experiment.search()) refuse_swept_passwords(*experiment.search(), experiment.file);
  Hider hider(experiment);
  for_each_variable(experiment, [&](Variable& variable) {
    // A value that is made from a parameter stays, since parameters are stored anyway.
    if (is_secret_name(variable.name) && hider.is_final(variable.value) &&
        variable.value.text.size() >= kShortestSecret)
      hider.hide_whole(variable);
  });
  for (Case& each : experiment.cases) hider.hide_in_script(each.job.batch_script);
  std::vector<std::string> hidden = hider.hidden();
  for (std::string& name : hide_url_passwords(experiment)) hidden.push_back(std::move(name));
  return hidden;
}

bool stores_url_password(const Experiment& experiment) {
  return has_url_password(to_json(to_value(experiment)));
}

void fetch_secrets(Experiment& experiment) {
  const auto fetch = [&](const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      if (experiment.secrets.contains(name)) continue;
      const auto value = environment_variable(name.c_str());
      if (!value)
        throw InputError("the experiment needs the secret " + name +
                         ", which is never stored; export it first");
      experiment.secrets[name] = *value;
    }
  };
  for_each_variable(experiment, [&](const Variable& variable) { fetch(secrets_named_in(variable.value)); });
  for (const Case& each : experiment.cases) {
    fetch((each.target ? *each.target : experiment.target).secret_names());
    fetch(secrets_named_in({Text::Kind::kExpand, each.job.batch_script}));
  }
}

}  // namespace paceline
