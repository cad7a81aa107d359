#include "base/documents/yaml.h"

#include <yaml-cpp/emitter.h>
#include <yaml-cpp/emittermanip.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>
#include <sstream>
#include <unordered_set>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline {
namespace {

std::optional<std::int64_t> unsigned_integer(std::string_view digits) {
  int base = 10;
  if (digits.starts_with("0x") || digits.starts_with("0b")) {
    base = digits[1] == 'x' ? 16 : 2;
    digits.remove_prefix(2);
  } else if (digits.starts_with('0')) {
    base = 8;
  }
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base);
  if (error != std::errc{} || end != digits.end() || digits.starts_with('-')) return std::nullopt;
  return number;
}

/// YAML 1.1 wants a dot, and a sign on any exponent.
std::optional<double> unsigned_real(std::string_view digits) {
  if (is_among(digits, ".inf .Inf .INF")) return std::numeric_limits<double>::infinity();
  if (is_among(digits, ".nan .NaN .NAN")) return std::numeric_limits<double>::quiet_NaN();
  if (digits.find('.') == std::string_view::npos) return std::nullopt;
  const bool has_exponent = digits.find_first_of("eE") != std::string_view::npos;
  if (has_exponent && digits.find_first_of("+-") == std::string_view::npos) return std::nullopt;
  return parse_number(digits);
}

/// The value that an unquoted scalar stands for.
Value typed(const std::string& text) {
  if (text.empty() || is_among(text, "~ null Null NULL")) return nullptr;
  if (is_among(text, "true True TRUE yes Yes YES on On ON")) return true;
  if (is_among(text, "false False FALSE no No NO off Off OFF")) return false;
  const int sign = text[0] == '-' ? -1 : 1;
  std::string digits = text.substr(text[0] == '-' || text[0] == '+' ? 1 : 0);
  if (digits.find_first_of("0123456789.") != 0) return text;
  std::erase(digits, '_');
  if (const auto integer = unsigned_integer(digits)) return sign * *integer;
  if (const auto real = unsigned_real(digits)) return sign * *real;
  return text;
}

/// Builds the value from the parser's events, so that each limit stops the work as soon as it is passed.
class Builder : public YAML::EventHandler {
 public:
  Builder(std::string file, RepeatedKeys repeated, bool had_foreign_bytes)
      : file_(std::move(file)), repeated_(repeated), had_foreign_bytes_(had_foreign_bytes) {}

