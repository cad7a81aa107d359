#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "job/job.h"
#include "job/look_request.h"
#include "job/node_record.h"
#include "trace/live/live.h"

// This header says what the engine asks of a backend, and what it hears back when a job ends.
namespace paceline::launch {

/// A cluster's backend leaves what it submitted in these files of the trial's folder.
inline constexpr const char* kSlurmScriptFile = "slurm.sh";
inline constexpr const char* kJobManifest = "kubernetes-job.json";
inline constexpr const char* kServiceManifest = "kubernetes-service.json";

/// A JobEnd says that a job has ended, and that all that its nodes left is in its trial's folder.
struct JobEnd {
  std::string job_id;
  /// What the machinery did wrong, such as a lost node or a refused image. It makes the trial an error.
  std::string error;
  /// Another attempt may well succeed.
  bool worth_retrying = false;
  /// The scheduler ended the job at its time limit.
  bool timed_out = false;
  /// The scheduler ended the job, or a part of it, at its memory limit.
  bool out_of_memory = false;
  /// The next attempt does not count as a retry, because the cause cannot come again.
  bool retry_is_free = false;
};

/// A RunPlace identifies the run to which the jobs belong.
struct RunPlace {
  /// Lower-case letters and digits.
  std::string id;
  fs::path folder;
  /// The directory of a job that names none.
  fs::path directory;
};

/// A Backend gets node agents to run jobs. It knows nothing of what the jobs mean.
///
/// When a backend is destroyed or Paceline dies, its jobs either end or can be adopted later.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Called once, before any job.
  virtual void begin(const RunPlace& run) { run_ = run; }

  /// How many jobs it takes at once.
  virtual std::size_t capacity() const { return 1; }

  /// `folder` is absolute and holds the job's stored form. Returns the scheduler's name for the job, which
  /// the journal keeps. A RunError ends the run, which can be resumed; a fault of this one job is a `JobEnd`.
  virtual std::string submit(const Job& job, const fs::path& folder) = 0;

  /// Takes over a job of an earlier Paceline, whose `handle` is empty if that died before noting it. True
  /// when `wait` will report the job's end. False when nothing of it is left running and it must run again.
  virtual bool adopt(const Job& job, const fs::path& folder, const std::string& handle) = 0;

  /// Returns at the first end, at a signal, or after `seconds`.
  virtual std::vector<JobEnd> wait(double seconds) = 0;

  /// Whether the job has reached its nodes.
  virtual bool has_begun(const std::string& /*job_id*/) { return true; }

  /// Asks the job to stop. Its end still comes through `wait`.
  virtual void cancel(const std::string& job_id, StopReason reason) = 0;

  /// What the tracer shows of a running job, over all its nodes, as seen at some time since the last answer.
  /// Nothing while that is not known.
  virtual std::optional<trace::LiveProgress> progress(const std::string& job_id) = 0;

  /// Passes a new request on to the nodes of a running job, and returns their answers so far. It is called
  /// again with the same request until the answers are whole, and never waits.
  virtual LookAnswers look(const std::string& /*job_id*/, const LookRequest& /*request*/) {
    return {.is_whole = true};
  }

  /// What the user should hear now, such as why a job is waiting.
  std::vector<std::string> take_news() { return std::exchange(news_, {}); }

 protected:
  RunPlace run_;
  std::vector<std::string> news_;
};

}  // namespace paceline::launch
