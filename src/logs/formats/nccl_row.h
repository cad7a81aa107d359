#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace paceline::logs {

/// An NcclRow is a row of an nccl-tests table.
struct NcclRow {
  struct Result {
    std::optional<double> time_us;
    std::optional<double> algbw_gbps;
    std::optional<double> busbw_gbps;
  };

  std::int64_t size_bytes = 0;
  /// The result out of place, and then the one in place.
  Result results[2];
  /// The count of wrong values in both results. Nothing when neither was checked.
  std::optional<double> wrong;
  /// Whether the test checked its results. An old table then gives the largest error, and no count.
  bool checked = false;
};

/// An NcclRowReader reads rows by the names in their table's header.
class NcclRowReader {
 public:
  enum class Status { kNoRow, kRow, kGarbled, kInterrupted };
  using Words = std::span<const std::string_view>;

  /// Nothing unless `words` name the columns of such a table.
  static std::optional<NcclRowReader> from_header(Words words);
  /// The columns of every version since 2.13, for rows that were copied without their header.
  static NcclRowReader usual();

  /// Takes the first row from `words`, or the rest of one that NCCL's own log interrupted.
  Status take_row(Words& words);
  const NcclRow& row() const { return row_; }

 private:
  enum class Column { kOther, kSize, kCount, kType, kRedop, kTime, kCpuTime, kAlgbw, kBusbw, kWrong, kError };

  bool seek_row(Words& words) const;
  bool take_cell(Column column, std::string_view word);
  bool ends_piece(std::size_t index) const;

  /// The table's columns, up to the last one that is used.
  std::vector<Column> columns_;
  std::size_t type_index_ = 0;
  NcclRow row_;
  /// The next column of the row being read, or 0.
  std::size_t next_ = 0;
  int placement_ = -1;
};

}  // namespace paceline::logs
