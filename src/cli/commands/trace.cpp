#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "agent/containers/payload.h"
#include "base/command.h"
#include "base/errors.h"
#include "base/process.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "launch/backends/slurm/submitted.h"
#include "recorder/layout.h"
#include "trace/analysis/align.h"
#include "trace/analysis/summary.h"
#include "trace/capture.h"
#include "trace/readers/load.h"

namespace paceline::cli {
namespace {

constexpr const char* kDefaultFolder = "paceline-trace";

/// Standard output is the program's alone.
void tell(const std::string& text) { fmt::print(stderr, "{}\n", text); }
void tell_warning(const std::string& text) { tell("paceline: warning: " + printable(text)); }

TraceSettings trace_settings_from(const Arguments& arguments) {
  TraceSettings settings;
  settings.full = arguments.has("--full");
  if (settings.full && arguments.has("--ring-size"))
    throw InputError("--full keeps every event, so it has no --ring-size");
  if (const auto size = arguments.value("--ring-size")) settings.ring_bytes = parse_ring_size(*size);
  settings.sample_hz = static_cast<int>(arguments.integer("--sample-hz", 0, kMaxSampleHz).value_or(0));
  settings.tracer_frames = arguments.has("--tracer-frames");
  if (const auto events = arguments.value("--nccl-events")) settings.nccl_events = parse_nccl_events(*events);
  settings.telemetry = !arguments.has("--no-telemetry");
  return settings;
}

/// For `srun paceline trace ...` and the like, in which each task runs its own copy of this command.
struct Task {
  std::int64_t rank = 0;
  std::int64_t local_rank = 0;
};

std::optional<Task> launched_task() {
  const auto number = [](const char* name) { return parse_integer(environment_variable(name).value_or("")); };
  for (const auto& [size, rank, local_rank] :
       {std::array{"WORLD_SIZE", "RANK", "LOCAL_RANK"},
        std::array{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"},
        std::array{"PMI_SIZE", "PMI_RANK", "MPI_LOCALRANKID"},
        std::array{"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID"}}) {
    if (number(size) > 1 && number(rank))
      return Task{*number(rank), number(local_rank).value_or(number("SLURM_LOCALID").value_or(0))};
  }
  return std::nullopt;
}

fs::path choose_folder(const Arguments& arguments, bool is_shared) {
  if (const auto given = arguments.value("--out")) {
    if (given->empty()) throw InputError("--out needs the name of a folder");
    if (!is_shared && trace::probe_progress(*given).processes > 0)
      throw InputError(printable(*given) + " holds a trace already; remove it or give another --out");
    return *given;
  }
  fs::path folder = kDefaultFolder;
  std::error_code error;
  for (int number = 2; !is_shared && fs::exists(folder, error); ++number)
    folder = fmt::format("{}-{}", kDefaultFolder, number);
  return folder;
}

/// A Telemetry keeps the sampler program running for as long as it lives.
class Telemetry {
 public:
  explicit Telemetry(const fs::path& folder) {
    try {
      process_ = spawn({.arguments = {installed_file("paceline-telemetry"), folder},
                        .own_session = true,
                        .dies_with_parent = true});
    } catch (const RunError& error) {
      tell_warning(std::string("there will be no telemetry: ") + error.what());
    }
  }
  Telemetry(const Telemetry&) = delete;
  Telemetry& operator=(const Telemetry&) = delete;
  ~Telemetry() {
    if (process_ > 0 && kill(process_, SIGTERM) == 0) waitpid(process_, nullptr, 0);
  }

 private:
  pid_t process_ = 0;
};

ExitStatus run_traced(const std::vector<std::string>& command, const TraceSettings& settings,
                      const fs::path& folder, bool tends_host) {
  trace::CaptureVariables capture =
      trace::capture_variables(settings, fs::absolute(folder), agent::local_helper(trace::kRecorderLibrary));
  if (const auto own = environment_variable("NCCL_PROFILER_PLUGIN");
      own && capture.variables.contains("NCCL_PROFILER_PLUGIN") && *own != trace::kRecorderLibrary)
    tell_warning("NCCL takes one profiler plugin, so " + *own + " is replaced; --nccl-events none keeps it");
  const std::optional<std::string> earlier = environment_variable("LD_PRELOAD");
  capture.variables["LD_PRELOAD"] = capture.preload + (earlier ? ":" + *earlier : "");

  std::optional<trace::EndWitness> witness;
  std::optional<Telemetry> telemetry;
  if (tends_host) witness.emplace(folder);
  if (tends_host && settings.telemetry) telemetry.emplace(folder);
  return run_in_foreground({.arguments = command, .environment = capture.variables});
}

/// Returns false when the command has left no job in Slurm's queue.
bool tell_of_submitted_jobs(const fs::path& folder, const launch::slurm::Submitter& command) {
  const std::vector<std::string> ids = launch::slurm::jobs_left_behind(command);
  if (ids.empty()) return false;
  tell(
      fmt::format("paceline: The command submitted {0} and did not wait for it.\n"
                  "A job that inherits these variables, as it does by default, records into {1} when it "
                  "runs, if its nodes share that folder.\n"
                  "Who is slow or stuck, once it runs:  paceline diagnose {1}\n"
                  "To wait for a job and judge it:      paceline run --trace job.sbatch",
                  launch::slurm::jobs_text(ids), printable(shell_quote(folder.string()))));
  return true;
}

void show_summary(const fs::path& folder, const ExitStatus& status, const launch::slurm::Submitter& command) {
  // A file that was emptied counts as no process, and loading it says what happened.
  const auto is_trace = [](const fs::path& file) { return file.extension() == recorder::kFileExtension; };
  const bool is_empty = std::ranges::none_of(trace::files_in(folder), is_trace);
  const bool has_submitted =
      (is_empty || launch::slurm::may_have_submitted(command)) && tell_of_submitted_jobs(folder, command);
  if (is_empty && has_submitted) return;
  if (is_empty) return tell("paceline: " + trace::nothing_recorded_message(folder));
  trace::EventTable table = trace::load(folder, {.timeline = false});
  trace::align_clocks(table);
  const std::string summary = trace::summary_text(trace::summarize(table));
  tell(fmt::format("\nTraced {} into {}", count_of(std::ssize(table.ranks), "rank"),
                   printable(folder.string())));
  tell(summary.empty() ? "No collective, send or receive was completed.\n" : "\n" + summary);
  for (const std::string& note : table.notes) tell(printable(note));
  for (const std::string& warning : table.warnings()) tell_warning(warning);
  const std::string name = printable(shell_quote(folder.string()));
  if (!status.ok()) tell("The command " + status.describe() + ".");
  tell(
      fmt::format("Who is slow or stuck:  paceline diagnose {0}\nA timeline:            paceline export {0} "
                  "-o trace.pftrace",
                  name));
}

int run_trace(const Arguments& arguments) {
  if (arguments.command.empty())
    throw InputError("give a command after --, such as: paceline trace -- mpirun -n 4 ./app");
  const TraceSettings settings = trace_settings_from(arguments);
  if (!find_program(arguments.command[0]))
    throw RunError("cannot start " + printable(shell_quote(arguments.command[0])) +
                   ": no such program on PATH");
  const std::optional<Task> task = launched_task();
  const fs::path folder = choose_folder(arguments, task.has_value());
  std::error_code error;
  fs::create_directories(folder, error);
  if (error || access(folder.c_str(), W_OK | X_OK) != 0) {
    const std::string problem =
        with_errno("cannot write to " + folder.string(), error ? error.value() : errno);
    tell_warning(problem + "; the command runs untraced");
    return run_in_foreground({.arguments = arguments.command}).shell_code();
  }

  const double started = unix_seconds();
  const ExitStatus status = run_traced(arguments.command, settings, folder, !task || task->local_rank == 0);
  try {
    if (!task || task->rank == 0) {
      show_summary(folder, status,
                   {.text = launch::slurm::command_text(arguments.command, "."),
                    .sessions = {getsid(0)},
                    .started = started,
                    .ended = unix_seconds()});
    }
  } catch (const std::exception& failure) {
    tell_warning(std::string("cannot summarise the trace: ") + failure.what());
  }
  return status.shell_code();
}

}  // namespace

Command trace_command() {
  return {.name = "trace",
          .summary = "Run a command, and record its NCCL, RCCL and MPI calls.",
          .options = {{"--out", "DIR", "Where the trace goes (default: a new paceline-trace folder)"},
                      {"--full", "", "Keep every event, and not only the newest"},
                      {"--ring-size", "SIZE",
                       "Room for each thread's newest events (default: 4MiB, 52,000 calls)"},
                      {"--sample-hz", "N", "Also sample call stacks, N times a CPU second"},
                      {"--tracer-frames", "", "Show the tracer's own frames in those stacks"},
                      {"--nccl-events", "KINDS",
                       "From NCCL's profiler: kernels (the default), proxy, steps; all or none"},
                      {"--no-telemetry", "", "Do not sample GPUs, CPU and memory"}},
          .takes_command = true,
          .footer =
              "The command's output and exit status are its own. The summary goes to standard error.\n"
              "Example: paceline trace -- torchrun --nproc_per_node=8 train.py",
          .run = run_trace};
}

}  // namespace paceline::cli
