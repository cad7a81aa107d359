#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "trace/table.h"

// This header parses PyTorch's flight-recorder dumps, from a pickle or from JSON, and puts them in the table.
namespace paceline::trace {

/// Document is the plain data of a dump, from a pickle or from JSON. Unlike a `Value` it shares what a pickle
/// shares, as each entry's stack frames, and copies no text.
struct Document {
  using NodeId = std::uint32_t;
  enum class Kind : std::uint8_t { kNull, kInteger, kReal, kText, kList, kMap };

  struct Node {
    Kind kind = Kind::kNull;
    /// Also a boolean, or a real number's bits.
    std::int64_t integer = 0;
    /// A view into a pickle's bytes, or into the memory of `parser`.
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
  /// It holds the texts of a JSON document, with their escapes undone.
  std::shared_ptr<void> parser;

  /// Throws InputError beyond kMostNodes.
  NodeId add(Node node);
};

/// Item is a place in a document. What is absent or of another type reads as empty.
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

/// Parses a dump of either form, whose bytes must outlive it. Throws InputError for one that cannot be read.
Document parse_dump(std::string_view bytes);

/// DumpReader builds a job's table from its ranks' dumps.
class DumpReader {
 public:
  explicit DumpReader(EventTable& table) : table_(table) {}

  /// `written` is when the file was. Throws InputError for a dump that cannot be read.
  void add(int rank, std::string_view bytes, Nanoseconds written);
  /// Settles what no one dump can tell.
  void finish();

 private:
  /// What the dumps say of a process group beyond its communicator.
  struct Group {
    /// Gloo's dumps do not list members, who then are the ranks that used the group.
    bool members_are_listed = false;
    bool is_default = false;
    std::size_t least_size = 0;
    /// Sends and receives move a group's `last_enqueued_collective` too, which then says nothing.
    bool has_messages = false;
  };
  class OneDump;

  EventTable& table_;
  std::map<CommunicatorId, Group> groups_;
  /// Members in all, which a damaged list must not be able to multiply without end.
  std::size_t members_kept_ = 0;
};

/// Adds to the tracer's own record what NCCL's dumps say of each GPU. Returns the files that added nothing.
std::vector<fs::path> read_backlogs(const std::vector<fs::path>& files, EventTable& table);

/// Nothing unless the dump shows that NCCL's work was unfinished. `written` is when the file was.
std::optional<Backlog> backlog_in(const Item& dump, Nanoseconds written);

}  // namespace paceline::trace
