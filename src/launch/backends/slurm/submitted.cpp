#include "launch/backends/slurm/submitted.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/errors.h"
#include "base/process.h"
#include "base/text.h"
#include "launch/backends/slurm/queue.h"

namespace paceline::launch::slurm {
namespace {

constexpr std::string_view kReceipt = "Submitted batch job ";

std::set<std::string> ids_in_receipts(std::string_view output) {
  std::set<std::string> ids;
  for (auto at = output.find(kReceipt); at != std::string_view::npos; at = output.find(kReceipt, at + 1)) {
    const std::string_view rest = output.substr(at + kReceipt.size());
    ids.emplace(rest.substr(0, rest.find_first_not_of("0123456789")));
  }
  ids.erase("");
  return ids;
}

/// Slurm's times are whole seconds, and it forgets old jobs, so sometimes only the command's text can tell.
bool shows_no_waiting(const Submitter& command) {
  return contains_any(command.text, {"sbatch"}) &&
         !contains_any(command.text,
                       {"--wait", " -W", "SBATCH_WAIT", "squeue", "sacct", "scontrol", "while ", "until "}) &&
         !environment_variable("SBATCH_WAIT");
}

std::string start_of_script(const fs::path& path) {
  constexpr std::size_t kMostBytes = 65536;
  std::error_code unreadable;
  if (!fs::is_regular_file(path, unreadable) || access(path.c_str(), R_OK) != 0) return "";
  std::string text = read_file_start(path, kMostBytes);
  return text.find('\0') == std::string::npos ? text : "";
}

}  // namespace

std::string command_text(const std::vector<std::string>& words, const std::string& directory) {
  constexpr std::size_t kMostWords = 64;
  std::string text = join(words, " ");
  std::string scripts;
  std::vector<std::string_view> names = split(text, ' ');
  names.resize(std::min(names.size(), kMostWords));
  for (const std::string_view name : names) scripts += "\n" + start_of_script(fs::path(directory) / name);
  if (const auto program = find_program(std::string(names.front()))) scripts += start_of_script(*program);
  return text + scripts;
}

bool may_have_submitted(const Submitter& command) {
  return contains_any(command.text, {"sbatch"}) || contains_any(command.output, {kReceipt});
}

std::vector<std::string> jobs_left_behind(const Submitter& command) {
  constexpr double kPatienceSeconds = 10;
  // The controller's clock need not agree with that of the command's machine.
  constexpr double kSkewSeconds = 60;
  std::set<std::string> printed = ids_in_receipts(command.output);
  std::set<std::string> left;
  std::set<std::string> known;
  const std::string listing =
      !find_program("squeue")
          ? ""
          : run_captured({.arguments = {"squeue", "--noheader", "--all", "--states=all",
                                        "--user=" + std::to_string(getuid()),
                                        "--Format=ArrayJobID:|,AllocSID:|,State:|,SubmitTime:|,EndTime:|"},
                          .environment = {{"SLURM_TIME_FORMAT", "%s"}}},
                         kPatienceSeconds)
                .out;
  for (const std::string_view line : split(listing, '\n')) {
    const std::vector<std::string_view> fields = split(line, '|');
    if (fields.size() < 5) continue;
    const Listed job{.id = std::string(trim(fields[0])), .state = std::string(trim(fields[2]))};
    const double submitted = parse_number(trim(fields[3])).value_or(0);
    const bool is_of_session = std::ranges::count(command.sessions, parse_integer(trim(fields[1]))) > 0;
    const double skew = printed.contains(job.id) ? kSkewSeconds : 0;
    known.insert(job.id);
    if ((!printed.contains(job.id) && !is_of_session) || submitted < std::floor(command.started) - skew ||
        submitted > command.ended + skew)
      continue;
    const bool has_ended = job.state == "COMPLETING" || end_in_state(job);
    const double lead = std::floor(command.ended) - parse_number(trim(fields[4])).value_or(HUGE_VAL);
    if (!has_ended || lead < -1 || (lead <= 0 && shows_no_waiting(command))) left.insert(job.id);
  }
  std::erase_if(printed, [&](const std::string& id) { return known.contains(id); });
  if (shows_no_waiting(command)) left.merge(printed);
  return {left.begin(), left.end()};
}

std::string jobs_text(const std::vector<std::string>& ids) {
  return (ids.size() == 1 ? "Slurm job " : "Slurm jobs ") + some_names(ids);
}

}  // namespace paceline::launch::slurm
