#include <mongoc/mongoc.h>

#include <atomic>

#include "base/errors.h"
#include "base/files.h"
#include "base/json.h"
#include "base/shared_library.h"
#include "base/unicode.h"
#include "doors/madengine/results/upload.h"

namespace paceline::madengine {
namespace {

const SharedLibrary& library() {
  static const SharedLibrary loaded = [] {
    try {
      // Version 2 has each function that this file calls, with the same types. Its bson_t and bson_error_t
      // have the same size and offsets, and need less alignment.
      return SharedLibrary({"libmongoc-1.0.so.0", "libmongoc2.so.2"});
    } catch (const RunError& error) {
      throw RunError(std::string("uploading needs MongoDB's C driver 1 or 2 (Debian: libmongoc-1.0-0): ") +
                     error.what());
    }
  }();
  return loaded;
}

// The header gives each function's type, and the library its address, looked up once.
#define MONGO(function)                                                            \
  ([] {                                                                            \
    static auto* const address = library().require<decltype(function)>(#function); \
    return address;                                                                \
  }())

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// A Bson owns a bson_t, whose attributes would not survive as a smart pointer's template argument.
struct Bson {
  Bson() { MONGO(bson_init)(&data); }
  Bson(const Bson&) = delete;
  Bson& operator=(const Bson&) = delete;
  ~Bson() { MONGO(bson_destroy)(&data); }
  bson_t data;
};

void append_members(Bson& parent, const Value& value);

bool append(Bson& parent, const std::string& name, const Value& value) {
  const char* key = name.data();
  const int size = static_cast<int>(name.size());
  switch (value.kind()) {
    case Value::Kind::kNull:
      return MONGO(bson_append_null)(&parent.data, key, size);
    case Value::Kind::kBoolean:
      return MONGO(bson_append_bool)(&parent.data, key, size, value.boolean());
    case Value::Kind::kInteger:
      if (name == kUploadedAt) return MONGO(bson_append_date_time)(&parent.data, key, size, value.integer());
      return std::in_range<std::int32_t>(value.integer())
                 ? MONGO(bson_append_int32)(&parent.data, key, size,
                                            static_cast<std::int32_t>(value.integer()))
                 : MONGO(bson_append_int64)(&parent.data, key, size, value.integer());
    case Value::Kind::kReal:
      return MONGO(bson_append_double)(&parent.data, key, size, value.number());
    case Value::Kind::kString: {
      const std::string text = value.text();
      return MONGO(bson_append_utf8)(&parent.data, key, size, text.data(), static_cast<int>(text.size()));
    }
    default: {
      Bson child;
      append_members(child, value);
      return (value.is_list() ? MONGO(bson_append_array) : MONGO(bson_append_document))(&parent.data, key,
                                                                                        size, &child.data);
    }
  }
}

void append_members(Bson& parent, const Value& value) {
  const auto add = [&](const std::string& name, const Value& member) {
    if (!append(parent, name, member))
      throw InputError("MongoDB cannot store the field \"" + printable(name) + "\"");
  };
  for (const auto& [name, member] : value.entries()) add(name, member);
  for (std::size_t i = 0; i < value.items().size(); ++i) add(std::to_string(i), value[i]);
}

/// The library logs parts of the URI, so its log is counted and never shown.
std::atomic<int> warnings = 0;

void count_warning(mongoc_log_level_t level, const char* /*domain*/, const char* /*message*/,
                   void* /*unused*/) {
  if (level <= MONGOC_LOG_LEVEL_WARNING) ++warnings;
}

Owned<mongoc_uri_t> parse_uri(const std::string& text) {
  // With one of these unescaped, the rest of a password would be taken for a host, looked up and printed.
  const std::size_t start = text.find("://");
  const std::size_t at = text.rfind('@');
  if (start != std::string::npos && at != std::string::npos && text.find_first_of("@/?", start + 3) < at) {
    throw InputError(
        "the MongoDB URI has a stray @, / or ?; write them as %40, %2F and %3F, or set MONGO_PASSWORD");
  }
  const int warnings_before = warnings;
  bson_error_t unshown{};
  Owned<mongoc_uri_t> uri(MONGO(mongoc_uri_new_with_error)(text.c_str(), &unshown),
                          MONGO(mongoc_uri_destroy));
  if (!uri) {
    throw InputError(
        "the MongoDB address is not valid; expected "
        "mongodb://[USER:PASSWORD@]HOST[:PORT][/?OPTION=VALUE&...], with "
        "% and : in a password written as %25 and %3A");
  }
  // The library would go on, and a misspelt tls=true would send everything in the clear.
  if (warnings != warnings_before)
    throw InputError("the MongoDB URI has an unknown, repeated or invalid option");
  return uri;
}

void apply(const MongoSettings& settings, mongoc_uri_t* uri) {
  const auto set_text = MONGO(mongoc_uri_set_option_as_utf8);
  const bool names_its_user = MONGO(mongoc_uri_get_username)(uri) != nullptr;
  if (!names_its_user && settings.user && settings.password) {
    MONGO(mongoc_uri_set_username)(uri, settings.user->c_str());
  }
  if (MONGO(mongoc_uri_get_username)(uri) != nullptr) {
    if (settings.password && MONGO(mongoc_uri_get_password)(uri) == nullptr) {
      MONGO(mongoc_uri_set_password)(uri, settings.password->c_str());
    }
    const bool names_its_source =
        MONGO(bson_has_field)(MONGO(mongoc_uri_get_credentials)(uri), MONGOC_URI_AUTHSOURCE);
    if (settings.auth_source && !names_its_source)
      MONGO(mongoc_uri_set_auth_source)(uri, settings.auth_source->c_str());
  }
  for (const char* option : {MONGOC_URI_SERVERSELECTIONTIMEOUTMS, MONGOC_URI_CONNECTTIMEOUTMS}) {
    if (!MONGO(mongoc_uri_has_option)(uri, option))
      MONGO(mongoc_uri_set_option_as_int32)(uri, option, settings.timeout_ms);
  }
  if (settings.tls || settings.tls_ca_file || settings.tls_certificate_key_file) {
    MONGO(mongoc_uri_set_option_as_bool)(uri, MONGOC_URI_TLS, true);
  }
  for (const auto& [option, file] :
       {std::pair{MONGOC_URI_TLSCAFILE, settings.tls_ca_file},
        std::pair{MONGOC_URI_TLSCERTIFICATEKEYFILE, settings.tls_certificate_key_file}}) {
    if (file) set_text(uri, option, file->c_str());
    // The library's own message for a missing file does not name it.
    if (const char* path = MONGO(mongoc_uri_get_option_as_utf8)(uri, option, nullptr)) open_to_read(path);
  }
}

}  // namespace

MongoClient::MongoClient(const MongoSettings& settings) {
  MONGO(mongoc_init)();
  MONGO(mongoc_log_set_handler)(count_warning, nullptr);
  const Owned<mongoc_uri_t> uri = parse_uri(settings.uri);
  apply(settings, uri.get());
  bson_error_t error{};
  client_ = Owned<mongoc_client_t>(MONGO(mongoc_client_new_from_uri_with_error)(uri.get(), &error),
                                   MONGO(mongoc_client_destroy));
  if (!client_) throw InputError("MongoDB: " + printable(error.message));
}

Value MongoClient::run(const std::string& database, const Value& command) {
  Bson request;
  append_members(request, command);
  Bson reply;
  bson_error_t error{};
  if (!MONGO(mongoc_client_write_command_with_opts)(static_cast<mongoc_client_t*>(client_.get()),
                                                    database.c_str(), &request.data, nullptr, &reply.data,
                                                    &error))
    throw RunError("MongoDB: " + printable(error.message));
  const std::unique_ptr<char, void (*)(void*)> json(
      MONGO(bson_as_relaxed_extended_json)(&reply.data, nullptr), MONGO(bson_free));
  return parse_json(json ? json.get() : "", "MongoDB's reply", RepeatedKeys::kKeepLast);
}

}  // namespace paceline::madengine
