#include "launch/attach/attach.h"

#include <fmt/format.h>
#include <unistd.h>

#include <limits>

#include "base/command.h"
#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline::cli {

Command diagnose_command();

namespace {

namespace attach = launch::attach;

constexpr double kUsualLookSeconds = 6;
constexpr double kLongestLookSeconds = 3600;

int pid_from(const std::string& word) {
  const auto pid = parse_integer(word);
  if (!pid || *pid < 1 || *pid > std::numeric_limits<int>::max())
    throw InputError("\"" + printable(word) +
                     "\" is no pid; a Slurm job goes after --job, and pods after --pods");
  return static_cast<int>(*pid);
}

/// The settings in --target, which must be of the kind that `option` needs.
template <typename Settings>
Settings settings_for(const Arguments& arguments, const std::string& option, const std::string& kind) {
  if (!arguments.has("--target")) return {};
  const Value written = parse_yaml(*arguments.value("--target"), "--target");
  const Target target = read_target(Field(written, "--target"));
  if (const auto* settings = std::get_if<Settings>(&target.settings)) return *settings;
  throw InputError(fmt::format("{}, --target must be {}", option, kind));
}

attach::Site chosen_site(const Arguments& arguments) {
  const auto given =
      those<std::string>({"PID", "--job", "--pods"}, [&](const auto& name) { return arguments.has(name); });
  if (given.size() > 1) throw InputError("give only one of " + join(given, " and "));
  if (given.empty() && !arguments.has("--target"))
    throw InputError(
        "say which job: give a PID, --job ID, --pods SELECTOR or --target '{ssh: {hosts: [a, b]}}'");
  if (arguments.has("--namespace") && !arguments.has("--pods"))
    throw InputError("--namespace goes with --pods");
  if (arguments.has("PID")) {
    settings_for<LocalTarget>(arguments, "with a PID", "local");
    return attach::site_of_processes(mapped(arguments.values("PID"), pid_from));
  }
  if (const auto id = arguments.value("--job"))
    return attach::site_of_slurm_job(settings_for<SlurmTarget>(arguments, "with --job", "slurm"), *id);
  if (const auto selector = arguments.value("--pods")) {
    auto target = settings_for<KubernetesTarget>(arguments, "with --pods", "kubernetes");
    target.name_space = arguments.value("--namespace").value_or(target.name_space);
    return attach::site_of_pods(target, *selector);
  }
  return attach::site_of_hosts(settings_for<SshTarget>(arguments, "without a PID, --job or --pods", "ssh"));
}

/// A look may not be had again, so a folder that cannot take it is refused beforehand.
void check_evidence_folder(const fs::path& folder) {
  std::error_code failure;
  if (fs::exists(folder, failure) && (!fs::is_directory(folder) || !folder_entries(folder).empty()))
    throw InputError("--out: " + folder.string() + " exists already; give a new folder");
  fs::path nearest = fs::absolute(folder, failure);
  while (!fs::exists(nearest, failure) && nearest.has_relative_path()) nearest = nearest.parent_path();
  if (!fs::is_directory(nearest, failure) || access(nearest.c_str(), W_OK | X_OK) != 0)
    throw InputError("--out: cannot write to " + folder.string());
}

int run_attach(const Arguments& arguments) {
  const double seconds = arguments.duration("--for").value_or(kUsualLookSeconds);
  if (seconds > kLongestLookSeconds) throw InputError("--for can be an hour at most");
  const auto out = arguments.value("--out");
  if (out) check_evidence_folder(*out);
  const attach::Site site = chosen_site(arguments);
  const auto look_and_judge = [&](const fs::path& folder) {
    attach::gather_evidence(site, seconds, folder);
    Arguments judging{.given = {{"PATH", {folder}}}};
    if (arguments.has("--json")) judging.given["--json"] = {};
    return diagnose_command().run(judging);
  };
  return out ? look_and_judge(*out) : attach::with_swept_folder(look_and_judge);
}

}  // namespace

Command attach_command() {
  return {
      .name = "attach",
      .summary = "Look into a running job, and name the rank and the line at which it hangs",
      .options = {{.names = "PID",
                   .help = "A launcher, a rank or a container's process on this machine",
                   .repeatable = true},
                  {"--job", "ID", "A running Slurm job of yours"},
                  {"--pods", "SELECTOR", "The pods with these labels, such as job-name=train"},
                  {"-n,--namespace", "NAME", "The namespace of those pods"},
                  {"--target", "YAML",
                   "Hosts, as in '{ssh: {hosts: [a, b]}}', or settings for --job or --pods"},
                  {"--for", "TIME", "How long to look (default 6s)"},
                  {"--out", "DIR", "Keep the evidence in this new folder, for diagnose, report and bundle"},
                  {"--json", "", "Print one JSON object"}},
      .footer =
          "The job need not have been started by Paceline, and it goes on.\n"
          "Exits with 1 on a finding and 0 on none.",
      .run = run_attach};
}

}  // namespace paceline::cli
