#include "launch/backends/mixed.h"

#include <set>

#include "launch/backends/local.h"

namespace paceline::launch {
namespace {

class MixedBackend : public Backend {
 public:
  explicit MixedBackend(std::unique_ptr<Backend> cluster) : cluster_(std::move(cluster)) {}

  void begin(const RunPlace& run) override {
    cluster_->begin(run);
    local_->begin(run);
  }

  std::size_t capacity() const override { return cluster_->capacity(); }

  std::string submit(const Job& job, const fs::path& folder) override {
    return assign(job).submit(job, folder);
  }

  bool adopt(const Job& job, const fs::path& folder, const std::string& handle) override {
    return assign(job).adopt(job, folder, handle);
  }

  std::vector<JobEnd> wait(double seconds) override {
    std::vector<JobEnd> ends = local_->wait(0);
    for (JobEnd& end : cluster_->wait(ends.empty() ? seconds : 0)) ends.push_back(std::move(end));
    for (const JobEnd& end : ends) local_jobs_.erase(end.job_id);
    news_ = cluster_->take_news();
    return ends;
  }

  bool has_begun(const std::string& job_id) override { return owner(job_id).has_begun(job_id); }
  void cancel(const std::string& job_id, StopReason reason) override { owner(job_id).cancel(job_id, reason); }
  std::optional<trace::LiveProgress> progress(const std::string& job_id) override {
    return owner(job_id).progress(job_id);
  }

 private:
  Backend& assign(const Job& job) {
    if (const auto own = own_target(job); own && own->is_local()) local_jobs_.insert(job.id);
    return owner(job.id);
  }
  Backend& owner(const std::string& job_id) { return local_jobs_.contains(job_id) ? *local_ : *cluster_; }

  std::unique_ptr<Backend> cluster_;
  std::unique_ptr<Backend> local_ = make_local_backend(1);
  std::set<std::string> local_jobs_;
};

}  // namespace

std::unique_ptr<Backend> with_local_jobs(std::unique_ptr<Backend> cluster) {
  return std::make_unique<MixedBackend>(std::move(cluster));
}

}  // namespace paceline::launch