  Value take_root() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { add({}, mark.line + 1, anchor); }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    const int line = mark.line + 1;
    if (had_foreign_bytes_ && text.find(kReplacementCharacter) != std::string::npos) {
      fail(line, "this text is not UTF-8; save the file as UTF-8");
    }
    const bool is_string = tag == "!" || tag == "tag:yaml.org,2002:str";
    if (!is_string) check_tag(tag, line);
    // yaml-cpp decodes the escapes \_ and \N to lone Latin-1 bytes.
    if (valid_utf8(text) != text) fail(line, "write this escape as \\u00A0 or \\u0085");
    Value value = is_string ? Value(text) : typed(text);
    value.set_spelling(text);
    add({.value = std::move(value), .bytes = text.size()}, line, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) fail(mark.line + 1, "an alias cannot refer to a value that contains it");
    const Built& target = found->second;
    check_depth(target.depth, mark.line + 1);
    count(target.values - 1, target.bytes, mark.line + 1);
    add(target, mark.line + 1, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(mark.line + 1, tag, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(mark.line + 1, tag, anchor);
  }
  void OnSequenceEnd() override { close(std::move(open_.back().children)); }
  void OnMapEnd() override { close(paired(std::move(open_.back().children))); }

 private:
  struct Built {
    Value value;
    std::size_t values = 1;
    std::size_t bytes = 0;
    std::size_t depth = 0;
  };
  struct Open {
    int line;
    YAML::anchor_t anchor;
    Built built;
    Value::List children;
  };

  [[noreturn]] void fail(int line, const std::string& message) const { refuse_line(file_, line, message); }

  void check_tag(const std::string& tag, int line) const {
    static const std::vector<std::string> standard = {"int", "float", "bool", "null", "seq", "map"};
    const auto matches = [&](const std::string& name) { return tag == "tag:yaml.org,2002:" + name; };
    if (tag == "?" || tag.empty() || std::ranges::any_of(standard, matches)) return;
    fail(line, "the tag " + printable(tag) + " is not supported; put text that starts with ! in quotes");
  }

  void check_depth(std::size_t more, int line) const {
    if (open_.size() + more > kMaxNesting) {
      fail(line, "nested deeper than the limit of " + std::to_string(kMaxNesting));
    }
  }

  void count(std::size_t values, std::size_t bytes, int line) {
    values_ += values;
    bytes_ += bytes;
    if (values_ > kMaxDocumentValues || bytes_ > kMaxExpandedBytes) {
      fail(line, "with its aliases expanded, the file passes the limit of " +
                     std::to_string(kMaxDocumentValues) + " values or " +
                     std::to_string(kMaxExpandedBytes / kMebibyte) + " MiB");
    }
  }

  void open(int line, const std::string& tag, YAML::anchor_t anchor) {
    check_tag(tag, line);
    check_depth(1, line);
    open_.push_back({.line = line, .anchor = anchor, .built = {.depth = 1}});
  }

  void close(Value value) {
    Open done = std::move(open_.back());
    open_.pop_back();
    done.built.value = std::move(value);
    add(std::move(done.built), done.line, done.anchor);
  }

  void add(Built built, int line, YAML::anchor_t anchor) {
    count(1, 0, line);
    built.value.set_line(line);
    if (anchor != YAML::NullAnchor) {
      // The copy kept for aliases takes memory too.
      count(built.values, built.bytes, line);
      anchors_[anchor] = built;
    }
    if (open_.empty()) {
      root_ = std::move(built.value);
      return;
    }
    Open& parent = open_.back();
    parent.built.values += built.values;
    parent.built.bytes += built.bytes;
    parent.built.depth = std::max(parent.built.depth, built.depth + 1);
    parent.children.push_back(std::move(built.value));
  }

  Value paired(Value::List children) const {
    Value::Map own;
    Value::List merged;
    for (std::size_t i = 0; i + 1 < children.size(); i += 2) {
      const Value& key = children[i];
      Value& value = children[i + 1];
      if (key.is_list() || key.is_map()) fail(key.line(), "a key must be text; put braces in quotes");
      if (key.text() != "<<") {
        value.set_line(key.line());
        own.push_back({key.is_null() ? "null" : key.text(), std::move(value)});
      } else if (value.is_list()) {
        merged.insert(merged.end(), value.items().begin(), value.items().end());
      } else {
        merged.push_back(std::move(value));
      }
    }
    if (!merged.empty()) add_merged(merged, own);
    return map_from_parsed(std::move(own), repeated_, file_);
  }

  /// A map's own keys win, then those of the earliest merged map.
  void add_merged(const Value::List& sources, Value::Map& own) const {
    std::unordered_set<std::string> taken;
    for (const Value::Entry& entry : own) taken.insert(entry.key);
    for (const Value& source : sources) {
      if (!source.is_map()) fail(source.line(), "<< merges only maps");
      for (const Value::Entry& entry : source.entries()) {
        if (taken.insert(entry.key).second) own.push_back(entry);
      }
    }
  }

  std::string file_;
  RepeatedKeys repeated_;
  bool had_foreign_bytes_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Built> anchors_;
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;
  Value root_;
};

int line_at(std::string_view text, std::size_t offset) {
  return 1 + static_cast<int>(std::ranges::count(text.substr(0, offset), '\n'));
}

/// yaml-cpp scans a whole flow collection before its first event, which a wall of brackets makes costly.
void refuse_unreadable(std::string_view text, const std::string& file) {
  if (const auto zero = text.find('\0'); zero != std::string_view::npos) {
    refuse_line(file, line_at(text, zero), "this is not a text file; save it as UTF-8");
  }
  std::size_t run = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    run = text[i] == '[' || text[i] == '{' ? run + 1 : 0;
    if (run > 16 * kMaxNesting) {
      refuse_line(file, line_at(text, i), "nested deeper than the limit of " + std::to_string(kMaxNesting));
    }
  }
}

