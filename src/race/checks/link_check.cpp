#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <future>

#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"
#include "race/checks/checks.h"
#include "race/checks/link_end.h"
#include "race/checks/planted.h"
#include "race/meeting.h"
#include "race/watchdog.h"
#include "stats/random.h"
#include "stats/summary.h"

namespace paceline::race {
namespace {

constexpr std::size_t kTcpMessageBytes = std::size_t{1} << 20;
constexpr std::size_t kGpuMessageBytes = std::size_t{64} << 20;
constexpr double kTcpSeconds = 1.5;
constexpr double kSecondsPerGpuPair = 0.5;
constexpr std::size_t kPingBytes = kCacheLine;
/// The round trips in one repeat for latency. A GPU needs many, to outweigh the wait for its stream.
constexpr std::size_t kTcpPings = 4;
constexpr std::size_t kGpuPings = 32;
/// The repeats in a row of one kind and direction.
constexpr int kRepeatsInARow = 4;
/// The first batch does not count: TCP opens its window in it, and NCCL makes its connections.
constexpr int kFewestBatches = 3;
/// Longer than any repeat, and still a number in JSON.
constexpr double kNever = 1e9;

/// A Route is one path between the nodes, with its figures.
struct Route {
  /// Each rank's GPU, or none over TCP.
  std::array<std::optional<int>, 2> gpus;
  /// By the rank that sends.
  std::array<double, 2> gb_s{};
  double latency_us = 0;

  double bandwidth() const { return std::min(gb_s[0], gb_s[1]); }
  std::size_t pings() const { return gpus[0] ? kGpuPings : kTcpPings; }
};

/// Fastest holds the seconds of one rank's fastest repeats. Other work can only slow a repeat, so those tell
/// of the link.
struct Fastest {
  double message = kNever;
  double pings = kNever;
};

/// A LinkCheck is one rank's part in measuring the routes between two nodes, one after another.
class LinkCheck {
 public:
  LinkCheck(const CheckConfig& config, const Environment& environment, const Outlets& outlets)
      : config_(config),
        environment_(environment),
        outlets_(outlets),
        patience_(config.timeout_seconds + kExtraSetUpSeconds),
        meeting_(environment, /*with_mpi=*/false, patience_),
        rank_(meeting_.placement.rank) {}

  int run() {
    if (meeting_.placement.ranks != 2) throw InputError("link-check runs on exactly 2 ranks");
    greet();
    Watchdog watchdog(meeting_.team, pulse_,
                      {meeting_.store, !meeting_.placement.agent_store, config_.timeout_seconds, patience_,
                       [this](Finding finding) { report_breakdown(std::move(finding)); }});
    try {
      // By now both watchdogs have their connections to the store.
      any(false);
      if (meeting_.server) meeting_.server->stop_listening();
      std::vector<Route> routes = choose_routes();
      const auto count = static_cast<double>(routes.size());
      const double seconds =
          config_.seconds.value_or(routes[0].gpus[0] ? kSecondsPerGpuPair * count : kTcpSeconds);
      for (Route& route : routes) {
        if (report_.findings.empty()) measure(route, seconds / count);
      }
      if (report_.findings.empty()) report_figures(routes);
      extend(report_.notes, faults_.notes());
      if (rank_ == 0) outlets_.publish(report_);
      any(false);
    } catch (const std::exception& error) {
      watchdog.fail(error.what());
    }
    if (meeting_.mpi) meeting_.mpi->finalize();
    return report_.findings.empty() ? kExitGood : kExitBadNews;
  }

 private:
  void greet() {
    const Value::List greetings = meeting_.share(Value::map(
        {{"host", host_name()}, {"seed", own_seed(environment_)}, {"store", meeting_.store_address()}}));
    for (const Value& greeting : greetings) {
      hosts_.push_back(greeting["host"].text());
      if (!rendezvous::is_loopback(greeting["store"].text())) outside_address_ = greeting["store"];
    }
    seed_ = stats::mix(0, greetings[0]["seed"].text());
    faults_ = PlantedFaults(config_, seed_, hosts_);
  }

  bool any(bool yes) {
    const Waiting waiting(pulse_);
    return meeting_.team.any(yes);
  }

  Value::List share(const Value& own) {
    const Waiting waiting(pulse_);
    return meeting_.share(own);
  }

  /// The GPUs that this rank can send from, or why there are none.
  Value offer() const {
    Value none = Value::map({{"gpus", 0}, {"lack", "it shows no GPU"}});
    if (config_.transport == TransportKind::kAuto && !may_have_gpus(environment_)) return none;
    try {
      const std::optional<Runtime> runtime = find_runtime();
      if (!runtime) return none;
      load_library(runtime->hardware, Library::kCollectives);
      return Value::map(
          {{"gpus", runtime->gpus}, {"library", runtime->hardware == Hardware::kAmd ? "RCCL" : "NCCL"}});
    } catch (const RunError& error) {
      return none.set("lack", error.what());
    }
  }

