#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace paceline::trace {

/// The plain data of a dump, from a pickle or from JSON. Unlike a `Value` it shares what a pickle shares, as
/// each entry's stack frames, and copies no text.
struct Document {
  using NodeId = std::uint32_t;
  enum class Kind : std::uint8_t { kNull, kInteger, kReal, kText, kList, kMap };

  struct Node {
    Kind kind = Kind::kNull;
    /// Also a boolean, or a real number's bits.
    std::int64_t integer = 0;
    /// Into the bytes that were parsed.
    std::string_view text;
    /// A map's keys and values take turns.
    std::vector<NodeId> children;
  };

  static constexpr NodeId kNull = 0;
  static constexpr NodeId kFalse = 1;
  static constexpr NodeId kTrue = 2;
  /// Room for about 100,000 entries.
  static constexpr std::size_t kMostNodes = 3'000'000;
  static constexpr int kDeepest = 32;

  std::vector<Node> nodes = {{}, {.kind = Kind::kInteger}, {.kind = Kind::kInteger, .integer = 1}};
  NodeId root = kNull;

  /// Throws InputError beyond kMostNodes.
  NodeId add(Node node);
};

/// A place in a document. What is absent or of another type reads as empty.
class Item {
 public:
  explicit Item(const Document& document) : Item(document, document.root) {}

  bool is_map() const { return node().kind == Document::Kind::kMap; }
  bool is_list() const { return node().kind == Document::Kind::kList; }
  /// Also from text, as the JSON form writes some numbers.
  std::optional<std::int64_t> integer() const;
  std::optional<double> number() const;
  std::string_view text() const { return node().text; }

  /// The items of a list, or the pairs of a map.
  std::size_t size() const { return node().children.size() / (is_map() ? 2 : 1); }
  /// A list's item or a map's value.
  Item at(std::size_t index) const;
  Item key_at(std::size_t index) const;
  Item operator[](std::string_view key) const;

 private:
  Item(const Document& document, Document::NodeId id) : document_(&document), id_(id) {}
  const Document::Node& node() const { return document_->nodes[id_]; }

  const Document* document_;
  Document::NodeId id_;
};

/// Whether the bytes begin as a pickle of protocol 2 to 5 does.
bool is_pickle(std::string_view head);

/// Reads None, booleans, numbers, strings, lists, tuples and dictionaries. Throws InputError for any opcode
/// that would import, call or build an object, and for damage. `bytes` must outlive the document.
Document parse_pickle(std::string_view bytes);

/// Throws InputError. The document's texts are kept in `texts`, which must outlive it.
Document parse_json_document(std::string_view bytes, std::string& texts);

}  // namespace paceline::trace
