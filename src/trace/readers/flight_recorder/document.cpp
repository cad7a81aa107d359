#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/errors.h"
#include "base/files.h"
#include "base/text.h"
#include "trace/readers/flight_recorder/dump.h"
#include "trace/readers/reader.h"

namespace paceline::trace {
namespace {

using Kind = Document::Kind;
using NodeId = Document::NodeId;

NodeId add_json(simdjson::dom::element element, Document& document) {
  using Type = simdjson::dom::element_type;
  Document::Node node;
  switch (element.type()) {
    case Type::ARRAY: {
      node.kind = Kind::kList;
      const simdjson::dom::array items = element.get_array().value_unsafe();
      for (const auto item : items) node.children.push_back(add_json(item, document));
      break;
    }
    case Type::OBJECT: {
      node.kind = Kind::kMap;
      const simdjson::dom::object pairs = element.get_object().value_unsafe();
      for (const auto pair : pairs) {
        node.children.push_back(document.add({.kind = Kind::kText, .text = pair.key}));
        node.children.push_back(add_json(pair.value, document));
      }
      break;
    }
    case Type::INT64:
      node = {.kind = Kind::kInteger, .integer = element.get_int64().value_unsafe()};
      break;
    case Type::DOUBLE:
      node = {.kind = Kind::kReal,
              .integer = std::bit_cast<std::int64_t>(element.get_double().value_unsafe())};
      break;
    case Type::STRING:
      return document.add({.kind = Kind::kText, .text = element.get_string().value_unsafe()});
    case Type::BOOL:
      return element.get_bool().value_unsafe() ? Document::kTrue : Document::kFalse;
    default:
      return Document::kNull;
  }
  return document.add(std::move(node));
}

Document parse_json_document(std::string_view bytes) {
  const auto parser = std::make_shared<simdjson::dom::parser>();
  simdjson::dom::element root;
  simdjson::error_code error = parser->allocate(bytes.size(), Document::kDeepest);
  if (error == simdjson::SUCCESS) error = parser->parse(bytes.data(), bytes.size()).get(root);
  if (error != simdjson::SUCCESS) {
    throw InputError(std::string("it is cut short or is not valid JSON: ") + simdjson::error_message(error));
  }
  Document document{.parser = parser};
  document.root = add_json(root, document);
  return document;
}

/// Real dumps grow up to a hundredfold when the stack frames that they share are written out.
constexpr std::uint64_t kMostGrowth = 256;
constexpr NodeId kUnset = std::numeric_limits<NodeId>::max();

/// Unpickler reads a pickle's plain data, and runs nothing.
class Unpickler {
 public:
  explicit Unpickler(std::string_view bytes) : bytes_(bytes) {}

  Document parse() {
    for (std::uint64_t code = little_endian(1); code != kStop; code = little_endian(1)) {
      const Action action = action_of(code);
      if (action == nullptr)
        fail(fmt::format("pickle opcode 0x{:02x} is refused, because only plain data is read", code));
      action(*this);
    }
    if (stack_.size() != 1 || !marks_.empty()) fail("it is damaged");
    document_.root = stack_.back();
    weights_.resize(document_.nodes.size());
    weigh(document_.root, 0);
    return std::move(document_);
  }

 private:
  using Action = void (*)(Unpickler&);
  static constexpr std::uint64_t kStop = '.';

  [[noreturn]] void fail(std::string_view what) const {
    throw InputError(fmt::format("{} (at byte {})", what, at_));
  }

  std::string_view take(std::uint64_t size) {
    if (size > bytes_.size() - at_) fail("it is cut short");
    at_ += size;
    return bytes_.substr(at_ - size, size);
  }

  std::uint64_t little_endian(std::size_t size) {
    std::uint64_t number = 0;
    const std::string_view digits = take(size);
    for (std::size_t at = size; at-- > 0;) number = number << 8U | static_cast<unsigned char>(digits[at]);
    return number;
  }

  void push(NodeId id) {
    if (stack_.size() == Document::kMostNodes) fail("it is damaged");
    stack_.push_back(id);
  }
  void push(Document::Node node) { push(document_.add(std::move(node))); }
  void push_integer(std::uint64_t bits) {
    push({.kind = Kind::kInteger, .integer = static_cast<std::int64_t>(bits)});
  }
  void push_text(std::uint64_t size) { push({.kind = Kind::kText, .text = take(size)}); }

