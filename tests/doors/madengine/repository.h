#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "base/documents/csv.h"
#include "base/json.h"
#include "base/text.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {

/// A MAD repository with one Dockerfile, docker/d, and no model yet.
class Repository {
 public:
  Repository() {
    write("models.json", "[]");
    write("docker/d.ubuntu.amd.Dockerfile",
          "# CONTEXT {'gpu_vendor': 'AMD', 'guest_os': 'UBUNTU'}\nARG BASE_DOCKER=localhost/busybox\nFROM "
          "$BASE_DOCKER\n");
  }

  fs::path path() const { return scratch_ / "a MAD's repository"; }
  void write(const fs::path& name, const std::string& text) const { scratch_.write(path() / name, text); }
  std::string file(const fs::path& name) const { return read_file_end(path() / name, kMebibyte); }
  Value json(const fs::path& name) const { return read_json(path() / name); }

  /// `more` is JSON for further keys of the card.
  void add_model(const std::string& name, const std::string& script, const std::string& more = "{}") const {
    Value card = Value::map(
        {{"name", name}, {"dockerfile", "docker/d"}, {"scripts", "scripts/" + name}, {"n_gpus", "-1"}});
    const Value further = parse_json(more, "the test");
    for (const auto& [key, value] : further.entries()) card.set(key, value);
    write("scripts/" + name + "/run.sh", script);
    write("models.json", to_json(json("models.json").push(card)));
  }

  Ran operator()(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), "madengine");
    return run_paceline(arguments, variables, path());
  }

  /// For each row, these columns with spaces between them.
  std::vector<std::string> rows(std::string_view columns = "model status performance",
                                const std::string& name = "perf.csv") const {
    const CsvTable table = parse_csv(file(name), name);
    std::vector<std::string> lines;
    for (const CsvTable::Row& row : table.rows) {
      std::vector<std::string> cells;
      for (const std::string_view column : split(columns, ' '))
        cells.push_back(row.cells[table.require_column(column)]);
      lines.emplace_back(trim(join(cells, " ")));
    }
    return lines;
  }

  Environment variables;

 private:
  TempDir scratch_;
};

/// The program ended with this status, and said this on either stream.
inline ::testing::AssertionResult ends(const Ran& ran, int status, const std::string& words = "") {
  if (ran.status == status && (ran.out + ran.err).find(words) != std::string::npos)
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "wanted status " << status << " and \"" << words
                                       << "\", but it ended with " << ran.status << ":\n"
                                       << ran.out << ran.err;
}

/// The example contexts of the corpus.
inline std::vector<fs::path> example_contexts() {
  std::vector<fs::path> files;
  for (const auto& entry : fs::recursive_directory_iterator(corpus_dir() / "madengine/examples")) {
    if (entry.is_regular_file() && entry.path().parent_path().filename() != "build-manifest")
      files.push_back(entry);
  }
  return files;
}

}  // namespace paceline::testing
