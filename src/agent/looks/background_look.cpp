#include "agent/looks/background_look.h"

#include <thread>

#include "base/process.h"

namespace paceline::agent {
namespace {

inspect::NodeLook failed_look(inspect::Purpose purpose, const std::string& why) {
  return {
      .purpose = purpose, .host = host_name(), .error = "The ranks' stacks could not be read: " + why + "."};
}

}  // namespace

BackgroundLook::BackgroundLook(inspect::Purpose purpose, Work work) : purpose_(purpose) {
  const auto run = [shared = shared_, purpose, work = std::move(work)] {
    try {
      shared->look = work([shared] { return shared->should_end.load(); });
    } catch (const std::exception& error) {
      shared->look = failed_look(purpose, error.what());
    }
    shared->is_done = true;
  };
  try {
    // The thread inherits the supervisor's mask, and so leaves the signals to it.
    std::thread(run).detach();
  } catch (const std::system_error& error) {
    shared_->look = failed_look(purpose, error.what());
    shared_->is_done = true;
  }
}

inspect::NodeLook BackgroundLook::result() const {
  return is_done() ? shared_->look : failed_look(purpose_, "the look did not end in time");
}

}  // namespace paceline::agent
