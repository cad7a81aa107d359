#include "agent/output_copier.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "agent/slurm/batch_job.h"
#include "base/errors.h"
#include "base/process.h"
#include "base/units.h"
#include "job/job.h"

namespace paceline::agent {

OutputCopier::OutputCopier(Masks secrets, bool in_batch_job)
    : secrets_(std::move(secrets)), in_batch_job_(in_batch_job), events_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!events_.is_open()) throw RunError(with_errno("cannot watch for output"));
  // Past `ulimit -f` a write must fail, and not kill the agent.
  signal(SIGXFSZ, SIG_IGN);
}

Descriptor OutputCopier::open_stream(const std::string& name, const Masks& masks, int echo) {
  allow_descriptors(3 * streams_.size());
  Descriptor file = open_to_write(name);
  Pipe pipe = make_pipe();
  const int from = pipe.read.get();
  epoll_event wanted{.events = EPOLLIN, .data = {.fd = from}};
  if (fcntl(from, F_SETFL, O_NONBLOCK) != 0 || epoll_ctl(events_.get(), EPOLL_CTL_ADD, from, &wanted) != 0) {
    throw RunError(with_errno("cannot watch for output"));
  }
  streams_.emplace(
      from, Stream{std::move(pipe.read), std::move(file), name, SecretFilter(masks), PodLog(name), echo});
  return std::move(pipe.write);
}

pid_t OutputCopier::start(SpawnRequest request, const fs::path& stem) {
  Masks masks = secrets_;
  for (const auto& variable : request.environment) add_url_masks(variable.second, masks);
  const Descriptor input = open_to_read("/dev/null");
  const bool echoes = in_batch_job_ && stem.stem() == kMainStep;
  const Descriptor output = open_stream(stem.string() + ".out", masks, echoes ? kSlurmOutput : -1);
  const Descriptor errors = open_stream(stem.string() + ".err", masks, echoes ? kSlurmErrors : -1);
  request.input = input.get();
  request.output = output.get();
  request.errors = errors.get();
  // A script's `kill 0` then reaches neither the agent nor the other ranks.
  request.own_session = true;
  request.dies_with_parent = true;
  return spawn(request);
}

void OutputCopier::write(Stream& stream, std::string_view text) {
  stream.pod_log.write(text);
  // The trial is judged by its own copy, so a full disk under Slurm's file ends only the echo.
  if (stream.echo >= 0 && ::write(stream.echo, text.data(), text.size()) < 0) stream.echo = -1;
  try {
    if (!stream.is_cut) write_all(stream.file.get(), text, stream.name);
  } catch (const RunError& error) {
    stream.is_cut = true;
    if (loss_.empty()) loss_ = error.what();
  }
}

bool OutputCopier::copy(Stream& stream) {
  // It copies only what is there now, or a writer that never pauses would keep the agent from its time limit.
  int waiting = 0;
  ioctl(stream.pipe.get(), FIONREAD, &waiting);
  std::array<char, 65536> buffer;
  do {
    const ssize_t count = read(stream.pipe.get(), buffer.data(), buffer.size());
    if (count <= 0) return count < 0;
    waiting -= static_cast<int>(count);
    write(stream, stream.filter.pass({buffer.data(), static_cast<std::size_t>(count)}));
  } while (waiting > 0);
  return true;
}

void OutputCopier::copy() {
  if (streams_.empty()) return;
  std::vector<epoll_event> ready(streams_.size());
  ready.resize(std::max(epoll_wait(events_.get(), ready.data(), static_cast<int>(ready.size()), 0), 0));
  for (const epoll_event& event : ready) {
    const int pipe = event.data.fd;
    if (!copy(streams_.at(pipe))) close_stream(pipe);
  }
}

void OutputCopier::close_stream(int pipe) {
  Stream& stream = streams_.at(pipe);
  write(stream, stream.filter.finish());
  // A file server may tell of a full disk only when a descriptor is closed.
  const int twin = dup(stream.file.get());
  if (twin >= 0 && close(twin) != 0 && errno != EINTR && loss_.empty())
    loss_ = with_errno("cannot write " + stream.name);
  epoll_ctl(events_.get(), EPOLL_CTL_DEL, pipe, nullptr);
  streams_.erase(pipe);
}

void OutputCopier::finish(double seconds) {
  constexpr int kSliceMilliseconds = 20;
  copy();
  for (const double deadline = monotonic_seconds() + seconds;
       !streams_.empty() && monotonic_seconds() < deadline; copy()) {
    pollfd source{events_.get(), POLLIN, 0};
    poll(&source, 1, kSliceMilliseconds);
  }
  while (!streams_.empty()) close_stream(streams_.begin()->first);
}

}  // namespace paceline::agent
