#include "launch/backends/streams.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <set>

#include "agent/streams/output_feed.h"
#include "agent/supervisor.h"
#include "base/errors.h"
#include "base/json.h"
#include "launch/backends/client.h"

namespace paceline::launch {
namespace {

/// How long to wait for the rest of a message once it has begun, and for a login.
constexpr timeval kLongestStall = {.tv_sec = 180};

bool same_content(const fs::path& one, const fs::path& other) {
  using Bytes = std::istreambuf_iterator<char>;
  if (!fs::is_regular_file(other) || fs::file_size(one) != fs::file_size(other)) return false;
  std::ifstream left(one, std::ios::binary);
  std::ifstream right(other, std::ios::binary);
  return std::equal(Bytes(left), Bytes(), Bytes(right));
}

}  // namespace

Channel open_channel(std::string name, SpawnRequest command) {
  auto [ours, theirs] = agent::make_socket_pair();
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(ours.get(), SOL_SOCKET, option, &kLongestStall, sizeof kLongestStall);
  Descriptor errors(memfd_create("errors", MFD_CLOEXEC));
  command.input = command.output = theirs.get();
  command.errors = errors.get();
  command.own_session = true;
  return {std::move(name), std::move(ours), spawn(command), std::move(errors)};
}

std::string hang_up(Channel& channel, double patience) {
  channel.socket.close();
  const double deadline = monotonic_seconds() + patience;
  while (channel.carrier != 0 && waitpid(channel.carrier, nullptr, WNOHANG) == 0) {
    if (monotonic_seconds() >= deadline) kill(-channel.carrier, SIGKILL);
    usleep(2000);
  }
  channel.carrier = 0;
  if (!channel.errors.is_open()) return "";
  std::string said = last_words_in("/proc/self/fd/" + std::to_string(channel.errors.get()));
  channel.errors.close();
  return said;
}

RemoteJob::~RemoteJob() {
  for (Node& node : nodes_) hang_up(node.channel, 0);
}

std::size_t RemoteJob::count(Stage stage) const { return std::ranges::count(nodes_, stage, &Node::stage); }

fs::path RemoteJob::inbox(std::size_t node) const { return folder_ / (".from-node-" + std::to_string(node)); }

fs::path RemoteJob::running_output(std::size_t node) const {
  return folder_ / (".output-of-node-" + std::to_string(node));
}

void RemoteJob::connect(int node, Channel channel) {
  fs::remove_all(inbox(node));
  nodes_[node] = {.stage = Stage::kConnected, .channel = std::move(channel)};
}

void RemoteJob::disconnect(int node) {
  Node& lost = nodes_[node];
  lost.stage = Stage::kApart;
  lost.loss = "the connection to " + lost.channel.name + " was lost" + hang_up(lost.channel, 1);
}

void RemoteJob::tell(Node& node, std::string_view message) {
  try {
    write_all(node.channel.socket.get(), message, node.channel.name);
  } catch (const RunError&) {
    // Reading then ends too, and that is where a loss is dealt with.
    shutdown(node.channel.socket.get(), SHUT_RDWR);
  }
}

void RemoteJob::assign(agent::Assignment assignment) {
  for (int index = 0; index < std::ssize(nodes_); ++index) {
    Node& node = nodes_[index];
    if (node.stage == Stage::kRunning || !node.is_listening()) continue;
    assignment.placement.node = index;
    // A queue may have replaced the pods while Paceline was away.
    fs::remove_all(running_output(index));
    node.stage = Stage::kRunning;
    tell(node,
         to_json(to_value(assignment)) + "\n" + (stop_reason_ ? agent::stop_request(*stop_reason_) : ""));
  }
}

void RemoteJob::stop(StopReason reason) {
  if (stop_reason_ && (reason != StopReason::kCancelled || stop_reason_ == reason)) return;
  stop_reason_ = reason;
  for (Node& node : nodes_) {
    if (node.stage == Stage::kRunning) tell(node, agent::stop_request(reason));
  }
}

std::optional<trace::LiveProgress> RemoteJob::progress() {
  const auto has_answered = [](const Node& node) {
    return node.stage == Stage::kDone || (node.stage == Stage::kRunning && node.progress);
  };
  const bool is_whole = std::ranges::all_of(nodes_, has_answered);
  trace::PartialProgress sum;
  for (Node& node : nodes_) {
    if (is_whole && node.progress) sum.add(*node.progress);
    // A node that is done keeps its last answer, which the agent sends with its files.
    if (node.stage != Stage::kRunning) continue;
    if (is_whole) node.progress.reset();
    if (!node.progress && !std::exchange(node.owes_progress, true)) tell(node, agent::kLookRequest);
  }
  return is_whole ? std::optional(sum.whole()) : std::nullopt;
}

LookAnswers RemoteJob::look(const LookRequest& request) {
  const bool is_new = looks_.turn_to(request);
  looks_.is_whole = true;
  for (int index = 0; index < std::ssize(nodes_); ++index) {
    if (nodes_[index].stage != Stage::kRunning) continue;
    if (is_new) tell(nodes_[index], look_request_line(request));
    looks_.is_whole &= looks_.by_node.contains(index);
  }
  return looks_;
}

void RemoteJob::add_streams(std::vector<pollfd>& streams) const {
  for (const Node& node : nodes_)
    streams.push_back({node.is_listening() ? node.channel.socket.get() : -1, POLLIN, 0});
}

void RemoteJob::listen() {
  std::vector<pollfd> streams;
  add_streams(streams);
  if (poll(streams.data(), streams.size(), 0) <= 0) return;
  for (int node = 0; node < std::ssize(nodes_); ++node) {
    if (streams[node].revents != 0 && !hear(node)) disconnect(node);
  }
}

/// Takes one message from the node. Returns false when the stream has ended, or is garbled.
bool RemoteJob::hear(int node) {
  Node& from = nodes_[node];
  const auto line = agent::read_line(from.channel.socket.get());
  Value message;
  try {
    message = parse_json(line.value_or(""), from.channel.name);
  } catch (const InputError&) {
    return false;
  }
  if (message.find("file") != nullptr &&
      !agent::receive_file(message, from.channel.socket.get(), inbox(node)))
    return false;
  if (message.find("output") != nullptr &&
      !agent::receive_output(message, from.channel.socket.get(), running_output(node)))
    return false;
  from.last_heard = monotonic_seconds();
  if (message.find("hello") != nullptr) {
    from.stage = message["has_job"].boolean() ? Stage::kRunning : Stage::kReady;
    if (from.stage == Stage::kRunning && stop_reason_) tell(from, agent::stop_request(*stop_reason_));
  }
  if (message.find("progress") != nullptr) {
    from.progress = trace::partial_progress_from(message["progress"]);
    from.owes_progress = false;
  }
  if (message.find("stacks") != nullptr && message["number"].integer() == looks_.number)
    looks_.by_node[node] = message["stacks"];
  if (const auto reason = stop_reason_named(message["stopping"].text())) stop(*reason);
  if (message.find("done") != nullptr) {
    from.stage = Stage::kDone;
    from.has_record = fs::exists(inbox(node) / node_record_name(node));
    from.interrupted = message["interrupted"].boolean();
    from.out_of_memory = message["out_of_memory"].boolean();
  }
  return true;
}

void RemoteJob::keep_running_output(std::size_t node) {
  for (const fs::path& file : folder_entries(running_output(node))) {
    // The node may have been lost while it sent its files.
    const fs::path place = inbox(node) / file.filename();
    if (size_or_zero(file) <= size_or_zero(place)) continue;
    make_directories(inbox(node));
    fs::rename(file, place);
  }
}

void RemoteJob::gather() {
  std::set<fs::path> taken;
  std::vector<std::pair<fs::path, fs::path>> records;
  for (int node = 0; node < std::ssize(nodes_); ++node) {
    if (nodes_[node].stage != Stage::kDone) keep_running_output(node);
    fs::remove_all(running_output(node));
    for (const fs::path& file : trace::files_in(inbox(node))) {
      fs::path place = folder_ / file.lexically_relative(inbox(node));
      if (place == folder_ / node_record_name(node)) {
        // With the record of a node that is not done, the trial would be judged on a part of its files.
        if (nodes_[node].stage == Stage::kDone) records.emplace_back(file, place);
        continue;
      }
      if (!taken.insert(place).second || place == folder_ / kJobFile || fs::is_directory(place)) {
        if (same_content(file, place)) continue;
        place.replace_extension("node-" + std::to_string(node) + place.extension().string());
      }
      make_directories(place.parent_path());
      fs::rename(file, place);
    }
  }
  for (const auto& [file, place] : records) fs::rename(file, place);
  for (std::size_t node = 0; node < nodes_.size(); ++node) fs::remove_all(inbox(node));
}

}  // namespace paceline::launch
