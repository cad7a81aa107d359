#include <unistd.h>

#include <array>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <future>
#include <thread>

#include "base/units.h"
#include "race/device/device.h"

namespace paceline::race {
namespace {

/// Marker is the CPU's event.
struct Marker {
  std::promise<void> promise;
  std::shared_future<void> reached = promise.get_future().share();
};

/// Worker is one stream. After a failure it skips all work, and passes the failure to whoever waits for one
/// of its markers.
class Worker {
 public:
  struct Item {
    std::function<void()> work;
    std::shared_ptr<Marker> marker;
  };

  void push(Item item) {
    if (!thread_.joinable()) thread_ = std::jthread(std::bind_front(&Worker::serve, this));
    {
      const std::lock_guard lock(mutex_);
      queue_.push_back(std::move(item));
    }
    filled_.notify_one();
  }

 private:
  /// Ends once the worker is closing and all its work is done.
  void serve(const std::stop_token& closing) {
    std::exception_ptr failure;
    std::unique_lock lock(mutex_);
    while (filled_.wait(lock, closing, [&] { return !queue_.empty(); })) {
      const Item item = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      try {
        if (item.work && !failure) item.work();
      } catch (...) {
        failure = std::current_exception();
      }
      if (item.marker && failure) item.marker->promise.set_exception(failure);
      if (item.marker && !failure) item.marker->promise.set_value();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any filled_;
  std::deque<Item> queue_;
  std::jthread thread_;
};

/// Cpu is a device whose streams are threads.
class Cpu : public Device {
 public:
  explicit Cpu(int sharers)
      : share_(static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / sharers)) {}

  Hardware hardware() const override { return Hardware::kCpu; }

  std::byte* allocate(std::size_t bytes, Memory /*memory*/) override {
    // Linux would grant the memory, and kill some process when it is first used.
    allocated_ += bytes;
    if (allocated_ > share_) {
      throw RunError("the buffers need more than this rank's share of the machine's memory, which is " +
                     format_bytes(static_cast<double>(share_)) + "; choose smaller tensor sizes");
    }
    return blocks_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(bytes)).get();
  }

  void copy(Stream stream, void* to, const void* from, std::size_t bytes) override {
    worker(stream).push({[=] { std::memcpy(to, from, bytes); }});
  }

  void fill(Stream stream, void* to, std::byte value, std::size_t bytes) override {
    worker(stream).push({[=] { std::memset(to, static_cast<int>(value), bytes); }});
  }

  void multiply(Dtype dtype, const Product& product) override {
    worker(Stream::kMain).push({[=] { race::multiply(dtype, product); }});
  }

  void launch(Stream stream, std::function<void(void*)> call) override {
    worker(stream).push({[call = std::move(call)] { call(nullptr); }});
  }

  Event record(Stream stream) override {
    auto marker = std::make_shared<Marker>();
    worker(stream).push({.marker = marker});
    return marker;
  }

  void wait(Stream stream, const Event& event) override {
    worker(stream).push({[event] { await(event); }});
  }

  void synchronize(const Event& event) override { await(event); }

 private:
  static void await(const Event& event) { static_cast<const Marker*>(event.get())->reached.get(); }
  Worker& worker(Stream stream) { return workers_[static_cast<std::size_t>(stream)]; }

  std::size_t share_;
  std::size_t allocated_ = 0;
  std::vector<std::unique_ptr<std::byte[]>> blocks_;
  // Last, so that queued work ends before its memory goes.
  std::array<Worker, kStreams> workers_;
};

}  // namespace

std::unique_ptr<Device> open_cpu(int sharers) { return std::make_unique<Cpu>(sharers); }

}  // namespace paceline::race