  /// Each GPU usually has a network card of its own, so each is paired with its like on the other node.
  std::vector<Route> choose_routes() {
    const bool is_one_host = hosts_[0] == hosts_[1];
    const std::string ends = is_one_host ? "within " + hosts_[0] : "between " + join(hosts_, " and ");
    if (config_.transport == TransportKind::kTcp) {
      report_.notes.push_back("measured over TCP " + ends);
      return {{}};
    }
    const Value::List offers = share(offer());
    const int poorer = offers[1]["gpus"].integer() < offers[0]["gpus"].integer() ? 1 : 0;
    const auto gpus = static_cast<int>(offers[poorer]["gpus"].integer());
    std::string obstacle;
    if (gpus == 0) {
      obstacle = "on " + hosts_[poorer] + ", " + offers[poorer]["lack"].text();
    } else if (offers[0]["library"] != offers[1]["library"]) {
      obstacle = "the GPUs are of different vendors";
    } else if (is_one_host && gpus == 1) {
      obstacle = "both ends would be the same GPU";
    }
    if (!obstacle.empty()) {
      if (config_.transport == TransportKind::kNccl)
        throw RunError("transport nccl cannot be used: " + obstacle);
      report_.notes.push_back("measured over TCP " + ends + ", and not between GPUs: " + obstacle);
      return {{}};
    }
    report_.notes.push_back(fmt::format("measured through {} {}, on {} of GPUs", offers[0]["library"].text(),
                                        ends, count_of(gpus, "pair")));
    std::vector<Route> routes(gpus);
    for (int gpu = 0; gpu < gpus; ++gpu) routes[gpu].gpus = {gpu, is_one_host ? (gpu + 1) % gpus : gpu};
    return routes;
  }

  LinkEnd connect(const Route& route, std::size_t bytes) {
    // Setting up gets the longer time limit.
    pulse_.running = false;
    const Waiting waiting(pulse_);
    if (!route.gpus[rank_])
      return {nullptr, connect_tcp(meeting_.team, meeting_.own_address(outside_address_), patience_), rank_,
              bytes, seed_};
    std::unique_ptr<Device> gpu = open_gpu(*route.gpus[rank_], /*with_blas=*/false);
    auto nccl = std::make_unique<Nccl>(gpu->hardware());
    nccl->connect(meeting_.team);
    return {std::move(gpu), std::move(nccl), rank_, bytes, seed_};
  }

  /// One repeat: `sender` sends `trips` messages of that size, and each is answered by a ping. Returns the
  /// seconds that it took, which mean something only on the sender.
  double repeat(LinkEnd& end, const Spot& spot, int sender, std::size_t bytes, std::size_t trips) {
    const std::size_t awaited = trips * (rank_ == sender ? kPingBytes : bytes);
    end.poison(awaited);
    ++pulse_.collectives_issued;
    double seconds = 0;
    {
      const Waiting waiting(pulse_);
      if (rank_ == sender) {
        seconds = lead(end, spot, bytes, trips);
      } else {
        follow(end, bytes, trips);
      }
    }
    if (!first_wrong_) first_wrong_ = end.first_wrong_received(awaited);
    return seconds;
  }

  /// A message on the spare line, before and after, keeps the other end's preparing and comparing out of the
  /// timed region.
  double lead(LinkEnd& end, const Spot& spot, std::size_t bytes, std::size_t trips) const {
    end.receive(end.spare_line(), kCacheLine);
    end.finish();
    const double began = monotonic_seconds();
    for (std::size_t trip = 0; trip < trips; ++trip) {
      end.send(trip * bytes, bytes);
      end.receive(trip * kPingBytes, kPingBytes);
    }
    end.finish();
    const double seconds = faults_.stop_clock(began, spot);
    end.send(end.spare_line(), kCacheLine);
    end.finish();
    return seconds;
  }

  static void follow(LinkEnd& end, std::size_t bytes, std::size_t trips) {
    end.send(end.spare_line(), kCacheLine);
    for (std::size_t trip = 0; trip < trips; ++trip) {
      end.receive(trip * bytes, bytes);
      end.send(trip * kPingBytes, kPingBytes);
    }
    end.receive(end.spare_line(), kCacheLine);
    end.finish();
  }

  /// Runs repeats of both kinds in both directions, and times those in which this rank sends.
  void run_batch(LinkEnd& end, const Route& route, bool counts, Fastest& fastest) {
    for (const Measure measure : {Measure::kBandwidth, Measure::kLatency}) {
      const Spot spot{measure, route.gpus[0]};
      if (counts) faults_.disturb(rank_, spot);
      if (faults_.has(FaultKind::kBitFlip, rank_, spot)) end.damage();
      const bool is_bulk = measure == Measure::kBandwidth;
      for (int turn = 0; turn < 2 * kRepeatsInARow; ++turn) {
        const int sender = turn / kRepeatsInARow;
        const double took =
            repeat(end, spot, sender, is_bulk ? bytes_on(route) : kPingBytes, is_bulk ? 1 : route.pings());
        double& least = is_bulk ? fastest.message : fastest.pings;
        if (counts && sender == rank_) least = std::min(least, took);
      }
    }
  }

