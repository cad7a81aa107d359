#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "inspect/native/binary.h"
#include "trace/live/process_file.h"
#include "trace/readers/native/process.h"
#include "trace/table.h"

// This header has a reader for each family of records: calls, the GPU's work and sampled stacks.
namespace paceline::trace::native {

/// KeyInfo names one argument of a span, and says how to read its value.
struct KeyInfo {
  std::string_view name;
  ArgumentType type = ArgumentType::kInteger;
};

/// A span shows its arguments in this order, and under the names that NCCL's header gives them.
inline constexpr auto kKeys = std::to_array<KeyInfo>({
    {"sendbuff", ArgumentType::kPointer},
    {"recvbuff", ArgumentType::kPointer},
    {"count", ArgumentType::kUnsigned},
    {"datatype", ArgumentType::kText},
    {"op", ArgumentType::kText},
    {"root"},
    {"peer"},
    {"tag"},
    {"color"},
    {"key"},
    {"rank"},
    {"nranks"},
    {"comm", ArgumentType::kText},
    {"newcomm", ArgumentType::kText},
    {"stream", ArgumentType::kPointer},
    {"sequence", ArgumentType::kUnsigned},
    {"bytes", ArgumentType::kUnsigned},
    {"bytes_sent", ArgumentType::kUnsigned},
    {"bytes_received", ArgumentType::kUnsigned},
    {"graph_captured", ArgumentType::kBoolean},
    {"calls", ArgumentType::kUnsigned},
    {"algorithm", ArgumentType::kText},
    {"protocol", ArgumentType::kText},
    {"channel"},
    {"channels"},
    {"step"},
    {"steps"},
    {"chunk_bytes", ArgumentType::kUnsigned},
    {"timed_by", ArgumentType::kText},
    {"value"},
    {"result", ArgumentType::kText},
});

/// A Key is a place in `kKeys`. A name that is not there does not compile.
struct Key {
  consteval Key(const char* name) {  // NOLINT(google-explicit-constructor)
    while (kKeys.at(place).name != name) ++place;
  }
  std::size_t place = 0;
};

/// Arguments holds the values that one span shows.
class Arguments {
 public:
  template <typename Number>
  Arguments& set(Key key, Number value) {
    given_ |= std::uint64_t{1} << key.place;
    values_[key.place] = static_cast<std::int64_t>(value);
    return *this;
  }

 private:
  friend class SpanWriter;
  std::uint64_t given_ = 0;
  std::array<std::int64_t, kKeys.size()> values_{};
};

/// SpanWriter adds spans with named arguments to the table.
class SpanWriter {
 public:
  explicit SpanWriter(Process& process) : process_(process) {}

  Span& add(Track& track, NameId name, std::string_view category, Nanoseconds begin, Nanoseconds end,
            const Arguments& arguments = {});

  /// A record of kind kCall.
  Span& add_call(Track& track, const recorder::Record& record, Nanoseconds begin, Nanoseconds end);

  /// What a call and the GPU's work for it have in common: count, type, root or peer, communicator and bytes.
  Arguments operation_arguments(const recorder::Record& record);

  NameId text(std::string_view value) { return process_.table.names.intern(value); }

 private:
  Process& process_;
  /// Categories are literals.
  std::map<std::tuple<NameId, const char*, std::uint64_t>, SpanTypeId> types_;
};

/// CallReader turns a process's calls, requests, regions and counters into operations, waits and spans.
class CallReader {
 public:
  explicit CallReader(Process& process) : process_(process), spans_(process) {}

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

  Operation& operation_at(Place place) { return process_.table.rank(place.rank).operations[place.operation]; }
  Nanoseconds end_of(const recorder::Record& record) const;
  std::optional<Place> add_operation(const recorder::Record& record);
  Request* request_of(const recorder::Record& record);
  void add_call(const recorder::Record& record);
  void add_wait_in_last_call(Place request, Nanoseconds end);
  void add_request_done(const recorder::Record& record);
  void follow_group(const recorder::Record& record, std::optional<Place> place);
  void add_counter(const recorder::Record& record);
  void end_thread(int thread, const std::string& name);

