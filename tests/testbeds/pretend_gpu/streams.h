#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

// Streams, events and graphs. A stream is a queue with a thread, and an event is a place in one.
namespace pretend {

struct Stream;

/// What was captured, in one line whichever stream it was captured on. Each step queues its work anew.
struct Graph {
  std::uint64_t id;
  std::vector<std::function<void(Stream&)>> steps;
  bool is_capturing = true;
  /// The graph itself, and each runnable copy of it.
  int owners = 1;
  std::vector<std::function<void()>> destructors;
};

struct Stream {
  std::deque<std::function<void()>> queue;
  bool is_busy = false;
  Graph* graph = nullptr;
};

struct Mark {
  bool is_reached = false;
  std::chrono::steady_clock::time_point time;
};

struct Event {
  /// Null until the event is first recorded.
  std::shared_ptr<Mark> mark;
  /// Set instead when it was last recorded into a graph.
  Graph* graph = nullptr;
};

/// CUDA's small constants name the default stream.
Stream& stream_of(void* handle);
/// Null unless the stream is being captured.
Graph* capture_of(Stream& stream);

void enqueue(Stream& stream, std::function<void()> work);
void record(Event& event, Stream& stream);
/// `is_external` makes a graph wait, at each replay, for where the event was last recorded outside it.
void wait_for(Event& event, Stream& stream, bool is_external);

bool is_idle(Stream& stream);
bool is_reached(const Event& event);
bool are_all_idle();

}  // namespace pretend
