
#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <bit>

#include "base/errors.h"
#include "base/files.h"
#include "base/text.h"
#include "trace/readers/flight_recorder/dump.h"

namespace paceline::trace {
namespace {

using Kind = Document::Kind;

Document::NodeId add_text(std::string_view text, Document& document, std::string& texts) {
  const std::size_t first = texts.size();
  texts += text;
  return document.add({.kind = Kind::kText, .text = std::string_view(texts).substr(first)});
}

Document::NodeId add_json(simdjson::dom::element element, Document& document, std::string& texts) {
  using Type = simdjson::dom::element_type;
  Document::Node node;
  switch (element.type()) {
    case Type::ARRAY: {
      node.kind = Kind::kList;
      const simdjson::dom::array items = element.get_array().value_unsafe();
      for (const auto item : items) node.children.push_back(add_json(item, document, texts));
      break;
    }
    case Type::OBJECT: {
      node.kind = Kind::kMap;
      const simdjson::dom::object pairs = element.get_object().value_unsafe();
      for (const auto pair : pairs) {
        node.children.push_back(add_text(pair.key, document, texts));
        node.children.push_back(add_json(pair.value, document, texts));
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
      return add_text(element.get_string().value_unsafe(), document, texts);
    case Type::BOOL:
      return element.get_bool().value_unsafe() ? Document::kTrue : Document::kFalse;
    default:
      return Document::kNull;
  }
  return document.add(std::move(node));
}

using NodeId = Document::NodeId;

/// Opcode names are those of Python's pickletools. PyTorch writes protocol 2; Python, saving a dump again,
/// adds a few more.
enum class Opcode : std::uint8_t {
  kProto = 0x80,
  kFrame = 0x95,
  kStop = '.',
  kMark = '(',
  kNone = 'N',
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kLong1 = 0x8A,
  kBinFloat = 'G',
  kBinUnicode = 'X',
  kShortBinUnicode = 0x8C,
  kEmptyDict = '}',
  kEmptyList = ']',
  kEmptyTuple = ')',
  kTuple = 't',
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kAppend = 'a',
  kAppends = 'e',
  kSetItem = 's',
  kSetItems = 'u',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kMemoize = 0x94,
  kBinGet = 'h',
  kLongBinGet = 'j',
};

/// Real dumps grow up to a hundredfold when the stack frames that they share are written out.
constexpr std::uint64_t kMostGrowth = 256;
constexpr NodeId kUnset = std::numeric_limits<NodeId>::max();

/// Unpickler reads a pickle's plain data, and runs nothing.
class Unpickler {
 public:
  explicit Unpickler(std::string_view bytes) : bytes_(bytes) {}

  Document parse() {
    while (step()) {
    }
    if (stack_.size() != 1 || !marks_.empty()) fail("it is damaged");
    document_.root = stack_.back();
    weights_.resize(document_.nodes.size());
    weigh(document_.root, 0);
    return std::move(document_);
  }

 private:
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

  bool step() {
    using enum Opcode;
    const std::uint64_t opcode = little_endian(1);
    switch (static_cast<Opcode>(opcode)) {
      case kStop:
        return false;
      case kProto:
        take(1);
        break;
      case kFrame:
        take(8);
        break;
      case kMark:
        if (marks_.size() > Document::kDeepest) fail("it is nested too deeply");
        marks_.push_back(stack_.size());
        break;
      case kNone:
        push(Document::kNull);
        break;
      case kNewTrue:
        push(Document::kTrue);
        break;
      case kNewFalse:
        push(Document::kFalse);
        break;
      case kBinInt:
        push_signed(4);
        break;
      case kBinInt1:
        push_integer(little_endian(1));
        break;
      case kBinInt2:
        push_integer(little_endian(2));
        break;
      case kLong1:
        push_signed(little_endian(1));
        break;
      case kBinFloat:
        push(
            {.kind = Kind::kReal, .integer = static_cast<std::int64_t>(__builtin_bswap64(little_endian(8)))});
        break;
      case kBinUnicode:
        push_text(little_endian(4));
        break;
      case kShortBinUnicode:
        push_text(little_endian(1));
        break;
      case kEmptyDict:
        push({.kind = Kind::kMap});
        break;
      case kEmptyList:
      case kEmptyTuple:
        push_tuple(0);
        break;
      case kTuple:
        push_tuple(count_since_mark());
        break;
      case kTuple1:
        push_tuple(1);
        break;
      case kTuple2:
        push_tuple(2);
        break;
      case kTuple3:
        push_tuple(3);
        break;
      case kAppend:
        fill(Kind::kList, 1);
        break;
      case kAppends:
        fill(Kind::kList, count_since_mark());
        break;
      case kSetItem:
        fill(Kind::kMap, 2);
        break;
      case kSetItems:
        fill(Kind::kMap, count_since_mark());
        break;
      case kBinPut:
        remember(little_endian(1));
        break;
      case kLongBinPut:
        remember(little_endian(4));
        break;
      case kMemoize:
        remember(memo_.size());
        break;
      case kBinGet:
        recall(little_endian(1));
        break;
      case kLongBinGet:
        recall(little_endian(4));
        break;
      default:
        fail(fmt::format("pickle opcode 0x{:02x} is refused, because only plain data is read", opcode));
    }
    return true;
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

Document parse_json_document(std::string_view bytes, std::string& texts) {
  simdjson::dom::parser parser;
  simdjson::dom::element root;
  simdjson::error_code error = parser.allocate(bytes.size(), Document::kDeepest);
  if (error == simdjson::SUCCESS) error = parser.parse(bytes.data(), bytes.size()).get(root);
  if (error != simdjson::SUCCESS) {
    throw InputError(std::string("it is cut short or is not valid JSON: ") + simdjson::error_message(error));
  }
  // Undoing escapes only shortens a text, so the texts never move.
  texts.clear();
  texts.reserve(bytes.size());
  Document document;
  document.root = add_json(root, document, texts);
  return document;
}

Document parse_pickle(std::string_view bytes) { return Unpickler(bytes).parse(); }

bool is_pickle(std::string_view head) {
  return head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5;
}

}  // namespace paceline::trace