  Process& process_;
  SpanWriter spans_;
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
  std::vector<recorder::Record> open_regions_;
  int group_depth_ = 0;
  std::vector<Place> group_;
};

/// DeviceReader turns what NCCL's profiler plugin reported into operations with device timing, and spans for
/// each channel and network transfer.
///
/// They are on communicators of their own, apart from those of the calls, because the two do not pair up: a
/// graph's replay has no call, a static NCCL shows none, and one all-to-all becomes many sends.
class DeviceReader {
 public:
  explicit DeviceReader(Process& process) : process_(process), spans_(process) {}

  void add(const recorder::Record& record);
  /// Returns when the calls began whose kernels the plugin has reported or is going to, in order.
  std::vector<Nanoseconds> finish();

 private:
  struct Launch {
    /// Its kLaunch, unless the ring has lost that.
    std::optional<recorder::Record> record;
    /// By channel and start.
    std::map<std::pair<int, std::uint64_t>, recorder::Record> channels;
  };
  struct Kernel {
    const recorder::Record* record;
    DeviceSpan span;
    bool by_gpu = false;
  };

  std::vector<Kernel> time_kernels();
  void find_false_times(std::span<const Kernel> kernels);
  void note_not_begun(const recorder::Record& launch);
  void add_operation(const Launch& launch, std::span<const Kernel> kernels);
  void add_proxy_span(const recorder::Record& record);

  Process& process_;
  SpanWriter spans_;
  std::map<std::uint64_t, Launch> launches_;
  /// Starts and ends cancel out, in whichever order they are read.
  std::map<std::tuple<std::uint64_t, int, int, std::uint64_t>, recorder::Record> transfers_;
};

/// Coverage works out which NCCL calls the GPU's own account covers, and so which ranks may be waiting
/// unseen.
class Coverage {
 public:
  explicit Coverage(EventTable& table) : table_(table) {}

  /// The process's operations begin at `first_operations` of each rank. `watched_calls` are from
  /// DeviceReader.
  void add(const Process& process, const std::map<int, std::size_t>& first_operations,
           const std::vector<Nanoseconds>& watched_calls);

  /// After the last process. When one member's account of a communicator has stopped, the others' would only
  /// make it look absent, so none of them is evidence of a wait.
  void finish();

 private:
  struct Stopped {
    std::string_view reason;
    /// The communicator of its calls, which a file of release 0.1.0 does not name.
    std::optional<CommunicatorId> calls;
  };

  void withdraw(CommunicatorId kernels, const Stopped& stopped, Rank& rank) const;

  EventTable& table_;
  std::map<CommunicatorId, Stopped> stopped_;
  std::set<int> without_kernels_;
  std::set<int> with_unreported_calls_;
};

/// The files on this machine, by path and build id, so that each is read once for all ranks. A missing one is
/// null.
using Symbols = std::map<std::pair<std::string, std::string>, std::shared_ptr<inspect::native::Binary>>;

/// StackReader turns a process's sampled addresses into named stacks.
class StackReader {
 public:
  StackReader(Process& process, Symbols& symbols) : process_(process), symbols_(symbols) {}

  /// A record of kind kSample or kFrames.
  void add(const recorder::Record& record);
  /// After the threads' tracks have their names.
  void finish();

 private:
  struct Place {
    NameId function = 0;
    NameId module = 0;
    bool is_recorder = false;
  };

  /// `address` is as in the module's file. Empty when it has no name, or when the file here is not the one
  /// that was loaded, which is a warning.
  std::string function_at(const LoadedModule& module, std::uint64_t address);
  const Place& place_of(std::uint64_t address);
  void add_sample();

  Process& process_;
  Symbols& symbols_;
  recorder::Record head_{};
  std::vector<std::uint64_t> addresses_;
  std::unordered_map<std::uint64_t, Place> places_;
  /// Each with its thread.
  std::vector<std::pair<int, StackSample>> samples_;
};

}  // namespace paceline::trace::native