std::string explained(const YAML::Exception& error, const std::vector<std::string_view>& lines) {
  if (error.msg == YAML::ErrorMsg::DOC_IN_SCALAR || error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) {
    return "a quotation mark is never closed";
  }
  const auto line = static_cast<std::size_t>(error.mark.line);
  if (line < lines.size() &&
      lines[line].substr(0, lines[line].find_first_not_of(" \t")).find('\t') != std::string::npos) {
    return "this line is indented with a tab; use spaces";
  }
  if (line < lines.size() && lines[line].find("\u00A0") != std::string::npos)
    return "this line has a no-break space, as pasted text may; type a plain one";
  return printable(error.msg) + "; check the indentation, and put text with : # [ or { in quotes";
}

void emit_string(YAML::Emitter& out, const std::string& text) {
  const auto simple = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.' || c == '/';
  };
  const bool plain = std::ranges::all_of(text, simple) && typed(text).is_string() &&
                     (std::isalpha(static_cast<unsigned char>(text[0])) != 0 || text[0] == '/');
  if (!plain) out << YAML::DoubleQuoted;
  out << text;
}

std::string yaml_real(double real) {
  if (std::isnan(real)) return ".nan";
  if (std::isinf(real)) return real > 0 ? ".inf" : "-.inf";
  std::string text = number_text(real);
  if (text.find('.') == std::string::npos) text.insert(std::min(text.find('e'), text.size()), ".0");
  return text;
}

void emit(YAML::Emitter& out, const Value& value) {
  if (value.is_map()) {
    if (value.entries().empty()) out << YAML::Flow;
    out << YAML::BeginMap;
    for (const auto& [key, item] : value.entries()) {
      emit_string(out << YAML::Key, key);
      emit(out << YAML::Value, item);
    }
    out << YAML::EndMap;
  } else if (value.is_list()) {
    const auto nested = [](const Value& item) { return item.is_map() || item.is_list(); };
    if (std::ranges::none_of(value.items(), nested)) out << YAML::Flow;
    out << YAML::BeginSeq;
    for (const Value& item : value.items()) emit(out, item);
    out << YAML::EndSeq;
  } else if (value.is_string()) {
    emit_string(out, value.text());
  } else if (value.is_null()) {
    out << YAML::Null;
  } else {
    out << (value.kind() == Value::Kind::kReal ? yaml_real(value.number()) : value.text());
  }
}

}  // namespace

Value parse_yaml(std::string_view text, const std::string& file, RepeatedKeys repeated) {
  refuse_unreadable(text, file);
  // Bytes in another encoding do no harm in a comment, so only values are refused for them.
  const std::string utf8 = valid_utf8(text);
  Builder builder(file, repeated, utf8 != text);
  // Without an end marker, yaml-cpp takes an unclosed quotation to run to the end of the file.
  std::istringstream stream(utf8 + (utf8.ends_with('\n') ? "...\n" : "\n...\n"));
  try {
    YAML::Parser parser(stream);
    parser.HandleNextDocument(builder);
    Value root = builder.take_root();
    // One look only: on some stray characters yaml-cpp yields empty documents for ever.
    if (parser.HandleNextDocument(builder)) {
      const Value extra = builder.take_root();
      if (!extra.is_null() || parser) {
        refuse_line(file, extra.line(), "a second YAML document starts here; keep one");
      }
    }
    return root;
  } catch (const YAML::Exception& error) {
    const auto lines = split(utf8, '\n');
    const int line = std::clamp(error.mark.line + 1, 1, static_cast<int>(lines.size()));
    refuse_line(file, line, "not valid YAML: " + explained(error, lines));
  }
}

Value read_document(const fs::path& path, RepeatedKeys repeated) {
  return parse_document(read_file(path, kMaxDocumentBytes), path, repeated);
}

Value parse_document(std::string_view bytes, const fs::path& path, RepeatedKeys repeated) {
  const std::string text = normalize_text(bytes);
  const bool is_json = lowercase(path.extension().string()) == ".json";
  return is_json ? parse_json(text, path.string(), repeated) : parse_yaml(text, path.string(), repeated);
}

std::string to_yaml(const Value& value) {
  YAML::Emitter out;
  emit(out, value);
  return std::string(out.c_str()) + "\n";
}

}  // namespace paceline
