#include "experiment/expression.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline {
namespace {

using Scalar = Expression::Scalar;
using Names = Expression::Names;
using Node = Expression::Node;

bool is_true(const Scalar& value) { return value != Scalar(0.0) && value != Scalar(""); }
Scalar truth(bool holds) { return holds ? 1.0 : 0.0; }
Node constant(Scalar value) {
  return [value = std::move(value)](const Names&) { return value; };
}

Scalar arithmetic(std::string_view symbol, const Scalar& left, const Scalar& right) {
  if (symbol == "+" && left.index() == 1) return std::get<std::string>(left) + std::get<std::string>(right);
  const double a = std::get<double>(left);
  const double b = std::get<double>(right);
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (b == 0) throw std::range_error("division by zero");
  if (symbol == "/") return a / b;
  return symbol == "//" ? std::floor(a / b) : a - b * std::floor(a / b);
}

bool compare(std::string_view symbol, const Scalar& a, const Scalar& b) {
  if (symbol == "==") return a == b;
  if (symbol == "!=") return a != b;
  if (a.index() != b.index()) throw std::domain_error("text and numbers have no order");
  return symbol == "<" ? a < b : symbol == "<=" ? a <= b : symbol == ">" ? a > b : a >= b;
}

Scalar call(const std::string& function, const Scalar& argument) {
  const auto* text = std::get_if<std::string>(&argument);
  if (function == "len") return static_cast<double>(character_count(std::get<std::string>(argument)));
  if (function == "float") return text != nullptr ? parse_number(trim(*text)).value() : argument;
  if (function == "int" && text != nullptr) return static_cast<double>(parse_integer(trim(*text)).value());
  const double number = std::get<double>(argument);
  if (function == "math.log") return std::log(number);
  if (function != "int") return truth(function == "math.isnan" ? std::isnan(number) : std::isinf(number));
  if (!std::isfinite(number)) throw std::domain_error("not a whole number");
  return std::trunc(number);
}

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.';
}

/// A Parser compiles the text of an Expression by recursive descent.
class Parser {
 public:
  Parser(std::string_view text, std::vector<std::string> names, std::vector<std::string> tables)
      : rest_(trim(text)), names_(std::move(names)), tables_(std::move(tables)) {
    if (text.size() > Expression::kLongest)
      throw InputError("longer than the limit of " + std::to_string(Expression::kLongest) + " characters");
  }

  Node parse() {
    Node node = conditional();
    if (!rest_.empty()) fail("an operator");
    return node;
  }

  /// Each with the names that it mentions. There is only one when an `or` or an `if` stands between them.
  std::vector<std::pair<Node, std::vector<std::string>>> conjuncts() {
    const std::string_view whole = rest_;
    is_about_settings_ = true;
    std::vector<std::pair<Node, std::vector<std::string>>> parts;
    do {
      Node part = negation();
      parts.emplace_back(std::move(part), std::exchange(mentioned, {}));
    } while (accept("and"));
    if (rest_.empty()) return parts;
    rest_ = whole;
    Node all = parse();
    return {{all, mentioned}};
  }

  std::vector<std::string> mentioned;

 private:
  [[noreturn]] void fail(const std::string& wanted) const {
    throw InputError("expected " + wanted +
                     (rest_.empty() ? " at the end" : " at \"" + printable(rest_) + "\""));
  }

  std::string_view consume(std::size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_ = trim(rest_.substr(length));
    return taken;
  }

  /// The first of `tokens` that comes next, or nothing.
  std::string_view accept(std::initializer_list<std::string_view> tokens) {
    for (const std::string_view token : tokens) {
      if (!rest_.starts_with(token)) continue;
      if (is_name_character(token[0]) && rest_.size() > token.size() &&
          is_name_character(rest_[token.size()]))
        continue;
      consume(token.size());
      return token;
    }
    return {};
  }
  bool accept(std::string_view token) { return !accept({token}).empty(); }
  void require(std::string_view token) {
    if (!accept(token)) fail(std::string(token));
  }

