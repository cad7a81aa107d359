#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/documents/toml.h"
#include "base/text.h"
#include "doors/cloudai/shell.h"
#include "doors/cloudai/workloads/output.h"
#include "doors/cloudai/workloads/workloads.h"
#include "logs/formats/nccl_row.h"
#include "logs/scan/numbers.h"
#include "logs/scan/pattern.h"
#include "logs/scan/prefixes.h"

namespace paceline::cloudai {
namespace {

using enum Key::Type;

std::vector<std::string> subtest_names() {
  std::vector<std::string> names;
  for (const std::string_view operation : split("all_reduce all_gather alltoall alltoallv broadcast gather "
                                                "hypercube reduce reduce_scatter scatter "
                                                "sendrecv bisection",
                                                ' ')) {
    for (const char* suffix : {"_perf", "_perf_mpi"}) names.push_back(std::string(operation) + suffix);
  }
  return names;
}

Program program(const TestRun& run) {
  const std::string name = run.argument("subtest_name").text();
  const bool uses_mpi = name.ends_with("_mpi");
  Value rest = run.arguments();
  for (const char* key : {"docker_image_url", "subtest_name", "min_busbw", "use_deepep_matrix",
                          "alltoallv_matrix_container_path"})
    rest.erase(key);
  CommandLine line(name);
  if (name == "alltoallv_perf_mpi") {
    line = CommandLine("/opt/nccl-tests/build/alltoallv_perf");
    for (const auto& [flag, key] : {std::pair{"-b", "minbytes"},
                                    {"-e", "maxbytes"},
                                    {"-g", "ngpus"},
                                    {"-w", "warmup_iters"},
                                    {"-n", "iters"}}) {
      line.option(flag, rest[key]);
      rest.erase(key);
    }
  }
  for (const auto& [key, value] : rest.entries()) {
    const std::string flag = key == "ngpus" && !uses_mpi ? "-g" : (key.size() == 1 ? "-" : "--") + key;
    // nccl-tests reads "True" as 0.
    line.option(flag, value.kind() == Value::Kind::kBoolean ? Value(value.integer()) : value);
  }
  return {.command = line.extras(run.test["extra_cmd_args"], ' ').text(),
          .image = run.argument("docker_image_url").text(),
          .mpi = uses_mpi ? std::nullopt : std::optional(""),
          .is_one_task = !uses_mpi,
          .needs_mpi = uses_mpi};
}

std::string hook_check(const TestRun& run, const std::string& output) {
  const Value& least = run.argument("min_busbw");
  if (least.is_null()) return "grep -q 'Avg bus bandwidth' " + output;
  return fmt::format("awk '/Avg bus bandwidth/ {{ good = $NF >= {} }} END {{ exit !good }}' {}",
                     least.number(), output);
}

std::string size_text(double bytes) {
  std::size_t unit = 0;
  for (; bytes >= 1024 && unit < 5; ++unit) bytes /= 1024;
  return fmt::format("{:.1f}{}", bytes, split("B KB MB GB TB PB", ' ')[unit]);
}

class TableReader {
 public:
  void read(std::string_view line) {
    const auto has = [&](std::string_view text) { return line.find(text) != std::string_view::npos; };
    if (has("Test NCCL failure") || has("Test failure")) problem_ = "the test reports a failure";
    if (has("Out of bounds values")) {
      counted_ = true;
      if (logs::number_after(line, "values") > 0) problem_ = "the test found values out of bounds";
    }
    finished_ = finished_ || has("Avg bus bandwidth");
    if (has("Rank") && has("device")) read_device(line);
    logs::split_words(line.substr(line.starts_with('#') ? 1 : 0), words_);
    if (has("busbw")) {
      if (auto reader = logs::NcclRowReader::from_header(words_)) rows_ = std::move(*reader);
    }
    if (line.starts_with('#')) return;
    if (words_.size() >= 3 && logs::whole_number(words_[0]) && logs::whole_number(words_[1]))
      first_piece_.assign(words_.begin(), words_.end());
    for (logs::NcclRowReader::Words rest = words_; rows_.take_row(rest) == logs::NcclRowReader::Status::kRow;)
      add_row();
  }

  Reading finish() && {
    Reading reading{.problem = problem_,
                    .figures = {{"Size (B)", "Count", "Type", "Redop", "Root"}, std::move(cells_)}};
    if (problem_.empty() && !(counted_ && finished_))
      reading.problem = "stdout.txt ends before \"Avg bus bandwidth\"";
    if (reading.figures.rows.empty()) return reading;
    std::vector<std::string>& headings = reading.figures.headings;
    for (const char* place : {" Out-of-place", " In-place"}) {
      for (const std::string name : {"Time (us)", "Algbw (GB/s)", "Busbw (GB/s)", "#Wrong"})
        headings.push_back(name + place);
    }
    headings.insert(headings.end(), {"GPU Type", "Devices per Node", "Ranks", "Size Human-readable"});
    for (auto& row : reading.figures.rows)
      row.insert(row.end() - 1, {gpu_, std::to_string(devices_), std::to_string(ranks_)});
    reading.files["cloudai_nccl_test_csv_report.csv"] = csv_text(reading.figures);
    if (!times_[0].empty()) reading.metrics["latency-out-of-place"] = mean_of(times_[0]);
    if (!times_[1].empty()) reading.metrics["latency-in-place"] = mean_of(times_[1]);
    reading.summary = fmt::format("peak bus bandwidth {} GB/s", peak_);
    return reading;
  }

