#include "agent/streams/look_verb.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <future>

#include "agent/streams/channel.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/process_table.h"
#include "base/text.h"
#include "inspect/dumps.h"
#include "inspect/ranks.h"
#include "inspect/ras.h"

namespace paceline::agent {
namespace {

bool is_in_slurm_job(pid_t pid, const std::vector<std::string>& jobs, const std::string& step) {
  const auto usage = usage_of(pid);
  if (usage && usage->name == "slurmstepd") {
    // Its title is "slurmstepd: [JOB.STEP]", and finds the tasks that have overwritten their variables.
    const std::string title = read_system_file(process_path(pid, "cmdline"));
    return std::ranges::any_of(jobs, [&](const std::string& job) {
      return contains_any(title, {"[" + job + "." + (step.empty() ? "" : step + "]")});
    });
  }
  Environment variables = variables_of(pid, "SLURM_JOB_ID SLURM_STEP_ID");
  return std::ranges::count(jobs, variables["SLURM_JOB_ID"]) > 0 &&
         (step.empty() || variables["SLURM_STEP_ID"] == step);
}

/// Root takes everyone's, since a container's ranks may run as any user.
bool is_users_process(pid_t pid) {
  const std::string status = read_system_file(process_path(pid, "status"));
  const bool is_kernels = labelled_value(status, "VmSize:").empty();
  return !is_kernels &&
         (getuid() == 0 || parse_integer(split(labelled_value(status, "Uid:"), '\t').front()) == getuid());
}

std::vector<inspect::FoundJob> search_for_jobs(const Value& search) {
  if (search.find("pids") != nullptr) return inspect::find_jobs_around(integers_of(search["pids"]));
  const std::vector<std::string> slurm_jobs = texts_of(search["slurm_jobs"]);
  return inspect::find_jobs(those(all_processes(), [&](pid_t pid) {
    return slurm_jobs.empty() ? is_users_process(pid)
                              : is_in_slurm_job(pid, slurm_jobs, search["slurm_step"].text());
  }));
}

Value job_listing(const inspect::FoundJob& job) {
  const std::vector<inspect::Subject> ranks = inspect::without_helpers(job.ranks.subjects);
  return Value::map({{"key", job.key},
                     {"certainty", static_cast<int>(job.certainty)},
                     {"first_pid", ranks.front().pid},
                     {"name", usage_of(ranks.front().pid).value_or(ProcessUsage{}).name},
                     {"ranks", mapped(ranks, &inspect::Subject::rank)},
                     {"absent_ranks", job.ranks.absent_ranks},
                     {"world_size", job.ranks.world_size},
                     {"are_guessed", job.ranks.ranks_are_guessed},
                     {"offers_ras", inspect::offers_ras(ranks)}});
}

void send_as_file(int output, const std::string& name, std::string_view content) {
  send_message(output, Value::map({{"file", name}, {"size", content.size()}}));
  write_all(output, content, name);
}

void look_and_send(inspect::FoundRanks found, const Value& order, int input, int output) {
  const auto was_left = [input] {
    pollfd stream{input, POLLIN, 0};
    return poll(&stream, 1, 0) > 0;
  };
  for (inspect::Subject& subject : found.subjects)
    subject.rank += static_cast<int>(order["first_rank"].integer());
  const auto ask_ras = [&] {
    return order["asks_ras"].boolean() ? inspect::ask_ras(found.subjects) : inspect::RasAnswer{};
  };
  // RAS is slow to answer when a rank is stopped, and must not make this node's samples later than the
  // others'.
  auto first_answer = std::async(std::launch::async, ask_ras);
  inspect::NodeLook look = inspect::look_at(found.subjects, order["seconds"].number(), was_left);
  inspect::add_ras(first_answer.get(), found.subjects, look);
  if (was_left()) return;
  if (!look.ras_reports.empty()) inspect::add_ras(ask_ras(), found.subjects, look);
  look.world_size = found.world_size;
  look.ranks_are_guessed = found.ranks_are_guessed;
  look.absent_ranks = found.absent_ranks;
  look.covers_job = order["covers_job"].boolean();
  const std::map<int, std::string> dumps = inspect::request_dumps(look);
  send_as_file(output, inspect::look_file_name(look.purpose, static_cast<int>(order["node"].integer())),
               to_json(to_value(look)));
  for (const auto& [rank, dump] : dumps)
    send_as_file(output,
                 "flight-recorder/rank-" + std::to_string(rank) + (dump.starts_with('{') ? ".json" : ""),
                 dump);
  send_message(output, Value::map({{"done", true}}));
}

}  // namespace

void serve_look(int input, int output) {
  signal(SIGPIPE, SIG_IGN);
  const auto search = read_line(input);
  if (!search) return;
  const std::vector<inspect::FoundJob> jobs = search_for_jobs(parse_json(*search, "the search"));
  send_message(output, Value::map({{"host", host_name()}, {"jobs", mapped(jobs, job_listing)}}));
  if (const auto line = read_line(input)) {
    const Value order = parse_json(*line, "the choice of a job");
    look_and_send(jobs.at(order["job"].integer()).ranks, order, input, output);
  }
}

}  // namespace paceline::agent