  void push_signed(std::uint64_t size) {
    // Nothing that a diagnosis reads needs more than 64 bits.
    if (size > 8) {
      take(size);
      return push(Document::kNull);
    }
    const std::uint64_t bits = little_endian(size);
    const std::uint64_t sign = size == 0 ? 0 : std::uint64_t{1} << (8 * size - 1);
    push_integer((bits ^ sign) - sign);
  }

  void push_real(std::uint64_t swapped_bits) {
    push({.kind = Kind::kReal, .integer = static_cast<std::int64_t>(__builtin_bswap64(swapped_bits))});
  }

  void mark() {
    if (marks_.size() > Document::kDeepest) fail("it is nested too deeply");
    marks_.push_back(stack_.size());
  }

  std::size_t count_since_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) fail("it is damaged");
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  /// Moves the top `count` items into the container below them.
  void fill(Kind kind, std::size_t count) {
    if (count >= stack_.size() || (kind == Kind::kMap && count % 2 != 0)) fail("it is damaged");
    const auto first = stack_.end() - static_cast<std::ptrdiff_t>(count);
    Document::Node& container = document_.nodes[*(first - 1)];
    if (container.kind != kind) fail("it is damaged");
    container.children.insert(container.children.end(), first, stack_.end());
    stack_.erase(first, stack_.end());
  }

  void push_tuple(std::size_t count) {
    if (count > stack_.size()) fail("it is damaged");
    const auto first = stack_.end() - static_cast<std::ptrdiff_t>(count);
    Document::Node tuple{.kind = Kind::kList, .children = {first, stack_.end()}};
    stack_.erase(first, stack_.end());
    push(std::move(tuple));
  }

  void remember(std::uint64_t slot) {
    if (stack_.empty() || slot > std::min(bytes_.size(), Document::kMostNodes)) fail("it is damaged");
    if (slot >= memo_.size()) memo_.resize(slot + 1, kUnset);
    memo_[slot] = stack_.back();
  }

  void recall(std::uint64_t slot) {
    if (slot >= memo_.size() || memo_[slot] == kUnset) fail("it is damaged");
    push(memo_[slot]);
  }

  /// Null for an opcode that is not read. PyTorch writes protocol 2, and Python adds a few opcodes when it
  /// saves a dump again. The names are those of Python's pickletools.
  static Action action_of(std::uint64_t code) {
    static constexpr auto kActions = [] {
      std::array<Action, 256> of{};
      of[0x80] = [](Unpickler& in) { in.take(1); };                                  // PROTO
      of[0x95] = [](Unpickler& in) { in.take(8); };                                  // FRAME
      of['('] = [](Unpickler& in) { in.mark(); };                                    // MARK
      of['N'] = [](Unpickler& in) { in.push(Document::kNull); };                     // NONE
      of[0x88] = [](Unpickler& in) { in.push(Document::kTrue); };                    // NEWTRUE
      of[0x89] = [](Unpickler& in) { in.push(Document::kFalse); };                   // NEWFALSE
      of['J'] = [](Unpickler& in) { in.push_signed(4); };                            // BININT
      of['K'] = [](Unpickler& in) { in.push_integer(in.little_endian(1)); };         // BININT1
      of['M'] = [](Unpickler& in) { in.push_integer(in.little_endian(2)); };         // BININT2
      of[0x8A] = [](Unpickler& in) { in.push_signed(in.little_endian(1)); };         // LONG1
      of['G'] = [](Unpickler& in) { in.push_real(in.little_endian(8)); };            // BINFLOAT
      of['X'] = [](Unpickler& in) { in.push_text(in.little_endian(4)); };            // BINUNICODE
      of[0x8C] = [](Unpickler& in) { in.push_text(in.little_endian(1)); };           // SHORT_BINUNICODE
      of['}'] = [](Unpickler& in) { in.push({.kind = Kind::kMap}); };                // EMPTY_DICT
      of[']'] = [](Unpickler& in) { in.push_tuple(0); };                             // EMPTY_LIST
      of[')'] = [](Unpickler& in) { in.push_tuple(0); };                             // EMPTY_TUPLE
      of['t'] = [](Unpickler& in) { in.push_tuple(in.count_since_mark()); };         // TUPLE
      of[0x85] = [](Unpickler& in) { in.push_tuple(1); };                            // TUPLE1
      of[0x86] = [](Unpickler& in) { in.push_tuple(2); };                            // TUPLE2
      of[0x87] = [](Unpickler& in) { in.push_tuple(3); };                            // TUPLE3
      of['a'] = [](Unpickler& in) { in.fill(Kind::kList, 1); };                      // APPEND
      of['e'] = [](Unpickler& in) { in.fill(Kind::kList, in.count_since_mark()); };  // APPENDS
      of['s'] = [](Unpickler& in) { in.fill(Kind::kMap, 2); };                       // SETITEM
      of['u'] = [](Unpickler& in) { in.fill(Kind::kMap, in.count_since_mark()); };   // SETITEMS
      of['q'] = [](Unpickler& in) { in.remember(in.little_endian(1)); };             // BINPUT
      of['r'] = [](Unpickler& in) { in.remember(in.little_endian(4)); };             // LONG_BINPUT
      of[0x94] = [](Unpickler& in) { in.remember(in.memo_.size()); };                // MEMOIZE
      of['h'] = [](Unpickler& in) { in.recall(in.little_endian(1)); };               // BINGET
      of['j'] = [](Unpickler& in) { in.recall(in.little_endian(4)); };               // LONG_BINGET
      return of;
    }();
    return kActions[code];
  }

