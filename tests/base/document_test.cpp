#include "base/documents/yaml.h"
#include "base/field.h"
#include "base/json.h"
#include "support/expectations.h"
#include "support/places.h"

namespace paceline {
namespace {

using testing::has_text;
using testing::refusal;

std::string as_json(std::string_view yaml) { return to_json(parse_yaml(yaml, "f")); }
std::string why_not(const std::string& yaml) {
  return refusal([&] { parse_yaml(yaml, "f.yaml"); });
}

TEST(Yaml, ScalarsFollowVersionOnePointOne) {
  EXPECT_EQ(as_json("[yes, Off, 1_000, 0x10, 010, -3, 1e-4, 1.0e-4, 1.5, ~, '1', 1.2.3, 08, -]"),
            R"([true,false,1000,16,8,-3,"1e-4",0.0001,1.5,null,"1","1.2.3","08","-"])");
}

TEST(Yaml, KeepsHowAScalarWasSpelt) {
  const Value value = parse_yaml("{a: 1.10, b: off, c: 007}", "f");
  EXPECT_EQ(value["a"].text() + value["b"].text() + value["c"].text(), "1.10off007");
}

TEST(Yaml, MergesLoseToOwnKeysAndToEarlierMerges) {
  const Value value = parse_yaml("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}", "f");
  EXPECT_EQ(to_json(value["c"]), R"({"x":3,"y":1,"z":2})");
}

TEST(Yaml, ARepeatedKeyIsRefusedOrReplaces) {
  EXPECT_EQ(why_not("a: 1\nb: 2\na: 3\n"), "f.yaml:3: a: this key is already set on line 1; keep one");
  EXPECT_EQ(parse_yaml("a: 1\na: 3\n", "f", RepeatedKeys::kKeepLast)["a"], 3);
}

TEST(Yaml, SaysWhatIsWrongAndWhere) {
  EXPECT_TRUE(has_text(why_not("a: \"open\nb: 2\n"), "never closed"));
  EXPECT_TRUE(
      has_text(why_not("a:\n\tb: 2\n"), "f.yaml:2: not valid YAML: this line is indented with a tab"));
  EXPECT_TRUE(has_text(why_not("a: 1\n---\nb: 2\n"), "second YAML document"));
  EXPECT_TRUE(has_text(why_not("a: !run x\n"), "tag !run"));
  EXPECT_TRUE(has_text(why_not("a: &a [*a]\n"), "contains it"));
  EXPECT_TRUE(has_text(why_not(std::string("a: \0", 4)), "not a text file"));
  EXPECT_TRUE(has_text(why_not(", a"), "f.yaml:"));
  EXPECT_EQ(as_json("---\na: 1\n...\n"), R"({"a":1})");
  EXPECT_EQ(as_json("a: 1\n---\n"), R"({"a":1})");
}

TEST(Yaml, AnotherEncodingIsHarmlessOnlyInComments) {
  EXPECT_EQ(as_json("# caf\xE9\na: 1\n"), R"({"a":1})");
  EXPECT_TRUE(has_text(why_not("a: 1\nb: caf\xE9\n"), "f.yaml:2: this text is not UTF-8"));
}

TEST(Yaml, RefusesWhatPassesItsLimits) {
  std::string laughs = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n";
  for (int level = 1; level < 30; ++level) {
    const std::string alias = "*a" + std::to_string(level - 1) + ", ";
    laughs += "a" + std::to_string(level) + ": &a" + std::to_string(level) + " [";
    for (int copy = 0; copy < 9; ++copy) laughs += alias;
    laughs += "]\n";
  }
  EXPECT_TRUE(has_text(why_not(laughs), "aliases expanded"));
  EXPECT_TRUE(has_text(why_not(std::string(100, '[') + std::string(100, ']')), "nested deeper"));
  EXPECT_TRUE(has_text(why_not(std::string(100'000, '[')), "nested deeper"));
  EXPECT_TRUE(has_text(refusal([] { parse_json(std::string(100'000, '['), "f"); }), "nested deeper"));

  const testing::TempDir dir;
  const fs::path large = dir.write("large.yaml", "");
  fs::resize_file(large, kMaxDocumentBytes + 1);
  EXPECT_TRUE(has_text(refusal([&] { read_document(large); }), "larger than the limit of 8 MiB"));
}

TEST(Yaml, WhatIsWrittenReadsBackTheSame) {
  const Value::List values = {"",
                              "yes",
                              "1",
                              "1e3",
                              "null",
                              "~",
                              "a: b",
                              "# no",
                              "two\nlines\n",
                              " pad ",
                              "é\u00A0😀\u0085",
                              "\"'\\",
                              "\t\x01",
                              "<<",
                              "*x",
                              "-",
                              1e-7,
                              3.0,
                              -2,
                              true,
                              nullptr,
                              Value::list(),
                              Value::map()};
  Value keyed = Value::map({{"list", values}});
  for (const Value& value : values) {
    if (value.is_string() && value != "<<") keyed.set(value.text(), value);
  }
  EXPECT_EQ(to_json(parse_yaml(to_yaml(keyed), "f")), to_json(keyed));
  EXPECT_EQ(parse_json(to_pretty_json(keyed), "f"), keyed);
}

TEST(Document, ReadsAlikeInAnyLineEndingAndUnicodeEncoding) {
  const std::string clean = "name: é\ncommand: |\n  a\n  b\n";
  std::string utf16 = "\xFF\xFE";
  for (const char16_t unit : std::u16string_view(u"name: é\r\ncommand: |\r\n  a\r\n  b\r\n"))
    utf16 += {static_cast<char>(unit), '\0'};
  for (const std::string& bytes : {std::string("\xEF\xBB\xBFname: é\r\ncommand: |\r\n  a\r\n  b\r\n"),
                                   std::string("name: é\rcommand: |\r  a\r  b\r"), utf16}) {
    EXPECT_EQ(parse_document(bytes, "f.yaml", RepeatedKeys::kRefuse), parse_yaml(clean, "f"));
  }
  EXPECT_EQ(parse_document("\xEF\xBB\xBF{\"a\":\r\n\t1e3}", "F.JSON", RepeatedKeys::kRefuse)["a"], 1000);
}

TEST(EnumNames, SpellsFindsAndReadsAnEnum) {
  enum class Side { kLeft, kRight };
  const EnumNames<Side> names = {"left", "right"};
  EXPECT_EQ(names[Side::kRight], "right");
  EXPECT_EQ(names.find("left"), Side::kLeft);
  EXPECT_FALSE(names.find("Left"));

  const Value yaml = parse_yaml("good: right\nbad: rigt\n", "f.yaml");
  const Field root(yaml, "f.yaml");
  EXPECT_EQ(names.read(root.at("good")), Side::kRight);
  EXPECT_EQ(refusal([&] { names.read(root.at("bad")); }),
            R"(f.yaml:2: bad: "rigt" is not one of left, right (did you mean "right"?))");
}

TEST(Field, NamesFileLineKeyAndMend) {
  const Value yaml = parse_yaml("cells:\n  - name: a\n  - nmae: b\n    trials: true\n", "r.yaml");
  const Field cell = Field(yaml, "r.yaml").at("cells").items()[1];
  EXPECT_EQ(refusal([&] { cell.allow_only({"name", "trials"}); }),
            "r.yaml:3: cells[1].nmae: unknown key (did you mean \"name\"?)");
  EXPECT_EQ(refusal([&] { cell.at("trials").integer(); }),
            "r.yaml:4: cells[1].trials: expected a whole number, found true");

  const Value json = parse_json("{\n \"a\": 1,\n \"b\": 2\n}", "s.json");
  EXPECT_EQ(refusal([&] { Field(json, "s.json").at("b").string(); }),
            "s.json:3: b: expected a string; put 2 in quotes");
  EXPECT_TRUE(has_text(refusal([] { parse_json("{\n\"a\": 1,\n}", "s.json"); }), "s.json:3: not valid JSON"));
}

TEST(Values, MergeMapsKeyByKeyAndReplaceTheRest) {
  const Value base = parse_yaml("{a: {x: 1, y: 2}, b: [1], c: 3}", "base");
  const Value over = parse_yaml("{d: 4, a: {y: null, z: 5}, b: [2], c: null}", "over");
  EXPECT_EQ(to_json(merged(base, over)), R"({"a":{"x":1,"y":2,"z":5},"b":[2],"c":3,"d":4})");
  EXPECT_EQ(to_json(merged(base, over, Nulls::kReplace)),
            R"({"a":{"x":1,"y":null,"z":5},"b":[2],"c":null,"d":4})");
  EXPECT_EQ(merged(base, nullptr), base);
}

TEST(Values, AWalkChangesSkipsAndDropsAtAnyDepth) {
  Value document = parse_yaml("{a: [1, {drop: 2, b: 3}], past: {drop: 4}}", "file");
  document.walk([](const std::string& key, Value& value) {
    if (value.is_number()) value = -value.integer();
    return key == "drop" ? Walk::kDrop : key == "past" ? Walk::kPast : Walk::kInto;
  });
  EXPECT_EQ(to_json(document), R"({"a":[-1,{"b":-3}],"past":{"drop":4}})");
}

TEST(Values, PrintAsInPythonButKeepASpeltNumber) {
  const Value document = parse_yaml("[1.10, yes, null, text, [1.0, text]]", "file");
  std::string text;
  for (const Value& item : document.items()) text += python_text(item) + " ";
  EXPECT_EQ(text + python_text(2.0), "1.10 True None text [1.0, 'text'] 2.0");
}

}  // namespace
}  // namespace paceline
