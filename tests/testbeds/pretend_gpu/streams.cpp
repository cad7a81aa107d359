#include "streams.h"

#include <condition_variable>
#include <mutex>
#include <thread>

#include "devices.h"

namespace pretend {
namespace {

struct Shared {
  std::mutex mutex;
  std::condition_variable changed;
  int busy_streams = 0;
  Stream default_streams[kDevices];
};

/// It is never destroyed, since a stuck stream's thread outlives the program's exit handlers.
Shared& shared() {
  static Shared& state = *new Shared;
  return state;
}

void await(const Mark& mark) {
  std::unique_lock lock(shared().mutex);
  shared().changed.wait(lock, [&] { return mark.is_reached; });
}

void drain(Stream* stream, int device) {
  current_device = device;
  std::unique_lock lock(shared().mutex);
  while (!stream->queue.empty()) {
    const std::function<void()> work = std::move(stream->queue.front());
    stream->queue.pop_front();
    lock.unlock();
    work();
    lock.lock();
  }
  stream->is_busy = false;
  --shared().busy_streams;
}

void reach(Mark& mark) {
  const std::scoped_lock lock(shared().mutex);
  mark = {true, std::chrono::steady_clock::now()};
  shared().changed.notify_all();
}

}  // namespace

Stream& stream_of(void* handle) {
  constexpr std::uintptr_t kPerThreadStream = 2;
  return reinterpret_cast<std::uintptr_t>(handle) <= kPerThreadStream
             ? shared().default_streams[current_device]
             : *static_cast<Stream*>(handle);
}

Graph* capture_of(Stream& stream) {
  return stream.graph != nullptr && stream.graph->is_capturing ? stream.graph : nullptr;
}

void enqueue(Stream& stream, std::function<void()> work) {
  if (Graph* graph = capture_of(stream)) {
    graph->steps.emplace_back([work = std::move(work)](Stream& replaying) { enqueue(replaying, work); });
    return;
  }
  const std::scoped_lock lock(shared().mutex);
  stream.queue.push_back(std::move(work));
  if (stream.is_busy) return;
  stream.is_busy = true;
  ++shared().busy_streams;
  std::thread(drain, &stream, current_device).detach();
}

void record(Event& event, Stream& stream) {
  event.graph = capture_of(stream);
  if (event.graph != nullptr) return;
  const auto mark = std::make_shared<Mark>();
  is_idle(stream) ? reach(*mark) : enqueue(stream, [mark] { reach(*mark); });
  const std::scoped_lock lock(shared().mutex);
  event.mark = mark;
}

void wait_for(Event& event, Stream& stream, bool is_external) {
  if (Graph* graph = capture_of(stream)) {
    if (is_external)
      graph->steps.emplace_back([&event](Stream& replaying) { wait_for(event, replaying, false); });
  } else if (event.graph != nullptr && event.graph->is_capturing) {
    stream.graph = event.graph;
  } else if (!is_reached(event)) {
    enqueue(stream, [mark = event.mark] { await(*mark); });
  }
}

bool is_idle(Stream& stream) {
  const std::scoped_lock lock(shared().mutex);
  return !stream.is_busy;
}

bool is_reached(const Event& event) {
  const std::scoped_lock lock(shared().mutex);
  return event.mark == nullptr || event.mark->is_reached;
}

bool are_all_idle() {
  const std::scoped_lock lock(shared().mutex);
  return shared().busy_streams == 0;
}

}  // namespace pretend
