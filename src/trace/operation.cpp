#include "trace/operation.h"

#include <array>
#include <cctype>
#include <utility>

namespace paceline::trace {

std::string_view name_of(OperationKind kind) {
  static constexpr std::array<std::string_view, 16> kNames = {
      "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "barrier",    "broadcast",
      "reduce",     "gather",     "scatter",        "scan",       "collective", "setup",
      "finalize",   "send",       "receive",        "probe"};
  return kNames[static_cast<std::size_t>(kind)];
}

std::optional<OperationKind> kind_from_name(std::string_view name) {
  using enum OperationKind;
  // A word comes before the words that it contains.
  static constexpr std::array<std::pair<std::string_view, OperationKind>, 17> kWords = {{
      {"neighbor", kOtherCollective},
      {"sendrecv", kOtherCollective},
      {"allreduce", kAllReduce},
      {"allgather", kAllGather},
      {"reducescatter", kReduceScatter},
      {"alltoall", kAllToAll},
      {"barrier", kBarrier},
      {"broadcast", kBroadcast},
      {"bcast", kBroadcast},
      {"reduce", kReduce},
      {"gather", kGather},
      {"scatter", kScatter},
      {"scan", kScan},
      {"send", kSend},
      {"recv", kReceive},
      {"receive", kReceive},
      {"probe", kProbe},
  }};
  std::string letters;
  for (const unsigned char letter : name) {
    if (std::isalpha(letter) != 0) letters += static_cast<char>(std::tolower(letter));
  }
  for (const auto& [word, kind] : kWords) {
    if (letters.find(word) != std::string::npos) return kind;
  }
  return std::nullopt;
}

}  // namespace paceline::trace
