#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/documents/csv.h"
#include "doors/cloudai/files/scenario.h"
#include "doors/cloudai/files/schema.h"
#include "doors/cloudai/files/system.h"
#include "experiment/job_spec.h"
#include "logs/log_reader.h"

// CloudAI's workloads are the files of data/cloudai/. This header says what the door can ask of one run.
namespace paceline::cloudai {

/// A TestRun is one folder of the results: an iteration of a case, a point of a sweep, or a hook of either.
struct TestRun {
  const System* system = nullptr;
  const TestCase* of = nullptr;
  /// The case's definition, with one value of each swept list.
  Value test;
  /// In a report, the definition that its folder holds, since the files may have changed. Otherwise null.
  Value as_run;
  /// The swept values, by the axes' names.
  Value action = Value::map();
  int nodes = 1;
  /// The list of hosts is empty when Slurm chooses them.
  std::vector<std::string> hosts;
  /// The run shares one job with the others, as --single-sbatch asks.
  bool shares_job = false;
  /// The limit is in seconds, and includes the hooks' limits.
  std::optional<int> time_limit;
  int iteration = 0;
  /// The point's number in a sweep, from 1; otherwise 0.
  int step = 0;
  /// The run's folder, as an absolute path.
  fs::path out;

  const Workload& workload() const { return *of->test.workload; }
  const Value& arguments() const { return test["cmd_args"]; }
  const Value& argument(std::string_view key) const { return arguments()[key]; }
  /// Gives the system's variables, and then the test's.
  Value variables() const;
};

/// A Program is the command of one run, and the way in which it must be started.
struct Program {
  enum class Start {
    /// The command runs once for each task.
    kTasks,
    /// The command runs once, outside any container.
    kInBatchShell,
    /// The command is a part of the batch script, and starts steps of its own.
    kOwnSteps,
    /// The command submits a job of its own.
    kOnSubmitHost,
  };

  /// Text for bash.
  std::string command;
  Start start = Start::kTasks;
  /// The image as the test spells it; empty for none.
  std::string image;
  std::vector<std::string> mounts;
  /// These two replace the system's settings.
  std::optional<int> tasks_per_node;
  std::optional<std::string> mpi;
  bool is_one_task = false;
  /// The tasks find each other through MPI alone.
  bool needs_mpi = false;
  bool needs_gpus = true;
  std::string srun_args;
  /// Shell text before the command and its profiler, ending in a semicolon.
  std::string setup;
};

/// A Sheet is a table of text, for a CSV file or a page.
struct Sheet {
  std::vector<std::string> headings;
  std::vector<std::vector<std::string>> rows;
};

/// CloudAI scores a training run by this many of its last steps.
inline constexpr std::size_t kLastSteps = 10;

/// A Reading is what CloudAI's reports show of one run's output.
struct Reading {
  /// The workload's report files, by name.
  std::map<std::string, std::string> files;
  Sheet figures;
  /// One line for the table of cases.
  std::string summary;
};

/// A WorkloadMetric is a number that `agent_metrics` may name.
struct WorkloadMetric {
  std::string name;
  Direction direction = Direction::kLowerIsBetter;
};

/// An Installable is something that a test needs under the system's install_path.
struct Installable {
  std::string name;
  fs::path path;
  std::vector<std::vector<std::string>> commands;
  /// It is made again each time, since its source may have changed.
  bool is_copy = false;
  /// The job fetches it by itself if the first command's program is missing, and `uninstall` leaves it.
  bool is_shared_cache = false;
};

/// A Logic holds the parts of a workload that data cannot express. Each may be null.
struct Logic {
  /// Refuses what the keys' types cannot, and may add to `definition`.
  void (*check)(const Field& file, Value& definition) = nullptr;
  std::string (*objection)(const TestRun& run) = nullptr;
  std::vector<Installable> (*needs)(const TestRun& run) = nullptr;
  /// Adds to the values that the pass rule and the metrics can name.
  void (*add_values)(const TestRun& run, Value& values) = nullptr;
  /// Builds the command, in place of the file's own template.
  std::string (*command)(const TestRun& run, const Program& program, Value& values) = nullptr;
  /// Reads what the file's `table` cannot, into `reading` or into the values that the table can name.
  void (*read)(const TestRun& run, Value& values, Reading& reading) = nullptr;
};

extern const Logic kScriptsLogic;
extern const Logic kNcclLogic;
extern const Logic kMegatronLogic;
extern const Logic kBridgeLogic;
extern const Logic kServingLogic;

/// A Workload is one of CloudAI's test templates, as its file under data/cloudai/ describes it.
struct Workload {
  std::string name;
  /// The whole file.
  Value data;
  Logic logic;
  /// The keys of [cmd_args], in the order in which they come out.
  std::vector<Key> arguments;
  /// More keys at the top of its test files.
  std::vector<Key> own_keys;
  /// The log to chart, and the names of the page for one run and of the report that compares runs.
  std::string log;
  std::string page;
  std::string comparison;

  /// Says whether the workload looks at its output at all.
  bool has_check() const { return !data["pass"].is_null(); }
};

const std::vector<Workload>& all_workloads();
/// Gives null for one of CloudAI's that Paceline does not run. Throws InputError for an unknown name.
const Workload* find_workload(const Field& name);

/// Gives all that the workload's templates can name: the arguments, `test`, `run` and the file's `values`.
Value values_of(const TestRun& run);

Program program_of(const TestRun& run);
/// Gives the program without its command, which takes most of the time to make.
Program outline_of(const TestRun& run);
/// Says why a point of a sweep cannot work; empty when it may.
std::string objection_to(const TestRun& run);
/// The first of these metrics is the one that `default` stands for.
std::vector<WorkloadMetric> metrics_of(const TestRun& run);

/// Gives a job the pass rule and the metrics of the run's workload.
void set_rules(const TestRun& run, JobSpec& job);

/// Reads the run's folder for CloudAI's reports. `metrics` are the trial's, by the engine's names.
Reading read_figures(const TestRun& run, const std::map<std::string, double>& metrics);

/// Gives each line of a log as valid UTF-8, without colours. Here and below, a missing log is an empty one.
void for_each_line(const fs::path& path, const std::function<void(std::string_view)>& take);

logs::LogReport read_log(const fs::path& path, const logs::ReadOptions& options = {});

std::string csv_text(const Sheet& sheet, LineEnd end = LineEnd::kLf);

}  // namespace paceline::cloudai