  /// A value's size with all that it shares written out. Bounding it bounds the work of whoever reads it.
  std::uint64_t weigh(NodeId id, int depth) {
    if (weights_[id] != 0) return weights_[id];
    if (depth > Document::kDeepest) fail("it contains itself, or is nested too deeply");
    const Document::Node& node = document_.nodes[id];
    std::uint64_t weight = 1 + node.text.size();
    for (const NodeId child : node.children) {
      weight += weigh(child, depth + 1);
      if (weight > kMostGrowth * bytes_.size() + kMebibyte)
        fail("it repeats itself far more than a dump does");
    }
    return weights_[id] = weight;
  }

  std::string_view bytes_;
  std::size_t at_ = 0;
  Document document_;
  std::vector<NodeId> stack_;
  std::vector<std::size_t> marks_;
  std::vector<NodeId> memo_;
  std::vector<std::uint64_t> weights_;
};

}  // namespace

Document::NodeId Document::add(Node node) {
  if (nodes.size() == kMostNodes) {
    throw InputError("it holds more than the limit of " + std::to_string(kMostNodes) + " values");
  }
  nodes.push_back(std::move(node));
  return static_cast<NodeId>(nodes.size() - 1);
}

std::optional<std::int64_t> Item::integer() const {
  if (node().kind == Kind::kInteger) return node().integer;
  return node().kind == Kind::kText ? parse_integer(node().text) : std::nullopt;
}

std::optional<double> Item::number() const {
  if (node().kind == Kind::kReal) return std::bit_cast<double>(node().integer);
  const auto whole = integer();
  return whole ? std::optional(static_cast<double>(*whole)) : std::nullopt;
}

Item Item::at(std::size_t index) const {
  return {*document_, index < size() ? node().children[is_map() ? 2 * index + 1 : index] : Document::kNull};
}

Item Item::key_at(std::size_t index) const {
  return {*document_, is_map() && index < size() ? node().children[2 * index] : Document::kNull};
}

Item Item::operator[](std::string_view key) const {
  const auto& children = node().children;
  for (std::size_t at = 0; is_map() && at < children.size(); at += 2) {
    if (document_->nodes[children[at]].text == key) return {*document_, children[at + 1]};
  }
  return {*document_, Document::kNull};
}

Document parse_pickle(std::string_view bytes) { return Unpickler(bytes).parse(); }

Document parse_dump(std::string_view bytes) {
  Document dump =
      is_pickle(bytes) ? parse_pickle(bytes) : parse_json_document(without_byte_order_mark(bytes));
  if (!Item(dump)["entries"].is_list() && !Item(dump)["pg_config"].is_map()) {
    throw InputError("it has neither a list of `entries` nor a `pg_config`");
  }
  return dump;
}

bool is_pickle(std::string_view head) {
  return head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5;
}

}  // namespace paceline::trace
