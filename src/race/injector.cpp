#include "race/injector.h"

#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <thread>

#include "base/text.h"
#include "stats/random.h"

namespace paceline::race {
namespace {

constexpr std::size_t kDroppedBytes = 4096;

void sleep_for(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

bool same(Bytes left, Bytes right) { return std::memcmp(left.data(), right.data(), left.size()) == 0; }

/// A low bit of one term would be rounded away by the sum, so there it is the sign of a term that is not 0.
void flip_bit(std::vector<std::byte>& bytes, std::size_t width, bool is_term, std::uint64_t random) {
  const std::size_t elements = bytes.size() / width;
  std::size_t element = random % elements;
  std::size_t bit = (random >> 40) % (8 * width);
  if (is_term) {
    const auto is_zero = [&] { return bytes[element * width + width - 1] == std::byte{0}; };
    for (std::size_t tried = 0; tried < elements && is_zero(); ++tried) element = (element + 1) % elements;
    bit = 8 * width - 1;
  }
  bytes[element * width + bit / 8] ^= std::byte{1} << (bit % 8);
}

}  // namespace

std::vector<Fault> present_faults(const Config& config, std::uint64_t seed, const Environment& environment) {
  stats::Random random(stats::mix(seed, "inject"));
  std::vector<Fault> present;
  for (const Fault& fault : config.inject) {
    const bool drawn = random.uniform() < fault.probability;
    const bool cured = !fault.unless_env.empty() && std::ranges::includes(environment, fault.unless_env);
    if (drawn && !cured) present.push_back(fault);
  }
  return present;
}

std::vector<Fault> aimed_at_ranks(const std::vector<Fault>& faults, const std::vector<std::string>& hosts) {
  std::vector<Fault> aimed;
  for (Fault fault : faults) {
    if (!fault.aim.host.empty()) {
      const std::vector<int> ranks = fault.aim.ranks_among(hosts);
      if (ranks.empty()) continue;
      if (fault.rank >= std::ssize(ranks)) {
        throw InputError("inject: a fault is planted on rank " + std::to_string(fault.rank) + " of " +
                         fault.aim.host + ", which has only " + count_of(std::ssize(ranks), "rank"));
      }
      fault.rank = ranks[fault.rank];
    }
    aimed.push_back(std::move(fault));
  }
  return aimed;
}

void crash_as_planted(int rank) {
  std::fprintf(stderr, "race: rank %d crashes now, as planted\n", rank);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  std::abort();
}

Injector::Injector(const Schedule& schedule, const Payloads& payloads, Device& device,
                   const std::vector<Fault>& faults, int rank)
    : schedule_(schedule), payloads_(payloads), device_(device) {
  for (const Fault& fault : faults) {
    if (fault.rank == rank) planted_.push_back({fault});
  }
}

bool Injector::is_due(const Planted& planted, std::int64_t iteration, Operation operation) const {
  const Fault& fault = planted.fault;
  if (fault.operation ? *fault.operation != operation : !is_collective(operation)) return false;
  if (fault.once && planted.strikes > 0) return false;
  if (fault.kind == FaultKind::kSlow) {
    return iteration >= fault.iteration.value_or(0) && planted.last_iteration != iteration;
  }
  return iteration == fault.iteration.value_or(std::min<std::int64_t>(schedule_.iterations / 2, 5));
}

void Injector::disturb(std::int64_t iteration, Operation operation) {
  for (Planted& planted : planted_) {
    const Fault& fault = planted.fault;
    if (damages_data(fault.kind) || !is_due(planted, iteration, operation)) continue;
    ++planted.strikes;
    planted.last_iteration = iteration;
    // The fault comes after the work that is already queued, and not in the middle of it.
    for (const Stream stream : {Stream::kMain, Stream::kCopy, Stream::kExchange}) {
      device_.synchronize(device_.record(stream));
    }
    if (fault.kind == FaultKind::kCrash) crash_as_planted(fault.rank);
    while (fault.kind == FaultKind::kHang) sleep_for(60);
    sleep_for(fault.delay_seconds);
  }
}

std::vector<std::byte> Injector::damaged(FaultKind kind, const Place& place) const {
  const Bytes right = payloads_.at(place);
  const std::size_t width = width_of(schedule_.config.dtype);
  const std::size_t middle = right.size() / width / 2 * width;
  Place other = place;
  if (kind == FaultKind::kStale) --other.iteration;
  if (kind == FaultKind::kMisroute) {
    const int chunks = schedule_.chunks(place.task, place.part);
    other.chunk = (place.chunk + 1) % chunks;
    if (chunks == 1) other.rank = (place.rank + 1) % schedule_.ranks;
  }
  const Bytes source = payloads_.at(other);
  std::vector<std::byte> bytes(source.begin(), source.end());

  if (kind == FaultKind::kDroppedWrite) {
    std::fill_n(&bytes[middle], std::min(kDroppedBytes, bytes.size() - middle), kPoison);
  }
  if (kind == FaultKind::kMisroute && same(bytes, right)) {
    // Where all ranks hold the same data, only another offset is a wrong place.
    std::rotate(bytes.data(), &bytes[middle], bytes.data() + bytes.size());
  }
  // This is also all that can be done to a chunk too small for the other kinds.
  if (same(bytes, right)) {
    const bool is_term = payloads_.window(place).pool == Payloads::kTerms;
    flip_bit(bytes, width, is_term, stats::mix(payloads_.window(place).offset, struck_.size()));
  }
  return bytes;
}

void Injector::write(std::byte* buffer, const Place& place, Bytes bytes) {
  std::byte* kept = device_.allocate(bytes.size(), Memory::kPageable);
  std::memcpy(kept, bytes.data(), bytes.size());
  device_.copy(Stream::kMain, buffer + bytes.size() * static_cast<std::size_t>(place.chunk), kept,
               bytes.size());
}

void Injector::damage(Side side, const Place& place, Operation operation, std::byte* buffer) {
  for (Planted& planted : planted_) {
    const Fault& fault = planted.fault;
    const Side struck_side = is_collective(operation) ? fault.side : Side::kReceiver;
    if (!damages_data(fault.kind) || struck_side != side || !is_due(planted, place.iteration, operation)) {
      continue;
    }
    // Each strike hits another peer's chunk, as a real fault would.
    Place target = place;
    target.chunk = (place.rank + ++planted.strikes) % schedule_.chunks(place.task, place.part);
    write(buffer, target, damaged(fault.kind, target));
    struck_.insert({place.iteration, place.task});
    if (side == Side::kLink && schedule_.task(place.task).operation != Operation::kAllReduce) {
      to_mend_.push_back(target);
    }
  }
}

void Injector::mend(const Place& place, std::byte* buffer) {
  const auto is_here = [&](const Place& target) { return target.task == place.task; };
  for (const Place& target : to_mend_) {
    if (is_here(target)) write(buffer, target, payloads_.at(target));
  }
  std::erase_if(to_mend_, is_here);
}

std::vector<int> Injector::struck(std::int64_t iteration) const {
  std::vector<int> tasks;
  for (const auto& [when, task] : struck_) {
    if (when == iteration) tasks.push_back(task);
  }
  return tasks;
}

}  // namespace paceline::race
