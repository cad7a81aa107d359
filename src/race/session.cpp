#include "race/session.h"

#include <algorithm>
#include <cstdlib>

#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"
#include "race/meeting.h"
#include "race/report.h"
#include "race/stepper.h"
#include "race/transport/transport.h"
#include "race/watchdog.h"
#include "stats/random.h"

namespace paceline::race {
namespace {

/// Bounds what a rank that sees nothing but damage sends to rank 0.
constexpr std::size_t kMaxSightings = 1024;

/// Testimony holds what all ranks saw. Only rank 0 has it.
struct Testimony {
  std::vector<Damage> seen;
  /// Tasks and ranks, for marking findings as planted.
  std::set<std::pair<int, int>> struck;
};

/// The operations whose culprit is not yet sure, as one letter each, so that rank 0 can broadcast them.
std::string operations_in_doubt(const Schedule& schedule, const std::vector<Ruling>& rulings) {
  std::set<char> operations;
  for (const Ruling& ruling : rulings) {
    const Operation operation = schedule.task(ruling.damage.place.task).operation;
    if (ruling.culprits.empty() || ruling.presumed)
      operations.insert(static_cast<char>('a' + static_cast<int>(operation)));
  }
  return {operations.begin(), operations.end()};
}

bool is_planted(const Ruling& ruling, const Testimony& testimony) {
  const auto has_struck = [&](const std::vector<int>& ranks) {
    return std::ranges::any_of(
        ranks, [&](int rank) { return testimony.struck.contains({ruling.damage.place.task, rank}); });
  };
  return has_struck(ruling.culprits) || has_struck(ruling.suspects) || has_struck({ruling.damage.place.rank});
}

/// Ranks that differ in this would send each other buffers of the wrong size or contents.
std::string fingerprint(const Schedule& schedule, TransportKind transport) {
  auto hash = static_cast<std::uint64_t>(schedule.config.dtype);
  for (const Task& task : schedule.tasks) {
    hash = stats::mix(stats::mix(hash, task.elements), name_of(task.operation));
  }
  hash = stats::mix(hash, schedule.config.stop_on_first_corruption ? 1 : 0);
  if (schedule.config.deterministic)
    hash = stats::mix(hash, static_cast<std::uint64_t>(schedule.config.deterministic_seed));
  return "mode " + name_of(schedule.config.mode) + " over " + name_of(transport) + ", " +
         count_of(schedule.ranks, "rank") + ", " + count_of(schedule.iterations, "iteration") +
         ", buffer layout " + std::to_string(hash % 1'000'000'000);
}

/// Rank 0's answer to the ranks' greetings.
Value conclude(const std::vector<std::string>& greetings) {
  Value conclusion = Value::map({{"status", kExitGood}});
  Value hosts = Value::list();
  std::string schedule;
  for (std::size_t rank = 0; rank < greetings.size(); ++rank) {
    const std::string name = "rank " + std::to_string(rank);
    const Value greeting = parse_json(greetings[rank], "the greeting of " + name);
    if (const std::int64_t status = greeting["status"].integer(); status != kExitGood) {
      const std::string who = status == kExitBadInput ? "" : name + " on " + greeting["host"].text() + ": ";
      return Value::map({{"status", status}, {"error", who + greeting["error"].text()}});
    }
    if (rank == 0) schedule = greeting["plan"].text();
    if (greeting["plan"].text() != schedule) {
      std::string error = "the ranks have different settings: rank 0 has " + schedule;
      error += "; " + name + " has " + greeting["plan"].text();
      return Value::map({{"status", kExitBadInput}, {"error", error}});
    }
    hosts.push(greeting["host"]);
    if (!rendezvous::is_loopback(greeting["store"].text())) conclusion.set("store", greeting["store"]);
  }
  conclusion.set("hosts", hosts);
  return conclusion;
}

/// Session is one rank's run, from the rendezvous to its exit status.
class Session {
 public:
  Session(const Config& config, const Environment& environment, const Outlets& outlets)
      : config_(config),
        environment_(environment),
        outlets_(outlets),
        patience_(config.timeout_seconds + kExtraSetUpSeconds),
        meeting_(environment, config.transport == TransportKind::kMpi, patience_) {}

  int run() {
    agree_on_seed();
    Value agreed;
    bool intact = false;
    {
      Watchdog watchdog(team_, pulse_,
                        {meeting_.store, !placement_.agent_store, config_.timeout_seconds, patience_,
                         [this](Finding finding) { report_breakdown(std::move(finding)); }});
      try {
        agreed = agree_on_schedule();
        if (meeting_.server) meeting_.server->stop_listening();
        if (agreed["status"].integer() == kExitGood) intact = run_workload(agreed);
        any(false);
      } catch (const std::exception& error) {
        watchdog.fail(error.what());
      }
    }
    if (meeting_.mpi) meeting_.mpi->finalize();
    if (agreed["status"].integer() == kExitBadInput) throw InputError(agreed["error"].text());
    if (agreed["status"].integer() != kExitGood) throw RunError(agreed["error"].text());
    if (unpublished_) std::rethrow_exception(unpublished_);
    return intact ? kExitGood : kExitBadNews;
  }

 private:
  void agree_on_seed() {
    seed_ = stats::mix(0, team_.broadcast(own_seed(environment_)));
    faults_ = present_faults(config_, seed_, environment_);
    if (std::ranges::all_of(config_.inject, [](const Fault& fault) { return fault.aim.host.empty(); }))
      return;
    faults_ = aimed_at_ranks(faults_, mapped(meeting_.share(host_name()), &Value::text));
  }

  /// Returns false when no GPU is visible.
  bool open_gpu_and_nccl(bool with_blas) {
    if (config_.gpu_max_hw_queues) {
      setenv("GPU_MAX_HW_QUEUES", std::to_string(*config_.gpu_max_hw_queues).c_str(), /*replace=*/0);
    }
    device_ = open_gpu(placement_.local_rank, with_blas);
    if (device_) nccl_ = std::make_unique<Nccl>(device_->hardware());
    return device_ != nullptr;
  }

  /// Why this rank cannot work on a GPU, or null when it can.
  Value try_gpu(bool with_blas) {
    try {
      return may_have_gpus(environment_) && open_gpu_and_nccl(with_blas) ? Value() : "it shows no GPU";
    } catch (const std::exception& error) {
      return error.what();
    }
  }

  /// Settles with the other ranks for as much of the GPUs' libraries as all of them have.
  bool open_best_gpu() {
    Value lack = try_gpu(config_.simulate_compute);
    const bool is_whole = lack.is_null();
    if (!is_whole && config_.simulate_compute) lack = try_gpu(/*with_blas=*/false);
    const Waiting waiting(pulse_);
    const Value::List offers = meeting_.share(Value::map({{"host", host_name()}, {"lack", lack}}));
    for (const Value& offer : offers) {
      if (offer["lack"].is_null()) continue;
      notes_.push_back("no GPU is tested: on " + offer["host"].text() + ", " + offer["lack"].text());
      nccl_.reset();
      return false;
    }
    if (team_.any(!is_whole)) {
      config_.simulate_compute = false;
      notes_.emplace_back("a rank has no BLAS library, so the GPUs run no compute load");
    }
    return true;
  }

  void open_device() {
    const TransportKind asked = config_.transport;
    bool on_gpu = false;
    if (asked == TransportKind::kBest) {
      on_gpu = open_best_gpu();
    } else if (asked == TransportKind::kNccl || (asked == TransportKind::kAuto && has_gpu_driver())) {
      on_gpu = open_gpu_and_nccl(config_.simulate_compute);
      if (!on_gpu && asked == TransportKind::kNccl)
        throw RunError("transport nccl needs a GPU, and this process can see none");
      if (!on_gpu)
        notes_.emplace_back("this machine has a GPU driver, but no GPU is visible, so none is tested");
    }
    if (asked == TransportKind::kMpi) transport_kind_ = asked;
    if (on_gpu) transport_kind_ = TransportKind::kNccl;
    if (!on_gpu) device_ = open_cpu(placement_.local_ranks.value_or(1));
  }

  /// First does what a rank can do by itself, before it relies on any other.
  Value agree_on_schedule() {
    Value greeting =
        Value::map({{"status", kExitGood}, {"host", host_name()}, {"store", meeting_.store_address()}});
    try {
      open_device();
      schedule_ = make_schedule(config_, device_->hardware(), placement_.ranks);
      const std::uint64_t seed =
          config_.deterministic ? static_cast<std::uint64_t>(config_.deterministic_seed) : seed_;
      stepper_ = std::make_unique<Stepper>(schedule_, placement_.rank, seed, faults_, *device_, pulse_);
      greeting.set("plan", fingerprint(schedule_, transport_kind_));
    } catch (const std::exception& error) {
      greeting.set("status",
                   dynamic_cast<const InputError*>(&error) != nullptr ? kExitBadInput : kExitCouldNotRun);
      greeting.set("error", error.what());
    }
    const Waiting waiting(pulse_);
    return parse_json(team_.broadcast(to_json(conclude(team_.gather(to_json(greeting))))), "rank 0's answer");
  }

  Transport& connect(const Value& agreed) {
    if (transport_kind_ == TransportKind::kMpi) return *meeting_.mpi;
    if (nccl_) {
      nccl_->connect(team_);
      return *nccl_;
    }
    tcp_ = connect_tcp(team_, meeting_.own_address(agreed["store"]), patience_);
    return *tcp_;
  }

  bool any(bool yes) {
    const Waiting waiting(pulse_);
    return team_.any(yes);
  }

  /// Progress is for a person, so only rank 0 gives any.
  void say(const std::string& text) const {
    if (placement_.rank == 0) outlets_.say(text);
  }

  void hear_all(std::int64_t iteration, std::vector<Damage> own, Testimony& testimony) {
    // The judge takes silence for health, so a task is reported by all who saw it damaged or by none.
    int cut = static_cast<int>(schedule_.tasks.size());
    if (own.size() > kMaxSightings) cut = own[kMaxSightings].place.task + 1;
    Value list = Value::list();
    for (const Damage& damage : own) {
      if (damage.place.task < cut) list.push(to_value(damage));
    }
    const Value message =
        Value::map({{"seen", list}, {"cut", cut}, {"struck", stepper_->injector().struck(iteration)}});

    std::vector<Damage> seen;
    int from = 0;
    for (const std::string& text : team_.gather(to_json(message))) {
      const Value heard = parse_json(text, "the report of rank " + std::to_string(from));
      for (const Value& item : heard["seen"].items()) seen.push_back(damage_from(item));
      for (const Value& task : heard["struck"].items()) testimony.struck.emplace(task.integer(), from);
      cut = std::min(cut, static_cast<int>(heard["cut"].integer()));
      ++from;
      ++pulse_.beats;
    }
    std::ranges::copy_if(seen, std::back_inserter(testimony.seen),
                         [&](const Damage& damage) { return damage.place.task < cut; });
  }

  void investigate(std::int64_t iteration, std::vector<Damage> own, Transport& transport) {
    Testimony testimony;
    std::string doubts;
    {
      const Waiting waiting(pulse_);
      hear_all(iteration, std::move(own), testimony);
      doubts = team_.broadcast(operations_in_doubt(schedule_, judge(schedule_, testimony.seen)));
    }
    for (const char letter : doubts) {
      stepper_->follow_up(iteration, static_cast<Operation>(letter - 'a'), transport);
      std::vector<Damage> found = stepper_->checker().collect();
      const Waiting waiting(pulse_);
      hear_all(iteration, std::move(found), testimony);
    }
    for (const Ruling& ruling : judge(schedule_, testimony.seen)) {
      const std::optional<Finding> news = report_.add(ruling, is_planted(ruling, testimony));
      if (news && !config_.stop_on_first_corruption) {
        say("iteration " + std::to_string(iteration) + ": " + headline(*news));
      }
    }
  }

  /// Runs and checks each iteration. After a damaged one, rank 0 judges what all ranks saw, and all stop
  /// together if the settings say so. Returns, on every rank, whether all was intact.
  bool run_iterations(Transport& transport) {
    any(false);
    pulse_.running = true;

    std::int64_t damaged = 0;
    for (std::int64_t iteration = 0; iteration < schedule_.iterations; ++iteration) {
      pulse_.iteration = iteration;
      const double seconds = stepper_->step(iteration, transport);
      std::vector<Damage> own = stepper_->checker().collect();
      report_.count_iteration(seconds, stepper_->checker().bytes_checked());
      if (any(!own.empty())) {
        ++damaged;
        investigate(iteration, std::move(own), transport);
        if (config_.stop_on_first_corruption) break;
      }
      if (config_.log_interval > 0 && (iteration + 1) % config_.log_interval == 0) {
        say(std::to_string(iteration + 1) + " of " + count_of(schedule_.iterations, "iteration") +
            " checked, " + std::to_string(damaged) + " with corruption");
      }
    }
    return damaged == 0;
  }

  bool run_workload(const Value& agreed) {
    const std::vector<std::string> hosts = Field(agreed["hosts"], "rank 0's answer").texts();
    std::ranges::copy(notes_on(schedule_), std::back_inserter(notes_));
    const std::int64_t local = placement_.local_ranks.value_or(std::ranges::count(hosts, hosts.front()));
    if (const auto expected = config_.expected_local_world_size; expected && local != *expected) {
      notes_.push_back("expected_local_world_size is " + std::to_string(*expected) +
                       ", but rank 0's node has " + count_of(local, "rank"));
    }
    say("mode " + name_of(config_.mode) + " on " + count_of(placement_.ranks, "rank") + " over " +
        name_of(transport_kind_) + (nccl_ ? " (GPU)" : " (CPU)"));
    for (const std::string& note : notes_) say("note: " + note);
    report_.begin(schedule_, hosts, notes_);

    const bool intact = run_iterations(connect(agreed));
    try {
      if (placement_.rank == 0) outlets_.publish(report_.build());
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
    outlets_.publish(report_.build(finding));
  }

  Config config_;
  const Environment& environment_;
  const Outlets& outlets_;
  double patience_;
  Meeting meeting_;
  const rendezvous::Placement& placement_ = meeting_.placement;
  rendezvous::Team& team_ = meeting_.team;
  std::uint64_t seed_ = 0;
  std::vector<Fault> faults_;
  Pulse pulse_;
  ReportBuilder report_;
  std::unique_ptr<Transport> tcp_;
  TransportKind transport_kind_ = TransportKind::kTcp;
  std::vector<std::string> notes_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Nccl> nccl_;
  Schedule schedule_;
  std::unique_ptr<Stepper> stepper_;
  std::exception_ptr unpublished_;
};

}  // namespace

int run_rank(const Config& config, const Environment& environment, const Outlets& outlets) {
  return Session(config, environment, outlets).run();
}

}  // namespace paceline::race
