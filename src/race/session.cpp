#include "race/session.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "base/json.h"
#include "base/text.h"
#include "race/iterations.h"
#include "race/transport/mpi.h"
#include "race/watchdog.h"
#include "stats/random.h"

namespace paceline::race {
namespace {

/// Ranks may start far apart, and loading GPU libraries takes long.
constexpr double kExtraSetUpSeconds = 60;

/// What a rank has prepared by itself, before it relies on any other.
struct Workshop {
  TransportKind transport = TransportKind::kGloo;
  std::vector<std::string> notes;
  std::unique_ptr<Device> device;
  std::unique_ptr<Nccl> nccl;
  Plan plan;
  std::unique_ptr<Stepper> stepper;
};

void open_device(const Config& config, const Placement& placement, Workshop& workshop) {
  const bool automatic = config.transport == TransportKind::kAuto;
  if (config.transport == TransportKind::kNccl || (automatic && has_gpu_driver())) {
    if (config.gpu_max_hw_queues) {
      setenv("GPU_MAX_HW_QUEUES", std::to_string(*config.gpu_max_hw_queues).c_str(), /*replace=*/0);
    }
    workshop.device = open_gpu(placement.local_rank, config.simulate_compute);
    if (workshop.device) {
      workshop.transport = TransportKind::kNccl;
      workshop.nccl = load_nccl(workshop.device->hardware());
      return;
    }
    if (!automatic) throw RunError("transport nccl needs a GPU, and this process can see none");
    workshop.notes.emplace_back("this machine has a GPU driver, but no GPU is visible, so none is tested");
  }
  if (!automatic) workshop.transport = config.transport;
  if (workshop.transport == TransportKind::kGloo) {
    // Gloo's event thread spins while another holds a lock. Where ranks share cores, threads that do not
    // preempt each other on waking are several times faster.
    const sched_param priority{};
    sched_setscheduler(0, SCHED_BATCH, &priority);
  }
  workshop.device = open_cpu(placement.local_ranks.value_or(1));
}

/// Ranks that differ in this would send each other buffers of the wrong size or contents.
std::string fingerprint(const Workshop& workshop) {
  const Plan& plan = workshop.plan;
  auto hash = static_cast<std::uint64_t>(plan.config.dtype);
  for (const Task& task : plan.tasks) {
    hash = stats::mix(stats::mix(hash, task.elements), name_of(task.operation));
  }
  hash = stats::mix(hash, plan.config.stop_on_first_corruption ? 1 : 0);
  if (plan.config.deterministic)
    hash = stats::mix(hash, static_cast<std::uint64_t>(plan.config.deterministic_seed));
  return "mode " + name_of(plan.config.mode) + " over " + name_of(workshop.transport) + ", " +
         count_of(plan.ranks, "rank") + ", " + count_of(plan.iterations, "iteration") + ", buffer layout " +
         std::to_string(hash % 1'000'000'000);
}

/// Rank 0's answer to the ranks' greetings.
Value conclude(const std::vector<std::string>& greetings) {
  Value conclusion = Value::map({{"status", kExitGood}});
  Value hosts = Value::list();
  std::string plan;
  for (std::size_t rank = 0; rank < greetings.size(); ++rank) {
    const std::string name = "rank " + std::to_string(rank);
    const Value greeting = parse_json(greetings[rank], "the greeting of " + name);
    if (const std::int64_t status = greeting["status"].integer(); status != kExitGood) {
      const std::string who = status == kExitBadInput ? "" : name + " on " + greeting["host"].text() + ": ";
      return Value::map({{"status", status}, {"error", who + greeting["error"].text()}});
    }
    if (rank == 0) plan = greeting["plan"].text();
    if (greeting["plan"].text() != plan) {
      std::string error = "the ranks have different settings: rank 0 has " + plan;
      error += "; " + name + " has " + greeting["plan"].text();
      return Value::map({{"status", kExitBadInput}, {"error", error}});
    }
    hosts.push(greeting["host"]);
    if (!is_loopback(greeting["store"].text())) conclusion.set("store", greeting["store"]);
  }
  conclusion.set("hosts", hosts);
  return conclusion;
}

void note_topology(const Config& config, const Placement& placement, const std::vector<std::string>& hosts,
                   std::vector<std::string>& notes) {
  const std::int64_t local = placement.local_ranks.value_or(std::ranges::count(hosts, hosts.front()));
  if (!config.expected_local_world_size || local == *config.expected_local_world_size) return;
  notes.push_back("expected_local_world_size is " + std::to_string(*config.expected_local_world_size) +
                  ", but rank 0's node has " + count_of(local, "rank"));
}

class Session {
 public:
  Session(const Config& config, const Environment& environment, const Outlets& outlets)
      : config_(config),
        environment_(environment),
        outlets_(outlets),
        patience_(config.timeout_seconds + kExtraSetUpSeconds),
        placement_(find_placement(environment)),
        store_(open_store()),
        team_(store_, placement_.key_prefix, placement_.rank, placement_.ranks, patience_) {}

  int run() {
    agree_on_seed();
    Value agreed;
    bool intact = false;
    {
      Watchdog watchdog(team_, pulse_,
                        {store_, !placement_.agent_store, config_.timeout_seconds, patience_,
                         [this](Finding finding) { report_breakdown(std::move(finding)); }});
      try {
        agreed = agree_on_plan();
        if (server_) server_->stop_listening();
        if (agreed["status"].integer() == kExitGood) intact = run_workload(agreed);
        const Waiting waiting(pulse_);
        team_.any(false);
      } catch (const std::exception& error) {
        watchdog.fail(error.what());
      }
    }
    if (mpi_) mpi_->finalize();
    if (agreed["status"].integer() == kExitBadInput) throw InputError(agreed["error"].text());
    if (agreed["status"].integer() != kExitGood) throw RunError(agreed["error"].text());
    if (unpublished_) std::rethrow_exception(unpublished_);
    return intact ? kExitGood : kExitBadNews;
  }

 private:
  Endpoint open_store() {
    Endpoint store{placement_.store_host, placement_.store_port};
    const bool by_mpi = store.address.empty();
    if (by_mpi || config_.transport == TransportKind::kMpi) mpi_.emplace(placement_);
    if (by_mpi) store = {placement_.on_one_node() ? "127.0.0.1" : host_name(), 0};
    if (placement_.rank == 0 && !placement_.agent_store) {
      const bool is_local = is_loopback(store.address) || placement_.on_one_node();
      store.port =
          server_.emplace(listen_on(is_local ? std::optional(store.address) : std::nullopt, store.port))
              .port();
    }
    return by_mpi ? mpi_->broadcast(store) : store;
  }

  void agree_on_seed() {
    const auto given = environment_.find(kTrialSeedVariable);
    const bool has_seed = given != environment_.end() && !given->second.empty();
    seed_ = stats::mix(0, team_.broadcast(has_seed ? given->second : std::to_string(std::random_device()())));
    faults_ = present_faults(config_, seed_, environment_);
  }

  void prepare() {
    open_device(config_, placement_, workshop_);
    workshop_.plan = make_plan(config_, workshop_.device->hardware(), placement_.ranks);
    const std::uint64_t seed =
        config_.deterministic ? static_cast<std::uint64_t>(config_.deterministic_seed) : seed_;
    workshop_.stepper =
        std::make_unique<Stepper>(workshop_.plan, placement_.rank, seed, faults_, *workshop_.device, pulse_);
  }

  Value agree_on_plan() {
    Value greeting = Value::map(
        {{"status", kExitGood}, {"host", host_name()}, {"store", far_end(team_.store().socket()).address}});
    try {
      prepare();
      greeting.set("plan", fingerprint(workshop_));
    } catch (const std::exception& error) {
      greeting.set("status",
                   dynamic_cast<const InputError*>(&error) != nullptr ? kExitBadInput : kExitCouldNotRun);
      greeting.set("error", error.what());
    }
    const Waiting waiting(pulse_);
    return parse_json(team_.broadcast(to_json(conclude(team_.gather(to_json(greeting))))), "rank 0's answer");
  }

  Transport& connect(const Value& agreed) {
    if (workshop_.transport == TransportKind::kMpi) return *mpi_;
    if (workshop_.nccl) {
      workshop_.nccl->connect(team_);
      return *workshop_.nccl;
    }
    // The way to the store is a way to the other ranks. On the store's own machine it may be loopback, and
    // then the address that ranks elsewhere used is the one.
    std::string address = own_end(team_.store().socket()).address;
    if (is_loopback(address) && !agreed["store"].is_null()) address = agreed["store"].text();
    gloo_ = connect_gloo(team_, address, patience_);
    return *gloo_;
  }

  bool run_workload(const Value& agreed) {
    const auto say = [this](const std::string& text) {
      if (placement_.rank == 0) outlets_.say(text);
    };
    const std::vector<std::string> hosts = Field(agreed["hosts"], "rank 0's answer").texts();
    std::vector<std::string> notes = notes_on(workshop_.plan);
    notes.insert(notes.begin(), workshop_.notes.begin(), workshop_.notes.end());
    note_topology(config_, placement_, hosts, notes);
    say("mode " + name_of(config_.mode) + " on " + count_of(placement_.ranks, "rank") + " over " +
        name_of(workshop_.transport) + (workshop_.nccl ? " (GPU)" : " (CPU)"));
    for (const std::string& note : notes) say("note: " + note);
    tally_.begin(workshop_.plan, hosts, notes);

    const bool intact =
        run_iterations({workshop_.plan, team_, *workshop_.stepper, connect(agreed), pulse_, tally_, say});
    try {
      if (placement_.rank == 0) outlets_.publish(tally_.report());
    } catch (const RunError&) {
      // A full disk is not a crash of the workload.
      unpublished_ = std::current_exception();
    }
    return intact;
  }

  void report_breakdown(Finding finding) {
    if (!pulse_.running) return outlets_.say("could not start: " + finding.evidence);
    const FaultKind kind = finding.kind == FindingKind::kHang ? FaultKind::kHang : FaultKind::kCrash;
    finding.planted = std::ranges::any_of(faults_, [&](const Fault& fault) {
      return fault.kind == kind && finding.ranks == std::vector{fault.rank};
    });
    outlets_.publish(tally_.report(finding));
  }

  const Config& config_;
  const Environment& environment_;
  const Outlets& outlets_;
  double patience_;
  Placement placement_;
  std::optional<Mpi> mpi_;
  std::optional<StoreServer> server_;
  Endpoint store_;
  Team team_;
  std::uint64_t seed_ = 0;
  std::vector<Fault> faults_;
  Pulse pulse_;
  Tally tally_;
  std::unique_ptr<Transport> gloo_;
  Workshop workshop_;
  std::exception_ptr unpublished_;
};

}  // namespace

int run_rank(const Config& config, const Environment& environment, const Outlets& outlets) {
  return Session(config, environment, outlets).run();
}

}  // namespace paceline::race
