#include "race/checker.h"

#include <algorithm>
#include <functional>
#include <tuple>
#include <utility>

namespace paceline::race {
namespace {

constexpr std::size_t kAlignment = 256;
/// On a CPU, the comparing shares its cores with the work, so running far ahead would gain nothing.
constexpr std::size_t kCpuRingBytes = std::size_t{8} << 20;
constexpr std::size_t kGpuRingBytes = std::size_t{2} << 30;
constexpr int kGpuThreads = 4;

std::size_t aligned(std::size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

/// Room for a whole iteration, where that is within the budget.
std::size_t ring_bytes(const Schedule& schedule) {
  std::size_t iteration = 0;
  std::size_t largest = 0;
  for (int task = 0; task < static_cast<int>(schedule.tasks.size()); ++task) {
    for (const Part part : {Part::kInput, Part::kOutput}) {
      largest = std::max(largest, aligned(schedule.bytes(task, part)));
      if (task < schedule.first_follow_up) iteration += aligned(schedule.bytes(task, part));
    }
  }
  const std::size_t budget = schedule.hardware == Hardware::kCpu ? kCpuRingBytes : kGpuRingBytes;
  return std::max(largest, std::min(iteration, std::max(budget, 3 * largest)));
}

}  // namespace

Checker::Checker(const Schedule& schedule, const Payloads& payloads, Device& device, Pulse& pulse)
    : schedule_(schedule),
      payloads_(payloads),
      device_(device),
      pulse_(pulse),
      capacity_(ring_bytes(schedule)),
      device_ring_(device.allocate(capacity_, Memory::kDevice)),
      host_ring_(schedule.hardware == Hardware::kCpu ? device_ring_
                                                     : device.allocate(capacity_, Memory::kPinned)) {
  threads_.resize(schedule.hardware == Hardware::kCpu ? 1 : kGpuThreads);
  for (std::jthread& thread : threads_) thread = std::jthread(std::bind_front(&Checker::serve, this));
}

std::optional<std::size_t> Checker::free_offset(std::size_t bytes) const {
  if (snapshots_.empty()) return 0;
  const std::size_t oldest = snapshots_.front().offset;
  const std::size_t next = snapshots_.back().offset + aligned(snapshots_.back().bytes);
  const bool wrapped = next <= oldest;
  if (next + bytes <= (wrapped ? oldest : capacity_)) return next;
  if (!wrapped && bytes <= oldest) return 0;
  return std::nullopt;
}

void Checker::await(std::unique_lock<std::mutex>& lock, const std::function<bool()>& condition) {
  const Waiting waiting(pulse_);
  freed_.wait(lock, [&] { return failure_ || condition(); });
  if (failure_) std::rethrow_exception(failure_);
}

void Checker::check(const Place& place, const std::byte* buffer) {
  const std::size_t bytes = schedule_.bytes(place.task, place.part);
  std::unique_lock lock(mutex_);
  await(lock, [&] { return free_offset(bytes).has_value(); });
  const std::size_t offset = *free_offset(bytes);
  lock.unlock();

  device_.copy(Stream::kMain, device_ring_ + offset, buffer, bytes);
  Event arrived = device_.record(Stream::kMain);
  if (host_ring_ != device_ring_) {
    device_.wait(Stream::kCheck, arrived);
    device_.copy(Stream::kCheck, host_ring_ + offset, device_ring_ + offset, bytes);
    arrived = device_.record(Stream::kCheck);
  }
  bytes_checked_ += static_cast<std::int64_t>(bytes);

  lock.lock();
  snapshots_.push_back({place, offset, bytes, std::move(arrived)});
  queued_.notify_one();
}

std::vector<Damage> Checker::collect() {
  std::unique_lock lock(mutex_);
  await(lock, [&] { return snapshots_.empty(); });
  std::ranges::sort(found_, {}, [](const Damage& damage) {
    return std::tuple(damage.place.task, damage.place.part, damage.place.chunk);
  });
  return std::exchange(found_, {});
}

std::vector<Damage> Checker::compare(const Snapshot& snapshot) const {
  device_.synchronize(snapshot.arrived);
  std::vector<Damage> found;
  const std::size_t size = schedule_.chunk_bytes(snapshot.place.task);
  Place place = snapshot.place;
  for (std::size_t at = 0; at < snapshot.bytes; at += size, ++place.chunk) {
    if (auto damage = inspect(schedule_, payloads_, place, {host_ring_ + snapshot.offset + at, size})) {
      found.push_back(*std::move(damage));
    }
  }
  return found;
}

void Checker::serve(const std::stop_token& closing) {
  std::unique_lock lock(mutex_);
  while (queued_.wait(lock, closing, [&] { return taken_ < snapshots_.size(); }) &&
         !closing.stop_requested()) {
    Snapshot& snapshot = snapshots_[taken_++];
    lock.unlock();
    std::vector<Damage> found;
    std::exception_ptr failure;
    try {
      found = compare(snapshot);
    } catch (...) {
      failure = std::current_exception();
    }
    ++pulse_.beats;
    lock.lock();
    if (!failure_) failure_ = failure;
    found_.insert(found_.end(), found.begin(), found.end());
    snapshot.compared = true;
    for (; !snapshots_.empty() && snapshots_.front().compared; --taken_) snapshots_.pop_front();
    freed_.notify_one();
  }
}

}  // namespace paceline::race
