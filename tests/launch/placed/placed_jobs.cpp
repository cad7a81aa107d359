#include "placed_jobs.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <stdexcept>

#include "base/documents/yaml.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"
#include "experiment/experiment_file.h"
#include "launch/fleet_hosts.h"
#include "launch/make_job.h"

namespace paceline::testing {
namespace {

/// A pod has a hostname of its own, but on the bed its address tells its node.
constexpr const char* kCommand = R"(
command:
  - sh
  - -c
  - 'if [ -d /paceline ]; then echo node$(hostname -i | cut -d. -f3); else hostname; fi;
     : >$MARKS/ranks/$PACELINE_JOB_ID.$RANK; until [ -e $MARKS/go ]; do sleep 0.2; done'
ranks_per_node: 1
)";

Experiment experiment_on(const Bed& bed, const std::string& settings, const std::string& keys) {
  const Value document = parse_yaml(bed.target_lines(settings) + kCommand + keys, "test.yaml");
  return read_experiment(Field(document, "test.yaml"), Registry());
}

}  // namespace

BedVariables::BedVariables(const Bed& bed) {
  for (const auto& [name, value] : bed.variables()) setenv(name.c_str(), value.c_str(), 1);
  signal(SIGPIPE, SIG_IGN);
}

BedVariables::~BedVariables() {
  clearenv();
  for (const auto& [name, value] : before_) setenv(name.c_str(), value.c_str(), 1);
}

std::string listing_of(const Bed& bed, const std::string& settings) {
  const auto words = [](const FleetHost& host) {
    return host.name + (host.why_unavailable.empty() ? "" : " (" + host.why_unavailable + ")");
  };
  return join(mapped(launch::list_hosts(experiment_on(bed, settings, "").target), words), "; ");
}

PlacedJobs::PlacedJobs(const Bed& bed, const std::string& settings, const std::string& keys)
    : bed_(bed),
      folder_(bed.dir() / "shared/run"),
      run_id_(lowercase(folder_.path().filename().string())),
      experiment_(experiment_on(bed, settings, keys + "\nenv: {MARKS: " + folder_.path().string() + "}\n")) {
  make_directories(folder_.path() / "ranks");
  experiment_.design = Fleet{.hosts = launch::list_hosts(experiment_.target)};
  begin();
}

void PlacedJobs::begin() {
  backend_ = launch::make_backend(experiment_);
  backend_->begin({run_id_, folder_.path(), folder_.path()});
}

std::string PlacedJobs::id_of(int number) const { return run_id_ + "-" + std::to_string(number) + "-1"; }

Job PlacedJobs::job_of(int number, const std::vector<int>& nodes) const {
  Case sized = experiment_.cases.front();
  sized.job.nodes = static_cast<int>(nodes.size());
  Job job = launch::make_job(sized, experiment_);
  job.id = job.name = id_of(number);
  job.directory = folder_.path();
  job.hosts = mapped(nodes, [&](int node) { return bed_.node_name(node); });
  return job;
}

void PlacedJobs::submit(int number, const std::vector<int>& nodes) {
  const Job job = job_of(number, nodes);
  make_directories(folder_of(number));
  write_file_atomically(folder_of(number) / kJobFile, to_json(to_value(job)));
  backend_->submit(job, folder_of(number));
}

int PlacedJobs::adopt_after_a_kill(const std::map<int, std::vector<int>>& jobs) {
  const pid_t child = fork();
  if (child == 0) {
    try {
      int ranks = 0;
      for (const auto& [number, nodes] : jobs) {
        submit(number, nodes);
        ranks += static_cast<int>(nodes.size());
      }
      await_ranks(ranks);
    } catch (const std::exception&) {
      _exit(1);
    }
    raise(SIGKILL);
  }
  if (wait_for(child).signal != SIGKILL) throw std::runtime_error("the jobs did not start");
  int adopted = 0;
  for (const auto& [number, nodes] : jobs) {
    if (backend_->adopt(job_of(number, nodes), folder_of(number), "")) {
      ++adopted;
    } else {
      submit(number, nodes);
    }
  }
  return adopted;
}

void PlacedJobs::keep_going_until(const std::function<bool()>& is_done) {
  for (const double deadline = monotonic_seconds() + 180; !is_done();) {
    if (monotonic_seconds() > deadline) throw std::runtime_error("waited in vain: " + join(news_, "\n"));
    for (const launch::JobEnd& end : backend_->wait(0.1)) {
      ends_[end.job_id] = end;
      if (!end.error.empty()) news_.push_back(end.job_id + " ended: " + end.error);
    }
    extend(news_, backend_->take_news());
  }
}

void PlacedJobs::await_ranks(int count) {
  keep_going_until([&] { return std::ssize(folder_entries(folder_.path() / "ranks")) >= count; });
}

launch::JobEnd PlacedJobs::end_of(int number) {
  keep_going_until([&] { return has_ended(number); });
  return ends_.at(id_of(number));
}

void PlacedJobs::release() const { write_file_atomically(folder_.path() / "go", ""); }

std::string PlacedJobs::nodes_of(int number) const {
  std::vector<std::string> names;
  for (const NodeRecord& record : read_node_records(folder_of(number))) {
    const fs::path output = folder_of(number) / ("rank-" + std::to_string(record.node) + ".out");
    names.emplace_back(trim(read_file(output)));
  }
  return join(names, " ");
}

}  // namespace paceline::testing
