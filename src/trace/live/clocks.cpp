#include "trace/live/clocks.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <tuple>

#include "trace/live/process_file.h"

namespace paceline::trace::native {
namespace {

using recorder::Anchor;

constexpr double kLongest = 1e18;

double difference(std::uint64_t later, std::uint64_t earlier) {
  return static_cast<double>(static_cast<std::int64_t>(later - earlier));
}

Nanoseconds shifted(Nanoseconds time, double by) {
  if (time < 0 || time > kLatestTime || !(std::abs(by) < kLongest)) return kNoTime;
  const Nanoseconds sum = time + std::llround(by);
  return sum < 0 || sum > kLatestTime ? kNoTime : sum;
}

}  // namespace

Clock::Clock(const Anchor& first, const Anchor& last, bool counter_ticks) : first_(first) {
  const double rate = difference(last.monotonic, first.monotonic) / difference(last.ticks, first.ticks);
  if (counter_ticks && rate > 1e-3 && rate < 1e4) rate_ = rate;
}

Nanoseconds Clock::time(std::uint64_t ticks) const {
  return ticks == 0 ? kNoTime : shifted(first_.realtime, difference(ticks, first_.ticks) * rate_);
}

Nanoseconds Clock::duration(std::uint64_t ticks) const {
  return std::max<Nanoseconds>(0, shifted(0, difference(ticks, 0) * rate_));
}

std::vector<Clock> make_clocks(std::span<const recorder::Header> headers) {
  const auto counts = [](const recorder::Header& header) {
    return (header.flags & recorder::kCounterTicks) != 0;
  };
  const auto machine = [&](const recorder::Header& header) {
    return std::tuple(text_of(header.host), text_of(header.boot_id), counts(header));
  };
  std::map<std::tuple<std::string, std::string, bool>, std::pair<Anchor, Anchor>> spans;
  for (const recorder::Header& header : headers) {
    auto& [first, last] = spans.try_emplace(machine(header), header.first, header.first).first->second;
    if (header.first.ticks < first.ticks) first = header.first;
    if (last_heartbeat(header).ticks > last.ticks) last = last_heartbeat(header);
  }
  std::vector<Clock> clocks;
  for (const recorder::Header& header : headers) {
    const auto& [first, last] = spans.at(machine(header));
    const Clock shared(first, last, counts(header));
    // Copies of one virtual machine can share a name without sharing a counter.
    const auto fits = [&](const Anchor& anchor) {
      const double error = difference(anchor.ticks, first.ticks) * shared.nanoseconds_per_tick() -
                           difference(anchor.monotonic, first.monotonic);
      return std::abs(error) < kSecond && shared.time(anchor.ticks) != kNoTime;
    };
    const bool is_shared = fits(header.first) && fits(last_heartbeat(header));
    clocks.push_back(is_shared ? shared : Clock(header.first, last_heartbeat(header), counts(header)));
  }
  return clocks;
}

std::optional<double> nanoseconds_per_device_tick(const recorder::CommunicatorEntry& entry,
                                                  const Clock& clock) {
  // Only a count of nanoseconds since 1970 is this large.
  if (entry.device_first.device > 1'000'000'000'000'000'000U) return 1;
  const double host =
      difference(entry.device_latest.ticks, entry.device_first.ticks) * clock.nanoseconds_per_tick();
  const double measured = host / difference(entry.device_latest.device, entry.device_first.device);
  if (host < 10 * kMillisecond || measured < 0.01 || measured > 1e4) return std::nullopt;
  // The host hears of each end a little late, so a known rate is better than the one that was measured.
  for (const double known : {1.0, 10.0, 40.0}) {
    if (std::abs(measured / known - 1) < (host < kSecond ? 0.4 : 0.1)) return known;
  }
  return host < kSecond ? std::nullopt : std::optional(measured);
}

void place_on_host_clock(std::span<DeviceSpan*> spans, double nanoseconds_per_tick) {
  constexpr double kGreatestDrift = 1e-4;
  std::ranges::sort(spans, {}, &DeviceSpan::end);
  // How much earlier than it was heard of each span must have ended, going by its neighbours.
  std::vector<double> delays(spans.size());
  const auto tighten = [&](std::size_t at, std::size_t neighbour) {
    const double apart = difference(spans[at]->end, spans[neighbour]->end) * nanoseconds_per_tick;
    const double heard_apart = static_cast<double>(spans[at]->heard - spans[neighbour]->heard);
    delays[at] =
        std::max(delays[at], delays[neighbour] + heard_apart - apart - kGreatestDrift * std::abs(apart));
  };
  for (std::size_t at = 1; at < spans.size(); ++at) tighten(at, at - 1);
  for (std::size_t at = spans.size(); at-- > 1;) tighten(at - 1, at);
  for (std::size_t at = 0; at < spans.size(); ++at) {
    DeviceSpan& span = *spans[at];
    span.host_end = shifted(span.heard, -delays[at]);
    span.host_start = shifted(span.host_end, -difference(span.end, span.start) * nanoseconds_per_tick);
  }
}

}  // namespace paceline::trace::native
