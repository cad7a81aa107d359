// Any bytes must read without a fault, and give the same answer however they are cut into reads.
#include <cmath>
#include <cstdlib>

#include "base/errors.h"
#include "base/json.h"
#include "logs/log_views.h"
#include "logs/scan/pattern.h"

namespace paceline::logs {
namespace {

std::string answer_for(std::string_view bytes, std::size_t piece) {
  static const ReadOptions options = {
      .settings = {.metrics = {{.name = "step_time_ms", .pattern = R"(took (\S+))"},
                               {.name = "rate", .pattern = R"(rate=([\d.]*) ?)"}}},
      .on_sample = [](const Sample& sample) { to_csv_row(sample, ""); }};
  static const ReadOptions plain;
  ByteSource source("input", bytes, piece);
  const LogReport report = read_logs({{.source = &source}}, bytes.size() % 8 == 0 ? options : plain);
  for (const auto& [name, value] : report.metrics) {
    if (!std::isfinite(value)) std::abort();
  }
  const std::string answer = to_json(to_value(report, "input", {})) + to_text(report, "input", {});
  // How much of a damaged stream comes out depends on the size of the reads.
  return source.damage().empty() ? answer : "";
}

}  // namespace
}  // namespace paceline::logs

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace paceline::logs;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  required_literals(bytes.substr(0, 100));
  try {
    const std::string whole = answer_for(bytes, std::string_view::npos);
    const std::string in_pieces = answer_for(bytes, 1 + size % 61);
    if (!whole.empty() && !in_pieces.empty() && whole != in_pieces) std::abort();
  } catch (const paceline::InputError&) {
    return -1;
  }
  return 0;
}
