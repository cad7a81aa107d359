#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace paceline::logs {

/// A row of an nccl-tests table.
struct NcclRow {
  struct Result {
    std::optional<double> time_us;
    std::optional<double> algbw_gbps;
    std::optional<double> busbw_gbps;
  };

  std::int64_t size_bytes = 0;
  /// Out of place, then in place.
  Result results[2];
  /// Over both. Nothing when neither was checked.
  std::optional<double> wrong;
  /// An old table gives the largest error, not a count.
  bool checked = false;
};

/// Reads rows by the names in their table's header.
class NcclRowReader {
 public:
  enum class Outcome { kNoRow, kRow, kGarbled, kInterrupted };
  using Words = std::span<const std::string_view>;

  /// Nothing unless `words` name the columns of such a table.
  static std::optional<NcclRowReader> from_header(Words words);
  /// The columns of every version since 2.13, for rows that were copied without their header.
  static NcclRowReader usual();

  /// Takes the first row from `words`, or the rest of one that NCCL's own log interrupted.
  Outcome take_row(Words& words);
  const NcclRow& row() const { return row_; }

 private:
  enum class Column { kOther, kSize, kCount, kType, kRedop, kTime, kCpuTime, kAlgbw, kBusbw, kWrong, kError };

  bool seek_row(Words& words) const;
  bool take_cell(Column column, std::string_view word);
  bool ends_piece(std::size_t index) const;

  /// Up to the last one that is used.
  std::vector<Column> columns_;
  std::size_t type_index_ = 0;
  NcclRow row_;
  /// The next column of the row being read, or 0.
  std::size_t next_ = 0;
  int placement_ = -1;
};

}  // namespace paceline::logs
