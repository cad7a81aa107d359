#include "trace/readers/reader.h"

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "trace/readers/ras/report.h"

namespace paceline::trace {
namespace {

bool is_ras_file(const Candidate& file) {
  const auto has = [&](std::string_view part) { return contains_any(file.head, {part}); };
  return (has("Job summary") && has("(total)")) || (has("\"nccl_version\"") && has("\"communicators"));
}

std::vector<fs::path> add_ras_reports(std::vector<fs::path> files, EventTable& table) {
  read_each(std::move(files), table, [&](const fs::path& /*file*/, std::string_view text) {
    extend(table.looks.ras, parse_ras_reports(text));
  });
  return {};
}

void read_ras_reports(const std::vector<fs::path>& files, const ReadOptions& /*options*/, EventTable& table) {
  add_ras_reports(files, table);
  if (table.looks.ras.empty()) throw InputError(table.warnings().front());
  // A report speaks for every rank, so none is without a record.
  for (int rank = 0; rank < table.looks.ras.back().world_size; ++rank) table.rank(rank);
}

}  // namespace

const Reader kRasReader{.source = {.name = "nccl-ras", .noun = "A RAS report", .lists_operations = false},
                        .recognises = is_ras_file,
                        .read = read_ras_reports,
                        .supplement = add_ras_reports};

}  // namespace paceline::trace