 private:
  void read_device(std::string_view line) {
    static const logs::Pattern device(
        R"(Rank\s+\d+.*\sdevice\s+(?P<index>\d{1,4})\s+(?:\[\S+\]\s*)?(?:NVIDIA\s+)?(?P<name>.*))");
    auto match = device.find(line);
    if (!match) return;
    ++ranks_;
    devices_ = std::max(devices_, parse_integer(match->groups["index"]).value() + 1);
    if (!match->groups["name"].empty()) gpu_ = match->groups["name"];
  }

  /// The log reader gives the measurements, whatever the table's layout. The rest is copied as it stands.
  void add_row() {
    constexpr std::size_t kUsualColumns = 13;
    const logs::NcclRow& row = rows_.row();
    const bool is_usual = first_piece_.size() == kUsualColumns;
    first_piece_.resize(kUsualColumns);
    const bool has_redop = !first_piece_[3].empty() && logs::is_letter(first_piece_[3][0]);
    const std::string& root = first_piece_[has_redop ? 4 : 3];
    std::vector<std::string> cells = {std::to_string(row.size_bytes), first_piece_[1], first_piece_[2],
                                      has_redop ? first_piece_[3] : "", is_usual ? root : ""};
    for (std::size_t place = 0; place < 2; ++place) {
      logs::NcclRow::Result result = row.results[place];
      if (result.time_us)
        result.time_us = times_[place].emplace_back(std::round(*result.time_us * 100) / 100);
      for (const auto& number : {result.time_us, result.algbw_gbps, result.busbw_gbps})
        cells.push_back(number ? real_text(*number) : "");
      cells.push_back(is_usual ? first_piece_[8 + 4 * place] : "N/A");
      peak_ = std::max(peak_, result.busbw_gbps.value_or(0));
    }
    cells.push_back(size_text(static_cast<double>(row.size_bytes)));
    cells_.push_back(std::move(cells));
    first_piece_.clear();
  }

  logs::NcclRowReader rows_ = logs::NcclRowReader::usual();
  std::vector<std::string_view> words_;
  std::vector<std::string> first_piece_;
  std::vector<std::vector<std::string>> cells_;
  std::vector<double> times_[2];
  double peak_ = 0;
  std::string gpu_ = "Unknown";
  std::int64_t devices_ = 0;
  int ranks_ = 0;
  std::string problem_;
  bool counted_ = false;
  bool finished_ = false;
};

Reading read(const TestRun& run) {
  TableReader reader;
  for_each_line(run.out / "stdout.txt",
                [&](std::string_view line) { reader.read(trim(logs::split_prefixes(line).message)); });
  return std::move(reader).finish();
}

}  // namespace

Workload nccl_test() {
  return {
      .name = "NcclTest",
      .arguments = {required("docker_image_url"),
                    {.name = "subtest_name", .fallback = "all_reduce_perf_mpi", .choices = subtest_names()},
                    {"nthreads", kInteger, 1},
                    {"ngpus", kInteger, 1},
                    {"minbytes", kString, "32M"},
                    {"maxbytes", kString, "32M"},
                    {"stepbytes", kString, "1M"},
                    {.name = "op", .fallback = "sum", .choices = {"sum", "prod", "min", "max", "avg", "all"}},
                    {.name = "datatype", .fallback = "float", .choices = {"uint8", "float"}},
                    {"root", kInteger, 0},
                    {"iters", kInteger, 20},
                    {"warmup_iters", kInteger, 5},
                    {"agg_iters", kInteger, 1},
                    {"average", kInteger, 1},
                    {"parallel_init", kInteger, 0},
                    {"check", kInteger, 1},
                    {"blocking", kInteger, 0},
                    {"cudagraph", kInteger, 0},
                    {"stepfactor", kInteger},
                    {"min_busbw", kNumber},
                    {"use_deepep_matrix", kBoolean},
                    {"alltoallv_matrix_container_path"}},
      .passes_unknown_arguments = true,
      .program = program,
      .hook_check = hook_check,
      .read = read,
      .metrics = [](const Value&) -> std::vector<WorkloadMetric> {
        return {{"latency-in-place"}, {"latency-out-of-place"}};
      },
      .page = "cloudai_nccl_test_bokeh_report.html",
      .comparison = "nccl_comparison",
      .compared_by = {"subtest_name"}};
}

}  // namespace paceline::cloudai
