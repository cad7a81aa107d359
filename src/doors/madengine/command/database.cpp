#include <fmt/core.h>

#include <algorithm>

#include "base/errors.h"
#include "base/process.h"
#include "base/text.h"
#include "doors/madengine/command/madengine.h"
#include "doors/madengine/results/upload.h"

namespace paceline::madengine {
namespace {

constexpr std::size_t kRefusalsShown = 10;

int number_from_environment(const char* name, int fallback, int most) {
  const auto text = environment_variable(name);
  if (!text) return fallback;
  const auto number = parse_integer(trim(*text));
  // The value is not shown, as a slip in a CI job's settings can put a password here.
  if (!number || *number < 1 || *number > most)
    throw InputError(fmt::format("{} must be from 1 to {}", name, most));
  return static_cast<int>(*number);
}

std::string uri_from_environment() {
  if (const auto uri = environment_variable("MONGO_URI")) return *uri;
  std::string host(trim(environment_variable("MONGO_HOST").value_or("localhost")));
  const bool is_ipv6 = std::ranges::count(host, ':') > 1;
  if (host.find_first_of(is_ipv6 ? "/@?" : "/@?:") != std::string::npos) {
    throw InputError(
        "MONGO_HOST must be a host's name alone; a port goes in MONGO_PORT, and a URI in MONGO_URI");
  }
  if (is_ipv6 && !host.starts_with('[')) host = "[" + host + "]";
  return fmt::format("mongodb://{}:{}/", host, number_from_environment("MONGO_PORT", 27017, 65535));
}

MongoSettings connection_settings(const Arguments& arguments) {
  return {.uri = arguments.has("--uri") ? *arguments.value("--uri") : uri_from_environment(),
          .user = environment_variable("MONGO_USER"),
          .password = environment_variable("MONGO_PASSWORD"),
          .auth_source = environment_variable("MONGO_AUTH_SOURCE"),
          .timeout_ms = number_from_environment("MONGO_TIMEOUT_MS", 5000, 3'600'000),
          .tls = arguments.has("--tls"),
          .tls_ca_file = arguments.value("--tls-ca-file"),
          .tls_certificate_key_file = arguments.value("--tls-certificate-key-file")};
}

Upload upload_settings(const Arguments& arguments) {
  Upload upload{
      .database = *arguments.value("--database"),
      .collection = *arguments.value("--collection"),
      .key = comma_items(arguments.values("--unique-key")),
      .plain_insert = arguments.has("--no-upsert"),
      .batch_size = static_cast<std::size_t>(arguments.integer("--batch-size", 1, 100'000).value_or(1000))};
  if (upload.database.empty() || upload.database.find_first_of("/\\. \"$") != std::string::npos) {
    throw InputError("--database must be a name without spaces or any of / \\ . \" $");
  }
  if (upload.collection.empty()) throw InputError("--collection is empty");
  return upload;
}

int upload_file(const Arguments& arguments) {
  const Upload upload = upload_settings(arguments);
  const std::string file = *arguments.value("--file");
  const Value::List documents = read_documents(file, upload);
  const std::string place = upload.database + "." + upload.collection;
  if (const std::size_t repeats = count_repeated_keys(documents, upload)) {
    fmt::print(stderr, "{}: the --unique-key of an earlier row recurs in {}; the later values are kept\n",
               file, count_of(static_cast<std::int64_t>(repeats), "row"));
  }
  if (arguments.has("--dry-run")) {
    fmt::print("Would upload {} to {}\n", count_of(std::ssize(documents), "document"), place);
    return kExitGood;
  }
  MongoClient client(connection_settings(arguments));
  const UploadCounts counts = send_documents(client, documents, upload);
  fmt::print("{}: {} added, {} updated, {} already there, {} refused\n", place, counts.added, counts.updated,
             counts.already_there, counts.refusals.size());
  for (std::size_t i = 0; i < std::min(counts.refusals.size(), kRefusalsShown); ++i) {
    fmt::print(stderr, "{}, {}\n", file, counts.refusals[i]);
  }
  try {
    if (!arguments.has("--no-index")) create_indexes(client, documents, upload);
  } catch (const RunError& error) {
    fmt::print(stderr, "No indexes were made (--no-index skips them): {}\n", error.what());
  }
  return counts.refusals.empty() ? kExitGood : kExitBadNews;
}

}  // namespace

Command database_command() {
  return {
      .name = "database",
      .summary = "Upload a result file to MongoDB, adding what is not there yet",
      .options = {{"-f,--csv-file,--file", "FILE", "CSV or JSON", true},
                  {"--db,--database-name,--database", "NAME", "The database", true},
                  {"-c,--collection-name,--collection", "NAME", "The collection", true},
                  {"-k,--unique-key", "A,B",
                   "Overwrite the documents that have the same values in these fields", false, true},
                  {"--batch-size", "N", "Documents in one request. Default: 1000"},
                  {"--no-upsert", "", "Add every row, even one that is there already"},
                  {"--no-index", "", "Make no indexes"},
                  {"--dry-run", "", "Read the file, and do not connect"},
                  {"--uri", "URI",
                   "mongodb://... Other users can see it, so keep the password in MONGO_PASSWORD"},
                  {"--tls", "", "Connect by TLS, and check the server's certificate"},
                  {"--tls-ca-file", "FILE", "The same, trusting these authorities instead of the system's"},
                  {"--tls-certificate-key-file", "FILE",
                   "The same, showing this certificate (PEM, with its key)"},
                  {"-v,--verbose", "", "Accepted; there is no more to say"}},
      .footer =
          "Without --uri: MONGO_URI, or else MONGO_HOST (localhost) and MONGO_PORT (27017).\n"
          "Where the URI is silent: MONGO_USER, MONGO_PASSWORD, MONGO_AUTH_SOURCE (admin), MONGO_TIMEOUT_MS "
          "(5000).",
      .run = upload_file};
}

}  // namespace paceline::madengine
