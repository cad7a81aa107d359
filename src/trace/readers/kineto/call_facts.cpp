#include "trace/readers/kineto/call_facts.h"

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "trace/table.h"

namespace paceline::trace::kineto {
namespace {

/// Far beyond any tensor, and small enough that no product with a size overflows.
constexpr std::int64_t kMostElements = std::int64_t{1} << 48;

struct DataType {
  /// As `record_param_comms` spells it.
  std::string_view name;
  int bytes;
  /// As `Input type` spells it, which depends on the compiler.
  std::array<std::string_view, 3> native_names;
};

constexpr std::array<DataType, 17> kDataTypes{{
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

/// Empty for what is no type of element, such as "TensorList".
std::string data_type_name(std::string_view spelling) {
  if (spelling.empty()) return "";
  for (const DataType& type : kDataTypes) {
    if (type.name == spelling || std::ranges::count(type.native_names, spelling) > 0)
      return std::string(type.name);
  }
  const std::size_t float8 = spelling.find("Float8");
  return float8 == std::string_view::npos ? "" : std::string(spelling.substr(float8));
}

int element_bytes(const std::string& name) {
  const auto* const type = std::ranges::find(kDataTypes, name, &DataType::name);
  return type != kDataTypes.end() ? type->bytes : name.starts_with("Float8") ? 1 : 0;
}

/// Null when it is not JSON, as a shortened list is not.
Value parsed(std::string_view text) {
  if (text.empty()) return {};
  try {
    return parse_json(text, "");
  } catch (const InputError&) {
    return {};
  }
}

std::optional<std::int64_t> plausible_count(std::optional<std::int64_t> count) {
  return count && *count > 0 && *count <= kMostElements ? count : std::nullopt;
}

std::optional<std::int64_t> elements_in_shape(const Value& shape) {
  if (!shape.is_list()) return std::nullopt;
  std::int64_t product = 1;
  for (const Value& extent : shape.items()) {
    if (extent.kind() != Value::Kind::kInteger || !plausible_count(extent.integer())) return std::nullopt;
    if (extent.integer() > kMostElements / product) return std::nullopt;
    product *= extent.integer();
  }
  return product;
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace

void CallFacts::fill_gaps_from(const CallFacts& other) {
  if (!kind) kind = other.kind;
  if (data_type.empty()) data_type = other.data_type;
  if (!elements_in) elements_in = other.elements_in;
  if (!elements_out) elements_out = other.elements_out;
  if (!sequence) sequence = other.sequence;
  if (!peer) peer = other.peer;
  if (group.name.empty() && (!other.group.name.empty() || group.size == 0)) group = other.group;
}

bool CallFacts::uneven() const {
  using enum OperationKind;
  // Old traces do not give the splits of an all-to-all, and in new ones a rank may leave equal splits out.
  if (kind == kAllToAll) return true;
  if (!elements_in || !elements_out || group.size == 0) return false;
  const auto is_share = [&](std::int64_t part, std::int64_t whole) {
    return part == whole || (whole % group.size == 0 && whole / group.size == part);
  };
  if (kind == kAllGather) return !is_share(*elements_in, *elements_out);
  return kind == kReduceScatter && !is_share(*elements_out, *elements_in);
}

std::uint64_t CallFacts::bytes() const {
  using enum OperationKind;
  if (kind == kBarrier) return 0;
  const bool share_is_output = (kind == kReduceScatter && !uneven()) || kind == kScatter;
  std::optional<std::int64_t> elements = share_is_output ? elements_out : elements_in;
  if (!elements && kind == kReceive) elements = elements_out;
  const int size = element_bytes(data_type);
  return elements && size > 0 ? static_cast<std::uint64_t>(*elements * size) : kUnknownBytes;
}

bool is_communication_kernel(std::string_view name) {
  static constexpr std::array<std::string_view, 7> kWords{
      "ncclKernel",  "ncclDevKernel",      "ncclSym", "rccl_main_kernel", "rcclGenericKernel",
      "mscclKernel", "cross_device_reduce"};
  return name.starts_with("nccl") ||
         std::ranges::any_of(kWords, [&](std::string_view word) { return contains(name, word); });
}

std::optional<OperationKind> kind_from_kernel_name(std::string_view name) {
  if (contains(name, "cross_device_reduce")) return OperationKind::kAllReduce;
  if (contains(name, "SendRecv") || contains(name, "mscclKernel")) return std::nullopt;
  return kind_from_name(name.substr(0, name.find_first_of("(<")));
}

CallFacts facts_from_parameters(const Event& event) {
  const auto source = as_rank(event.integer("Src Rank"));
  const auto destination = as_rank(event.integer("Dst Rank"));
  CallFacts facts{.kind = kind_from_name(event.text("Collective name")),
                  .data_type = data_type_name(event.text("dtype")),
                  .elements_in = plausible_count(event.integer("In msg nelems")),
                  .elements_out = plausible_count(event.integer("Out msg nelems")),
                  .sequence = event.integer("Seq"),
                  .group = {.name = std::string(event.text("Process Group Name")),
                            .description = std::string(event.text("Process Group Description")),
                            .size = as_rank(event.integer("Group size")).value_or(0),
                            .members = ranks_in(parsed(event.text("Process Group Ranks"))),
                            .first = as_rank(event.integer("Global rank start")),
                            .stride = as_rank(event.integer("Global rank stride"))}};
  if (facts.sequence < 0) facts.sequence.reset();
  if (facts.kind == OperationKind::kSend) facts.peer = destination;
  if (facts.kind == OperationKind::kReceive) facts.peer = source;
  if (std::ssize(facts.group.members) != facts.group.size) facts.group.members.clear();
  return facts;
}

CallFacts facts_from_annotation(const Event& event) {
  const Value types = parsed(event.text("Input type"));
  CallFacts facts{.kind = kind_from_name(event.name),
                  .data_type = types[0].is_string() ? data_type_name(types[0].text()) : ""};
  const Value shapes = parsed(event.text("Input Dims"));
  for (const Value& shape : shapes.items()) {
    const auto elements = elements_in_shape(shape);
    facts.elements_in = elements ? plausible_count(facts.elements_in.value_or(0) + *elements) : std::nullopt;
    if (!facts.elements_in) break;
  }
  return facts;
}

std::optional<CallFacts> facts_from_operator(const Event& event) {
  if (event.name != "c10d::_allgather_base_" && event.name != "c10d::_reduce_scatter_base_")
    return std::nullopt;
  const Value shapes = parsed(event.text("Input Dims"));
  CallFacts facts{.kind = kind_from_name(event.name),
                  .elements_in = elements_in_shape(shapes[1]),
                  .elements_out = elements_in_shape(shapes[0])};
  if (!facts.elements_in || !facts.elements_out) return std::nullopt;
  const auto [share, whole] = std::minmax(*facts.elements_in, *facts.elements_out);
  if (whole % share == 0) facts.group.size = as_rank(whole / share).value_or(0);
  return facts;
}

std::vector<int> ranks_in(const Value& list) {
  std::vector<int> ranks;
  for (const Value& item : list.items()) {
    if (item.kind() != Value::Kind::kInteger || !as_rank(item.integer())) return {};
    ranks.push_back(static_cast<int>(item.integer()));
  }
  return ranks;
}

}  // namespace paceline::trace::kineto
