#include <cstdint>
#include <span>

#include "trace/analysis/diagnose.h"
#include "trace/readers/reader.h"

// Whatever table a reader makes of a damaged file, the diagnosis must stay in bounds and come to an end.
namespace {

using namespace paceline::trace;

class Choices {
 public:
  explicit Choices(std::span<const std::uint8_t> bytes) : rest_(bytes) {}

  bool any_left() const { return !rest_.empty(); }
  int below(int bound) {
    if (rest_.empty()) return 0;
    const int byte = rest_.front();
    rest_ = rest_.subspan(1);
    return byte % bound;
  }
  /// From nanoseconds to the end of time.
  Nanoseconds time() {
    const Nanoseconds digits = below(16);
    return digits << below(59);
  }
  Nanoseconds time_after(Nanoseconds earlier) { return earlier + std::min(time(), kLatestTime - earlier); }

 private:
  std::span<const std::uint8_t> rest_;
};

constexpr int kRanks = 5;
constexpr int kCommunicators = 3;

void add_operation(EventTable& table, Choices& choose) {
  Rank& rank = table.rank(choose.below(kRanks));
  Operation operation;
  operation.begin =
      choose.time_after(rank.operations.empty() || choose.below(8) == 7 ? 0 : rank.operations.back().begin);
  operation.state = static_cast<State>(choose.below(4));
  if (operation.state != State::kUnfinished) operation.end = choose.time_after(operation.begin);
  operation.timing = static_cast<Timing>(choose.below(4));
  operation.bytes = static_cast<std::uint64_t>(choose.below(3) - 1);
  operation.sequence = rank.operations.size() + static_cast<std::uint64_t>(choose.below(4) - 2);
  operation.communicator = static_cast<CommunicatorId>(choose.below(kCommunicators));
  operation.peer = choose.below(kRanks + 2) - 1;
  operation.call = table.call_id({.kind = static_cast<OperationKind>(choose.below(16))});
  operation.with_previous = choose.below(4) == 3;
  if (operation.timing == Timing::kRequest && choose.below(2) == 0) {
    rank.waits.push_back(
        {operation.begin, operation.end, static_cast<std::uint32_t>(rank.operations.size())});
  }
  rank.operations.push_back(operation);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Choices choose({data, size});
  EventTable table;
  table.source = kReaders[choose.below(kReaders.size())]->source;
  table.expect_ranks(kRanks);
  for (int id = 0; id < kCommunicators; ++id) {
    Communicator& communicator = table.communicators[table.communicator_id(std::to_string(id))];
    communicator.numbering = static_cast<Numbering>(choose.below(3));
    for (int left = choose.below(kRanks + 1); left > 0; --left)
      communicator.members.push_back(choose.below(kRanks + 2) - 1);
  }
  for (int number = choose.below(2); number < kRanks; ++number) {
    Rank& rank = table.rank(number);
    rank.host = std::string(static_cast<std::size_t>(choose.below(3)), 'h');
    rank.cut_short = choose.below(8) == 7;
    rank.ending = {static_cast<Fate>(choose.below(6)), choose.below(16),
                   choose.below(2) == 0 ? kNoTime : choose.time(),
                   choose.below(2) == 0 ? kNoTime : choose.time(), choose.time()};
  }
  DiagnoseOptions options;
  if (const int reason = choose.below(8); reason < 4)
    options.stopped = static_cast<paceline::StopReason>(reason);
  while (choose.any_left()) add_operation(table, choose);
  const Diagnosis diagnosis = diagnose(table, options);
  findings_text(diagnosis);
  tables_text(diagnosis);
  return 0;
}
