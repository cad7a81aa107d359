#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "trace/readers/native/spans.h"

namespace paceline::trace::native {

/// Turns a process's calls, requests, regions and counters into operations, waits and spans.
class CallReader {
 public:
  CallReader(Process& process, SpanWriter& spans) : process_(process), spans_(spans) {}

  void begin_lane(std::size_t lane);
  /// `record.begin` is known to be a sound time.
  void add(const recorder::Record& record);
  void end_lane();
  /// After the last lane.
  void finish();

 private:
  struct Place {
    int rank;
    std::uint32_t operation;
  };
  struct Request {
    Place place;
    std::size_t lane;
    bool was_started = false;
    bool is_done = false;
  };
  struct OpenRegion {
    std::uint64_t begin;
    std::uint64_t name;
  };

  Operation& operation_at(Place place) { return process_.table.rank(place.rank).operations[place.operation]; }
  Nanoseconds end_of(const recorder::Record& record) const;
  std::optional<Place> add_operation(const recorder::Record& record);
  Request* request_of(const recorder::Record& record);
  void add_call(const recorder::Record& record);
  void add_request_done(const recorder::Record& record);
  void follow_group(const recorder::Record& record, std::optional<Place> place);
  void add_counter(const recorder::Record& record);
  void end_thread(int thread, const std::string& name);

  Process& process_;
  SpanWriter& spans_;
  std::unordered_map<std::uint64_t, Request> requests_;
  std::unordered_map<NameId, Counter*> counters_;
  /// Lanes whose last act was to poll for long, and since when.
  std::unordered_map<std::size_t, Nanoseconds> polling_since_;

  std::size_t lane_ = 0;
  /// The spans of the lane's present thread, for each rank. Its id is known only once the next has taken
  /// over.
  std::map<int, Track> tracks_;
  recorder::Record last_call_{};
  recorder::Record last_record_{};
  std::vector<OpenRegion> regions_;
  int group_depth_ = 0;
  std::vector<Place> group_;
};

}  // namespace paceline::trace::native