  Node conditional() {
    Node chosen = logical("or");
    if (!accept("if")) return chosen;
    Node condition = logical("or");
    require("else");
    return [chosen, condition, other = conditional()](const Names& names) {
      return is_true(condition(names)) ? chosen(names) : other(names);
    };
  }

  Node logical(std::string_view word) {
    const bool is_or = word == "or";
    Node left = is_or ? logical("and") : negation();
    if (!accept(word)) return left;
    return [left, right = logical(word), is_or](const Names& names) {
      Scalar value = left(names);
      return is_true(value) == is_or ? value : right(names);
    };
  }

  Node negation() {
    if (!accept("not")) return comparison();
    return [operand = negation()](const Names& names) { return truth(!is_true(operand(names))); };
  }

  Node comparison() {
    Node first = sum();
    if (is_about_settings_ && accept("in")) return membership(first, true);
    if (is_about_settings_ && accept("not")) {
      require("in");
      return membership(first, false);
    }
    std::vector<std::pair<std::string_view, Node>> chain;
    for (std::string_view symbol; !(symbol = accept({"==", "!=", "<=", ">=", "<", ">"})).empty();) {
      chain.emplace_back(symbol, sum());
    }
    if (chain.empty()) return first;
    return [first, chain](const Names& names) {
      Scalar left = first(names);
      for (const auto& [symbol, operand] : chain) {
        Scalar right = operand(names);
        if (!compare(symbol, left, right)) return truth(false);
        left = std::move(right);
      }
      return truth(true);
    };
  }

  Node membership(const Node& item, bool wanted) {
    const bool is_tuple = accept("(");
    if (!is_tuple) require("[");
    std::vector<Node> members = {sum()};
    while (accept(",")) members.push_back(sum());
    require(is_tuple ? ")" : "]");
    return [item, members, wanted](const Names& names) {
      return truth(std::ranges::any_of(
                       members, [&](const Node& member) { return member(names) == item(names); }) == wanted);
    };
  }

  static Node combined(std::string_view symbol, Node left, Node right) {
    return [symbol, left = std::move(left), right = std::move(right)](const Names& names) {
      return arithmetic(symbol, left(names), right(names));
    };
  }

  Node series(std::initializer_list<std::string_view> symbols, Node (Parser::*operand)()) {
    Node node = (this->*operand)();
    for (std::string_view symbol; !(symbol = accept(symbols)).empty();) {
      node = combined(symbol, std::move(node), (this->*operand)());
    }
    return node;
  }
  Node sum() { return series({"+", "-"}, &Parser::product); }
  Node product() { return series({"//", "/", "*", "%"}, &Parser::signed_atom); }

  Node signed_atom() {
    const std::string_view sign = accept({"+", "-"});
    return sign.empty() ? atom() : combined(sign, constant(0.0), signed_atom());
  }

  std::string quoted() {
    if (!rest_.starts_with('"') && !rest_.starts_with('\'')) fail("text in quotes");
    std::string text;
    for (std::size_t i = 1; i < rest_.size(); ++i) {
      if (rest_[i] == rest_[0]) {
        consume(i + 1);
        return text;
      }
      if (rest_[i] == '\\' && i + 1 < rest_.size() && (rest_[i + 1] == rest_[0] || rest_[i + 1] == '\\')) ++i;
      text += rest_[i];
    }
    fail("a closing quotation mark");
  }