  std::size_t bytes_on(const Route& route) const {
    return config_.bytes.value_or(route.gpus[0] ? kGpuMessageBytes : kTcpMessageBytes);
  }

  void measure(Route& route, double seconds) {
    const std::size_t bytes = bytes_on(route);
    const std::size_t pings = route.pings();
    LinkEnd end = connect(route, bytes);
    Fastest fastest;
    double start = 0;
    for (int batch = 0;; ++batch) {
      // Linux packs all that a thread sends into the same pages, and some CPUs copy at half the speed when a
      // message to the store has left those out of line with the buffers. A new thread starts on a new page.
      std::async(route.gpus[0] ? std::launch::deferred : std::launch::async, [&] {
        run_batch(end, route, batch > 0, fastest);
      }).get();
      if (batch == 0) start = monotonic_seconds();
      pulse_.running = true;
      const bool is_over = batch + 1 >= kFewestBatches && monotonic_seconds() > start + seconds;
      if (any(is_over || first_wrong_)) break;
    }

    const Value::List ends = share(Value::map({{"message", fastest.message},
                                               {"pings", fastest.pings},
                                               {"wrong", first_wrong_},
                                               {"intact", end.is_send_buffer_intact()}}));
    for (const int sender : {0, 1}) {
      if (!ends[1 - sender]["wrong"].is_null())
        report_damage(route, sender, ends[1 - sender]["wrong"].integer(), ends[sender]["intact"].boolean());
    }
    if (!report_.findings.empty()) return;
    for (const int sender : {0, 1})
      route.gb_s[sender] = static_cast<double>(bytes) / ends[sender]["message"].number() / 1e9;
    route.latency_us =
        std::min(ends[0]["pings"].number(), ends[1]["pings"].number()) / static_cast<double>(2 * pings) * 1e6;
  }

  std::string end_of(const Route& route, int rank) const {
    return hosts_[rank] + (route.gpus[rank] ? "'s GPU " + std::to_string(*route.gpus[rank]) : "");
  }

  void report_damage(const Route& route, int sender, std::int64_t offset, bool is_sender_intact) {
    Finding finding{
        .kind = FindingKind::kCorruption,
        .evidence = fmt::format("a message from {} reached {} with a wrong byte at offset {}. ",
                                end_of(route, sender), end_of(route, 1 - sender), offset),
        .planted = !is_sender_intact && faults_.has(FaultKind::kBitFlip, sender),
        .details = Value::map({{"source", sender}, {"observer", 1 - sender}, {"offset", offset}})};
    if (is_sender_intact) {
      finding.evidence +=
          "The send buffer was intact, so either end or the path between them may have done it.";
      finding.details.set("suspects", std::vector{0, 1});
    } else {
      finding.evidence += "The data was already wrong in the send buffer.";
      finding.ranks = {sender};
      finding.hosts = {hosts_[sender]};
    }
    report_.findings.push_back(std::move(finding));
  }

  void report_figures(const std::vector<Route>& routes) {
    const Route& slowest = *std::ranges::min_element(routes, {}, &Route::bandwidth);
    report_.metrics["bandwidth_gb_s"] = slowest.bandwidth();
    report_.metrics["latency_us"] = std::ranges::max(mapped(routes, &Route::latency_us));
    std::string note =
        fmt::format("bandwidth: {} GB/s from {} to {}, and {} back", format_number(slowest.gb_s[0]),
                    end_of(slowest, 0), end_of(slowest, 1), format_number(slowest.gb_s[1]));
    if (routes.size() > 1) {
      note += "; that is the slowest pair, and the median is " +
              format_number(stats::median(mapped(routes, &Route::bandwidth)));
    }
    report_.notes.push_back(note);
  }

  /// Is called by the watchdog's thread, and so reads only what was settled before that began.
  void report_breakdown(Finding finding) const {
    const FaultKind kind = finding.kind == FindingKind::kHang ? FaultKind::kHang : FaultKind::kCrash;
    for (const int rank : finding.ranks) {
      finding.hosts.push_back(hosts_[rank]);
      finding.planted = faults_.has(kind, rank);
    }
    outlets_.publish({.ranks = 2, .findings = {std::move(finding)}});
  }

  const CheckConfig& config_;
  const Environment& environment_;
  const Outlets& outlets_;
  double patience_;
  Meeting meeting_;
  int rank_;
  std::vector<std::string> hosts_;
  Value outside_address_;
  std::uint64_t seed_ = 0;
  PlantedFaults faults_;
  Pulse pulse_;
  std::optional<std::size_t> first_wrong_;
  WorkloadReport report_{.ranks = 2};
};

}  // namespace

int check_link(const CheckConfig& config, const Environment& environment, const Outlets& outlets) {
  return LinkCheck(config, environment, outlets).run();
}

}  // namespace paceline::race
