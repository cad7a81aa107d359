#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "doors/cloudai/files/schema.h"
#include "doors/cloudai/test_run.h"
#include "experiment/settings/metric.h"

namespace paceline::cloudai {

/// What a workload runs.
struct Program {
  enum class Start {
    /// Once for each task.
    kTasks,
    /// Once, outside any container.
    kInBatchShell,
    /// The command is a part of the batch script, and starts steps of its own.
    kOwnSteps,
    /// It submits a job of its own.
    kOnSubmitHost,
  };

  /// For bash.
  std::string command;
  Start start = Start::kTasks;
  /// As the test spells it; empty for none.
  std::string image;
  std::vector<std::string> mounts;
  /// In place of the system's.
  std::optional<int> tasks_per_node;
  std::optional<std::string> mpi;
  bool is_one_task = false;
  /// Its tasks find each other through MPI alone.
  bool needs_mpi = false;
  bool needs_gpus = true;
  std::string srun_args;
  /// Shell text before the command and its profiler, ending in a semicolon.
  std::string setup;
};

struct Sheet {
  std::vector<std::string> headings;
  std::vector<std::vector<std::string>> rows;
};

inline constexpr std::size_t kLastSteps = 10;

/// What a run's output says.
struct Reading {
  /// Why the workload's own check fails; empty when it holds.
  std::string problem;
  /// By CloudAI's names.
  std::map<std::string, double> metrics;
  /// The workload's report files, by name.
  std::map<std::string, std::string> files;
  Sheet figures;
  /// One line for the table of cases.
  std::string summary;
  /// For training: how many of the last steps the metrics come from, up to `kLastSteps`.
  std::optional<std::size_t> steps;
};

struct WorkloadMetric {
  std::string name;
  Direction direction = Direction::kLowerIsBetter;
};

/// Something that a test needs under the system's install_path.
struct Installable {
  std::string name;
  fs::path path;
  std::vector<std::vector<std::string>> commands;
  /// It is made again each time, since its source may have changed.
  bool is_copy = false;
  /// The job fetches it by itself if the first command's program is missing, and `uninstall` leaves it.
  bool is_shared_cache = false;
};

/// To add one, write its file under workloads/ and list it in workload.cpp.
struct Workload {
  std::string name;
  /// The keys of [cmd_args], in the order in which they come out.
  std::vector<Key> arguments;
  bool allows_unknown_arguments = true;
  bool passes_unknown_arguments = false;
  /// More keys at the top of its test files.
  std::vector<Key> own_keys;
  /// Refuses what the keys' types cannot, and may add to `definition`.
  void (*check)(const Field& file, Value& definition) = nullptr;
  /// Why a point of a sweep cannot work; empty when it may.
  std::string (*objection)(const TestRun& run) = nullptr;
  Program (*program)(const TestRun& run) = nullptr;
  std::vector<Installable> (*needs)(const TestRun& run) = nullptr;
  /// A command that succeeds when a hook's output is good. `output` is its file, as a word for bash.
  std::string (*hook_check)(const TestRun& run, const std::string& output) = nullptr;

  Reading (*read)(const TestRun& run) = nullptr;
  /// The first is `default`.
  std::vector<WorkloadMetric> (*metrics)(const Value& arguments) = nullptr;
  /// Training is often run until the clock stops it.
  bool may_reach_time_limit = false;
  /// The log to chart, and the names of the page for one run and of the report that compares runs.
  std::string log = "stdout.txt";
  std::string page;
  std::string comparison;
  std::vector<std::string> compared_by;
};

const std::vector<const Workload*>& all_workloads();
/// Null for one of CloudAI's that Paceline does not run. Throws InputError for an unknown name.
const Workload* find_workload(const Field& name);

/// One [[git_repos]] entry, checked.
Value read_repository(const Field& item);

}  // namespace paceline::cloudai
