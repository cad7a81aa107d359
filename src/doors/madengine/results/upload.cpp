#include "doors/madengine/results/upload.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "doors/aorta/recipe.h"
#include "doors/madengine/results/perf_rows.h"

namespace paceline::madengine {
namespace {

/// A command may have 16 MiB of BSON, which can be several times the size of its JSON.
constexpr std::size_t kBatchJsonBytes = 2 * kMebibyte;
constexpr int kDuplicateKey = 11000;

Value::List read_records(const fs::path& file) {
  const std::string extension = lowercase(file.extension().string());
  if (extension == ".json") return read_json_records(file);
  const bool is_json = extension != ".csv" && trim(normalize_text(read_file(file))).find_first_of("{[") == 0;
  return is_json ? read_json_records(file) : logs::to_records(logs::read_perf_table(file));
}

/// perf.csv is rewritten as it grows: columns appear, 8 becomes 8.0, and pandas drops a fraction's last
/// digits. None of that changes this text. Stored `_id`s depend on it, so it can never change itself.
std::string content_text(const Value& value, bool is_figure) {
  if (value.is_list() || value.is_map()) {
    auto parts = mapped(value.items(), [](const Value& item) { return content_text(item, false); });
    for (const auto& [name, member] : value.entries()) {
      const std::string text = content_text(member, logs::is_figure_column(name));
      if (!text.empty()) parts.push_back(to_json(name) + ":" + text);
    }
    if (value.is_list()) return "[" + join(parts, ",") + "]";
    std::ranges::sort(parts);
    return "{" + join(parts, ",") + "}";
  }
  const std::string text = value.text();
  const std::string plain = logs::comparable_text(value);
  if (plain.empty()) return "";
  // As text, version 1.10 is not version 1.1.
  if (value.is_string() && !is_figure && text != plain && text != plain + ".0") return to_json(text);
  const Value number = logs::cell_value(plain);
  return number.kind() == Value::Kind::kReal ? fmt::format("{:.12g}", number.number()) : to_json(plain);
}

void add_content_ids(Value::List& documents) {
  // Two runs can give the very same row, and both are results.
  std::map<std::string, int> times_seen;
  for (Value& document : documents) {
    if (!document["_id"].is_null()) continue;
    const std::string digest = aorta::sha256_hex(content_text(document, false)).substr(0, 32);
    document.set("_id", fmt::format("v1-{}-{}", digest, times_seen[digest]++));
  }
}

/// In a query or an update, MongoDB reads such a name as a path or an operator.
bool has_syntax(const std::string& field) {
  return field.empty() || field.starts_with('$') || field.find('.') != std::string::npos;
}

void check_key(const Value::List& documents, const Upload& upload, const fs::path& file) {
  for (const std::string& field : upload.key) {
    if (has_syntax(field))
      throw InputError("--unique-key cannot hold \"" + printable(field) +
                       "\": MongoDB reads . and $ as syntax");
    if (std::ranges::any_of(documents,
                            [&](const Value& document) { return document.find(field) != nullptr; }))
      continue;
    throw InputError("--unique-key: " + file.string() + " has no field \"" + printable(field) + "\"" +
                     did_you_mean(field, mapped(documents[0].entries(), &Value::Entry::key)));
  }
  for (const Value& document : documents) {
    const auto is_blank = [&](const std::string& field) {
      return logs::comparable_text(document[field]).empty();
    };
    if (!std::ranges::all_of(upload.key, is_blank)) continue;
    throw InputError(
        fmt::format("{}:{}: no value for --unique-key {}; all such rows would fall into one document",
                    file.string(), document.line(), printable(join(upload.key, ","))));
  }
}

bool updates_by_key(const Upload& upload) { return !upload.key.empty() && !upload.plain_insert; }

Value key_filter(const Value& document, const Upload& upload) {
  Value filter = Value::map();
  // Without $eq, a value such as {"$ne": 0} would be a query.
  for (const std::string& field : upload.key) filter.set(field, Value::map({{"$eq", document[field]}}));
  return filter;
}

Value update_of(const Value& document, const Upload& upload) {
  Value change = Value::map({{"$set", document}});
  if (std::ranges::any_of(document.entries(), has_syntax, &Value::Entry::key)) {
    const Value merged =
        Value::map({{"$mergeObjects", Value::List{"$$ROOT", Value::map({{"$literal", document}})}}});
    change = Value::list();
    change.push(Value::map({{"$replaceWith", merged}}));
  }
  return Value::map({{"q", key_filter(document, upload)}, {"u", std::move(change)}, {"upsert", true}});
}

void send_batch(MongoClient& client, std::span<const Value> documents, const Upload& upload,
                UploadCounts& counts) {
  const bool updates = updates_by_key(upload);
  Value items = Value::list();
  for (const Value& document : documents) items.push(updates ? update_of(document, upload) : document);
  Value command = Value::map({{updates ? "update" : "insert", upload.collection}, {"ordered", false}});
  const Value reply =
      client.run(upload.database, command.set(updates ? "updates" : "documents", std::move(items)));
  const std::int64_t written = reply["n"].integer();
  const Value::List& errors = reply["writeErrors"].items();
  if (written + std::ssize(errors) != std::ssize(documents)) {
    throw RunError("MongoDB did not confirm every document; does the URI have w=0?");
  }
  const std::int64_t added = updates ? std::ssize(reply["upserted"].items()) : written;
  counts.added += added;
  counts.updated += written - added;
  for (const Value& error : errors) {
    const std::string reason = error["errmsg"].text();
    if (!updates && error["code"].integer() == kDuplicateKey &&
        reason.find("index: _id_ ") != std::string::npos) {
      ++counts.already_there;
    } else {
      const Value& document =
          documents[std::min<std::size_t>(error["index"].integer(), documents.size() - 1)];
      counts.refusals.push_back(
          fmt::format("line {}: {}", document.line(), shortened(printable(reason), 300)));
    }
  }
}

}  // namespace

Value::List read_documents(const fs::path& file, const Upload& upload) {
  Value::List documents = read_records(file);
  if (documents.empty()) throw InputError(file.string() + " holds no results");
  if (updates_by_key(upload)) check_key(documents, upload, file);
  if (upload.key.empty() && !upload.plain_insert) add_content_ids(documents);
  const double now = unix_seconds();
  for (Value& document : documents) {
    if (document["_id"].is_null()) document.erase("_id");
    if (document[kUploadedAt].is_null()) document.set(kUploadedAt, static_cast<std::int64_t>(now * 1000));
    if (document["created_date"].is_null())
      document.set("created_date", format_utc(now, "%Y-%m-%d %H:%M:%S"));
  }
  return documents;
}

std::size_t count_repeated_keys(const Value::List& documents, const Upload& upload) {
  if (!updates_by_key(upload)) return 0;
  std::set<std::string> keys;
  for (const Value& document : documents) keys.insert(to_json(key_filter(document, upload)));
  return documents.size() - keys.size();
}

UploadCounts send_documents(MongoClient& client, const Value::List& documents, const Upload& upload) {
  UploadCounts counts;
  for (std::span<const Value> rest = documents; !rest.empty();) {
    std::size_t count = 1;
    for (std::size_t bytes = to_json(rest[0]).size(); count < std::min(rest.size(), upload.batch_size);
         ++count) {
      bytes += to_json(rest[count]).size();
      if (bytes > kBatchJsonBytes) break;
    }
    send_batch(client, rest.first(count), upload, counts);
    rest = rest.subspan(count);
  }
  return counts;
}

void create_indexes(MongoClient& client, const Value::List& documents, const Upload& upload) {
  Value indexes = Value::list();
  const auto add_index = [&](const std::vector<std::string>& fields) {
    Value key = Value::map();
    for (const std::string& field : fields) key.set(field, 1);
    indexes.push(Value::map({{"key", key}, {"name", join(fields, "_1_") + "_1"}}));
  };
  const std::vector<std::string> usual = {"model", "timestamp", "date", "status", "pipeline"};
  for (const std::string& field : upload.key.empty() ? usual : upload.key) {
    if (field != "_id" && documents[0].find(field) != nullptr) add_index({field});
  }
  if (upload.key.size() > 1) add_index(upload.key);
  if (indexes.items().empty()) return;
  client.run(upload.database, Value::map({{"createIndexes", upload.collection}, {"indexes", indexes}}));
}

}  // namespace paceline::madengine
