#include "engine/fake_backend.h"

#include <algorithm>
#include <csignal>
#include <stdexcept>

#include "base/json.h"

namespace paceline::testing {

std::string FakeBackend::submit(const Job& job, const fs::path& folder) {
  if (jobs_.size() >= room) throw std::logic_error(job.name + " was submitted to a full backend");
  std::deque<Attempt>& script = scripts[job.name];
  jobs_.push_back({job.id, job.name, folder, script.empty() ? Attempt{} : script.front()});
  if (!script.empty()) script.pop_front();
  events.push_back("submit " + job.name);
  job_ids.push_back(job.id);
  if (after_submit) after_submit(job);
  return "job-" + std::to_string(job_ids.size());
}

bool FakeBackend::adopt(const Job& job, const fs::path& /*folder*/, const std::string& handle) {
  if (std::ranges::count(jobs_, job.id, &Running::id) == 0) return false;
  events.push_back("adopt " + job.name + (handle.empty() ? "" : " as " + handle));
  return true;
}

std::vector<launch::JobEnd> FakeBackend::wait(double /*seconds*/) {
  constexpr int kMostWaits = 1000;
  if (++waits_ > kMostWaits) throw std::logic_error("the run does not end");
  if (before_wait.contains(waits_)) before_wait[waits_]();
  std::vector<launch::JobEnd> ends;
  for (Running& job : jobs_) {
    --(job.attempt.queued > 0 ? job.attempt.queued : job.attempt.runs);
    if (job.stopped) job.attempt.runs = 0;
    if (job.attempt.runs > 0) continue;
    if (job.attempt.end.error.empty()) write_record(job);
    events.push_back("end " + job.name);
    ends.push_back(job.attempt.end);
    ends.back().job_id = job.id;
  }
  std::erase_if(jobs_, [](const Running& job) { return job.attempt.runs <= 0; });
  return ends;
}

bool FakeBackend::has_begun(const std::string& job_id) { return running(job_id).attempt.queued == 0; }

void FakeBackend::cancel(const std::string& job_id, StopReason reason) {
  Running& job = running(job_id);
  events.push_back("cancel " + job.name);
  if (!job.attempt.outruns_cancel) job.stopped = reason;
}

FakeBackend::Running& FakeBackend::running(const std::string& job_id) {
  const auto found = std::ranges::find(jobs_, job_id, &Running::id);
  if (found == jobs_.end()) throw std::logic_error("there is no job " + job_id);
  return *found;
}

void FakeBackend::write_record(const Running& job) {
  ProcessRecord process{.step = kMainStep, .rank = 0, .output = "rank-0", .started = 1, .ended = 2};
  process.stopped_by_agent = job.stopped.has_value();
  if (job.stopped) {
    process.status.signal = SIGTERM;
  } else {
    process.status.code = job.attempt.exit_code;
  }
  const NodeRecord record{.host = "fake",
                          .world_size = 1,
                          .stopped = job.stopped,
                          .storage_error = job.attempt.storage_error,
                          .processes = {process}};
  write_file_atomically(job.folder / node_record_name(0), to_json(to_value(record)));
  write_file_atomically(job.folder / "rank-0.out", job.id + "\n");
  write_file_atomically(job.folder / "rank-0.err", "");
}

}  // namespace paceline::testing
