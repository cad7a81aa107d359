#include "trace/readers/flight_recorder/document.h"

#include <simdjson.h>

#include <bit>

#include "base/errors.h"
#include "base/text.h"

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

}  // namespace paceline::trace
