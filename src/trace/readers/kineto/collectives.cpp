#include "trace/readers/kineto/collectives.h"

#include <algorithm>

namespace paceline::trace::kineto {
namespace {

/// Between a launch and the outermost call around it lie only a few finished calls, such as waits.
constexpr int kCallsToLookBack = 8;

const Span& span_at(SpanPlace place, const std::deque<Track>& tracks) {
  return tracks[place.track].spans[place.span];
}

}  // namespace

bool CollectiveFinder::needs_span(const Event& event) {
  return event.name.starts_with("nccl:") || event.name.starts_with("gloo:");
}

void CollectiveFinder::add_host_event(const Event& event, SpanPlace place) {
  const auto add_call = [&](Origin origin, CallFacts facts) {
    calls_[place.track].push_back({*event.time, *event.time + *event.duration, origin, std::move(facts)});
  };
  if (event.name.starts_with("gloo:")) {
    gloo_annotations_.push_back({.place = place, .facts = facts_from_annotation(event)});
  } else if (event.name.starts_with("nccl:")) {
    nccl_annotations_.push_back({.place = place});
    add_call(Origin::kAnnotation, facts_from_annotation(event));
  } else if (event.name == "record_param_comms") {
    const std::string_view name = event.text("Collective name");
    if (!name.empty() && name != "wait") add_call(Origin::kParameters, facts_from_parameters(event));
  } else if (auto facts = facts_from_operator(event)) {
    add_call(Origin::kOperator, std::move(*facts));
  } else if (event.name.find("Launch") != std::string_view::npos) {
    if (const auto correlation = event.integer("correlation"))
      launches_[*correlation] = {place.track, *event.time};
  }
}

void CollectiveFinder::add_kernel(const Event& event, SpanPlace place) {
  kernels_.push_back(
      {place, facts_from_parameters(event), event.integer("correlation"), kind_from_kernel_name(event.name)});
}

const CollectiveFinder::HostCall* CollectiveFinder::consult_calls(Moment moment, CallFacts& facts) const {
  const auto on_thread = calls_.find(moment.track);
  if (on_thread == calls_.end()) return nullptr;
  const std::vector<HostCall>& calls = on_thread->second;
  // With times in whole microseconds a finished call may seem to touch the moment, so the latest wins.
  std::map<Origin, const HostCall*> around;
  auto call = std::ranges::upper_bound(calls, moment.time, {}, &HostCall::begin);
  for (int looked = 0; looked < kCallsToLookBack && call != calls.begin(); ++looked) {
    if ((--call)->end >= moment.time) around.try_emplace(call->origin, &*call);
  }
  for (const auto& [origin, found] : around) facts.fill_gaps_from(found->facts);
  return around.empty() ? nullptr : around.begin()->second;
}

void CollectiveFinder::add_collective(const Sighting& sighting, Timing timing,
                                      const std::deque<Track>& tracks, EventTable& table) {
  const CallFacts& facts = sighting.facts;
  const OperationKind kind = facts.kind.value_or(OperationKind::kOtherCollective);
  const std::string name = (timing == Timing::kBlocking ? "gloo:" : "nccl:") + std::string(name_of(kind));
  const bool carries_no_data = kind == OperationKind::kBarrier;
  const Call call{.kind = kind,
                  .name = table.names.intern(name),
                  .data_type = carries_no_data ? 0 : table.names.intern(facts.data_type),
                  .uneven = facts.uneven()};
  const auto [group, added] =
      group_places_.try_emplace({facts.group.name, facts.group.size}, found_.groups.size());
  if (added) found_.groups.push_back(facts.group);
  const Span& span = span_at(sighting.place, tracks);
  found_.collectives.push_back({.operation = Operation{.begin = span.begin,
                                                       .end = span.end,
                                                       .bytes = facts.bytes(),
                                                       .peer = facts.peer.value_or(kNoRank),
                                                       .call = table.call_id(call),
                                                       .timing = timing},
                                .place = sighting.place,
                                .group = group->second,
                                .sequence = facts.sequence});
}

void CollectiveFinder::add_kernel_collectives(const std::deque<Track>& tracks, EventTable& table) {
  std::ranges::stable_sort(kernels_, {},
                           [&](const Sighting& kernel) { return span_at(kernel.place, tracks).begin; });
  // One call may launch several kernels.
  std::unordered_map<const HostCall*, std::size_t> collective_of;
  for (Sighting& kernel : kernels_) {
    const auto launch = kernel.correlation ? launches_.find(*kernel.correlation) : launches_.end();
    const HostCall* call = launch == launches_.end() ? nullptr : consult_calls(launch->second, kernel.facts);
    if (call != nullptr) {
      const auto [earlier, added] = collective_of.try_emplace(call, found_.collectives.size());
      if (!added) {
        Nanoseconds& end = found_.collectives[earlier->second].operation.end;
        end = std::max(end, span_at(kernel.place, tracks).end);
        continue;
      }
    }
    if (!kernel.facts.kind) kernel.facts.kind = kernel.kind_in_name;
    add_collective(kernel, Timing::kDevice, tracks, table);
  }
}

RankCollectives CollectiveFinder::finish(const std::deque<Track>& tracks, EventTable& table) {
  for (auto& [track, calls] : calls_) std::ranges::stable_sort(calls, {}, &HostCall::begin);
  add_kernel_collectives(tracks, table);
  for (const Sighting& annotation : gloo_annotations_)
    add_collective(annotation, Timing::kBlocking, tracks, table);
  // A trace of the CPU alone still tells what was called.
  if (kernels_.empty()) {
    for (Sighting& annotation : nccl_annotations_) {
      consult_calls({annotation.place.track, span_at(annotation.place, tracks).begin}, annotation.facts);
      add_collective(annotation, Timing::kEnqueue, tracks, table);
    }
  }
  std::ranges::stable_sort(found_.collectives, {}, [](const Collective& one) { return one.operation.begin; });
  return std::move(found_);
}

}  // namespace paceline::trace::kineto
