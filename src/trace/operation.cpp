#include "trace/operation.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

namespace paceline::trace {
namespace {

/// TorchType is one of PyTorch's element types.
struct TorchType {
  std::string_view name;
  std::uint64_t bytes;
  /// The spelling depends on the compiler that built PyTorch.
  std::array<std::string_view, 3> cxx_names;
};

constexpr std::array<TorchType, 17> kTorchTypes{{
    {"Bool", 1, {"bool"}},
    {"Byte", 1, {"unsigned char"}},
    {"Char", 1, {"signed char"}},
    {"Short", 2, {"short", "short int"}},
    {"UInt16", 2, {"unsigned short", "short unsigned int"}},
    {"Half", 2, {"c10::Half"}},
    {"BFloat16", 2, {"c10::BFloat16"}},
    {"Int", 4, {"int"}},
    {"UInt32", 4, {"unsigned int"}},
    {"Float", 4, {"float"}},
    {"ComplexHalf", 4, {"c10::complex<c10::Half>"}},
    {"Long", 8, {"long", "long int", "long long"}},
    {"UInt64", 8, {"unsigned long", "long unsigned int"}},
    {"Double", 8, {"double"}},
    {"ComplexFloat", 8, {"c10::complex<float>"}},
    {"ComplexDouble", 16, {"c10::complex<double>"}},
    {"Float4_e2m1fn_x2", 1, {"c10::Float4_e2m1fn_x2"}},
}};

}  // namespace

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

std::string torch_type_name(std::string_view spelling) {
  if (spelling.empty()) return "";
  for (const TorchType& type : kTorchTypes) {
    if (type.name == spelling || std::ranges::count(type.cxx_names, spelling) > 0)
      return std::string(type.name);
  }
  const std::size_t float8 = spelling.find("Float8");
  return float8 == std::string_view::npos ? "" : std::string(spelling.substr(float8));
}

std::optional<std::uint64_t> element_size(std::string_view torch_type) {
  if (torch_type.starts_with("Float8") || torch_type.starts_with("Float4_")) return 1;
  const auto* const type = std::ranges::find(kTorchTypes, torch_type, &TorchType::name);
  return type != kTorchTypes.end() ? std::optional(type->bytes) : std::nullopt;
}

NameId Names::intern(std::string_view text) {
  if (const auto found = ids_.find(text); found != ids_.end()) return found->second;
  const auto id = static_cast<NameId>(texts_.size());
  ids_.emplace(texts_.emplace_back(text), id);
  return id;
}

}  // namespace paceline::trace