  Node atom() {
    if (accept("(")) {
      Node inner = conditional();
      require(")");
      return inner;
    }
    if (rest_.starts_with('"') || rest_.starts_with('\'')) {
      const std::string text = quoted();
      const auto quantity = is_about_settings_ ? parse_quantity(text) : std::nullopt;
      return constant(quantity ? Scalar(*quantity) : text);
    }
    if (rest_.find_first_of("0123456789.") == 0) {
      double number = 0;
      const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), number);
      if (error != std::errc{}) fail("a number");
      consume(static_cast<std::size_t>(end - rest_.begin()));
      return constant(number);
    }
    const auto length = std::ranges::find_if_not(rest_, is_name_character) - rest_.begin();
    if (length == 0) fail("a value");
    return named(std::string(consume(static_cast<std::size_t>(length))));
  }

  Node named(std::string name) {
    const std::vector<std::string> functions = {"float",    "int",        "len",
                                                "math.log", "math.isnan", "math.isinf"};
    if (name == "True" || name == "true") return constant(truth(true));
    if (name == "False" || name == "false") return constant(truth(false));
    if (std::ranges::count(functions, name) > 0) {
      require("(");
      Node argument = conditional();
      require(")");
      return [name, argument](const Names& names) { return call(name, argument(names)); };
    }
    if (std::ranges::count(tables_, name) > 0) {
      require("[");
      name += "." + quoted();
      require("]");
    } else if (std::ranges::count(names_, name) == 0) {
      std::vector<std::string> known = names_;
      known.insert(known.end(), tables_.begin(), tables_.end());
      known.insert(known.end(), functions.begin(), functions.end());
      throw InputError("unknown name " + name + did_you_mean(name, known) + "; known are " +
                       join(known, ", "));
    }
    mentioned.push_back(name);
    return [name](const Names& names) { return names.at(name); };
  }

  std::string_view rest_;
  std::vector<std::string> names_;
  std::vector<std::string> tables_;
  bool is_about_settings_ = false;
};

/// A slip in a sweep's condition must not pass for a point that fails it.
Node naming_faults(Node node, std::string about) {
  return [node = std::move(node), about = std::move(about)](const Names& names) {
    try {
      return node(names);
    } catch (const std::range_error&) {
      return truth(false);
    } catch (const std::out_of_range&) {
      throw InputError("some case lacks one of " + about);
    } catch (const std::exception&) {
      throw InputError("text is used as a number, in the part about " + about);
    }
  };
}

}  // namespace

Expression::Expression(const std::string& text, const std::vector<std::string>& names,
                       const std::vector<std::string>& tables) {
  Parser parser(text, names, tables);
  root_ = parser.parse();
  mentioned_ = std::move(parser.mentioned);
}

std::vector<Expression> Expression::conjuncts(const std::string& text,
                                              const std::vector<std::string>& names) {
  std::vector<Expression> parts;
  for (auto& [node, mentioned] : Parser(text, names, {}).conjuncts()) {
    Expression& part = parts.emplace_back("True", names, std::vector<std::string>{});
    part.root_ = naming_faults(std::move(node), join(mentioned, ", "));
    part.mentioned_ = std::move(mentioned);
  }
  return parts;
}

bool Expression::mentions(const std::string& name) const { return std::ranges::count(mentioned_, name) > 0; }

std::optional<double> Expression::number(const Names& names) const {
  try {
    return std::get<double>(root_(names));
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

bool Expression::holds(const Names& names) const {
  try {
    return is_true(root_(names));
  } catch (const InputError&) {
    throw;
  } catch (const std::exception&) {
    return false;
  }
}

std::optional<double> parse_quantity(const std::string& text) {
  constexpr std::string_view kUnits = "kmgt";
  if (const auto number = parse_number(text)) return number;
  const std::string spelt = lowercase(text);
  const std::size_t unit = spelt.find_first_of(kUnits);
  if (unit == std::string::npos) return std::nullopt;
  const auto count = parse_number(spelt.substr(0, unit));
  const std::string ending = spelt.substr(unit + 1);
  if (!count || (!ending.empty() && ending != "b" && ending != "i" && ending != "ib")) return std::nullopt;
  return std::ldexp(*count, 10 * static_cast<int>(kUnits.find(spelt[unit]) + 1));
}

}  // namespace paceline
