#include "launch/attach/attach.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <csignal>
#include <future>
#include <map>
#include <set>

#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"
#include "inspect/dumps.h"
#include "inspect/ras.h"
#include "launch/attach/choice.h"
#include "launch/backends/delivery.h"

namespace paceline::launch::attach {
namespace {

/// A Visit is the conversation with the agent in one place.
struct Visit {
  const Place* place;
  Channel channel;
  Value listing;
  std::optional<Value> order;
  bool has_look = false;
  std::string error;

  std::string name() const { return place->kind + " " + place->name; }
};

/// A Tour visits all places of a site at once.
class Tour {
 public:
  explicit Tour(const Site& site) : site_(site) {
    for (const Place& place : site.places) visits_.push_back({.place = &place, .error = place.error});
  }
  Tour(const Tour&) = delete;
  Tour& operator=(const Tour&) = delete;
  ~Tour() {
    constexpr double kLeavingSeconds = 10;
    for (Visit& visit : visits_) visit.channel.socket.close();
    const double deadline = monotonic_seconds() + kLeavingSeconds;
    for (Visit& visit : visits_) hang_up(visit.channel, deadline - monotonic_seconds());
  }

  void start_agents() {
    allow_descriptors(4 * visits_.size());
    std::map<Visit*, Delivery> deliveries;
    std::set<Visit*> retried;
    const auto open = [](const Visit& visit) {
      return open_channel(visit.name(), {.arguments = visit.place->command});
    };
    for (Visit& visit : visits_) {
      if (!visit.error.empty()) continue;
      if (visit.place->needs_agent) {
        deliveries.try_emplace(&visit, open(visit), Cargo::kAgentAlone);
      } else {
        visit.channel = open(visit);
      }
    }
    for (const double deadline = monotonic_seconds() + patience();
         !deliveries.empty() && monotonic_seconds() < deadline;) {
      const auto ended =
          std::ranges::find_if(deliveries, [](const auto& each) { return each.second.has_ended(); });
      if (ended == deliveries.end()) {
        usleep(5000);
        continue;
      }
      Visit& visit = *ended->first;
      try {
        visit.channel = ended->second.finish();
        visit.error.clear();
      } catch (const RunError& error) {
        visit.error = error.what();
      }
      deliveries.erase(ended);
      // A jump host or a busy controller drops some of the requests that come at the same time.
      if (!visit.error.empty() && visits_.size() > 1 && retried.insert(&visit).second)
        deliveries.try_emplace(&visit, open(visit), Cargo::kAgentAlone);
    }
    for (const auto& [visit, delivery] : deliveries) {
      if (visit->error.empty()) visit->error = silence(*visit, patience());
    }
  }

  void choose(double seconds) {
    talk(patience(), [&](Visit& visit) {
      agent::send_message(visit.channel.socket.get(), site_.search);
      visit.listing = next_message(visit);
    });
    const auto has_jobs = [](const Visit& visit) { return !visit.listing["jobs"].items().empty(); };
    if (std::ranges::none_of(visits_, has_jobs)) throw_first_error();
    const auto orders = choose_job(site_, mapped(visits_, &Visit::listing), seconds);
    for (std::size_t i = 0; i < orders.size(); ++i) visits_[i].order = orders[i];
  }

  void look(double seconds, const fs::path& folder) {
    const double limit =
        seconds + 2 * inspect::kLongestRasSeconds + inspect::kLongestDumpSeconds + patience();
    talk(limit, [&](Visit& visit) {
      if (!visit.order) return;
      agent::send_message(visit.channel.socket.get(), *visit.order);
      for (Value header; (header = next_message(visit)).find("file") != nullptr; visit.has_look = true) {
        if (agent::receive_file(header, visit.channel.socket.get(), folder)) continue;
        fs::remove(folder / header["file"].text());
        throw RunError("the stream ended");
      }
    });
    if (std::ranges::none_of(visits_, &Visit::has_look)) throw_first_error();
    // A sidecar that could not be searched does not matter where its pod's ranks were seen.
    std::set<std::string> settled;
    for (const Visit& visit : visits_) {
      if (visit.has_look) settled.insert(visit.name());
    }
    for (int node = 0; node < std::ssize(visits_); ++node) {
      const Visit& visit = visits_[node];
      if (visit.error.empty() || !settled.insert(visit.name()).second) continue;
      const inspect::NodeLook failed{.host = visit.place->name,
                                     .error = uppercase(visit.error.substr(0, 1)) + visit.error.substr(1) +
                                              (visit.error.ends_with('.') ? "" : ".")};
      write_json(folder / inspect::look_file_name(failed.purpose, node), to_value(failed));
    }
  }

 private:
  /// Logins and steps queue up where there are many.
  double patience() const { return 30 + static_cast<double>(visits_.size()) / 5; }

  static std::string silence(const Visit& visit, double seconds) {
    return visit.name() + " did not answer within " + format_duration(std::round(seconds));
  }

  static Value next_message(const Visit& visit) {
    const auto line = agent::read_line(visit.channel.socket.get());
    if (!line) throw RunError("the stream ended");
    return parse_json(*line, visit.name());
  }

  void throw_first_error() const {
    for (const Visit& visit : visits_) {
      if (!visit.error.empty() && !visit.place->command.empty()) throw RunError(visit.error);
    }
  }

  /// Has one exchange with each agent that is still there, all at once.
  void talk(double limit, const std::function<void(Visit&)>& exchange) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(limit);
    std::map<Visit*, std::future<void>> exchanges;
    for (Visit& visit : visits_) {
      if (!visit.error.empty()) continue;
      // A look may be longer than a stream is otherwise allowed to be silent.
      const timeval no_limit{};
      setsockopt(visit.channel.socket.get(), SOL_SOCKET, SO_RCVTIMEO, &no_limit, sizeof no_limit);
      exchanges[&visit] = std::async(std::launch::async, exchange, std::ref(visit));
    }
    for (auto& [visit, outcome] : exchanges) {
      const bool is_late = outcome.wait_until(deadline) == std::future_status::timeout;
      if (is_late) shutdown(visit->channel.socket.get(), SHUT_RDWR);
      try {
        outcome.get();
      } catch (const std::runtime_error& error) {
        const std::string said = hang_up(visit->channel, 2);
        visit->error = is_late ? silence(*visit, limit)
                               : "the look at " + visit->name() + " broke off" +
                                     (said.empty() ? std::string(": ") + error.what() : said);
      }
    }
  }

  const Site& site_;
  std::vector<Visit> visits_;
};

}  // namespace

void gather_evidence(const Site& site, double seconds, const fs::path& folder) {
  // A stream that breaks must be one node's error, and not the end of this process.
  const auto before = signal(SIGPIPE, SIG_IGN);
  Tour tour(site);
  tour.start_agents();
  tour.choose(seconds);
  tour.look(seconds, folder);
  signal(SIGPIPE, before);
}

int with_swept_folder(const std::function<int(const fs::path&)>& use) {
  const ScratchFolder folder(fs::temp_directory_path() / "paceline-attach-");
  // The sweeper's input ends when this process does, however that comes about.
  const Channel sweeper = open_channel(
      "the sweeper", {.arguments = {"/bin/sh", "-c", R"(read -r _; rm -rf "$1")", "sh", folder.path()}});
  return use(folder.path());
}

}  // namespace paceline::launch::attach
