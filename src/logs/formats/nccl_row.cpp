#include "logs/formats/nccl_row.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "logs/scan/numbers.h"

namespace paceline::logs {
namespace {

/// `host:123:456 [0] NCCL INFO ...`, perhaps after a time.
bool starts_nccl_message(NcclRowReader::Words words) {
  constexpr std::size_t kReach = 7;
  return std::ranges::count(words.first(std::min(words.size(), kReach)), "NCCL") > 0;
}

}  // namespace

std::optional<NcclRowReader> NcclRowReader::from_header(Words words) {
  constexpr std::array<std::pair<std::string_view, Column>, 10> kNames = {{{"size", Column::kSize},
                                                                           {"count", Column::kCount},
                                                                           {"type", Column::kType},
                                                                           {"redop", Column::kRedop},
                                                                           {"time", Column::kTime},
                                                                           {"cputime", Column::kCpuTime},
                                                                           {"algbw", Column::kAlgbw},
                                                                           {"busbw", Column::kBusbw},
                                                                           {"#wrong", Column::kWrong},
                                                                           {"error", Column::kError}}};
  NcclRowReader reader;
  std::vector<Column>& columns = reader.columns_;
  for (const std::string_view word : words) {
    const std::string name = lowercase(word);
    const auto known = std::ranges::find(kNames, name, &std::pair<std::string_view, Column>::first);
    const Column column = known == kNames.end() ? Column::kOther : known->second;
    if (!columns.empty() || column == Column::kSize) columns.push_back(column);
  }
  while (!columns.empty() && columns.back() == Column::kOther) columns.pop_back();
  const auto place = [&](Column column) { return std::ranges::find(columns, column) - columns.begin(); };
  const auto first_time = std::min(place(Column::kTime), place(Column::kCpuTime));
  if (place(Column::kType) >= first_time || first_time >= place(Column::kBusbw) ||
      place(Column::kBusbw) == std::ssize(columns)) {
    return std::nullopt;
  }
  reader.type_index_ = static_cast<std::size_t>(place(Column::kType));
  return reader;
}

NcclRowReader NcclRowReader::usual() {
  std::vector<std::string_view> words;
  split_words("size count type redop root time algbw busbw #wrong time algbw busbw #wrong", words);
  return *from_header(words);
}

/// A row starts with its size and count and then a type's name, whatever prefix comes before.
bool NcclRowReader::seek_row(Words& words) const {
  for (; words.size() > type_index_; words = words.subspan(1)) {
    bool fits = is_letter(words[type_index_].front()) && words[type_index_] != "N/A";
    for (std::size_t i = 0; fits && i < type_index_; ++i) {
      if (columns_[i] != Column::kOther) fits = whole_number(words[i]).has_value();
    }
    if (fits) return true;
  }
  return false;
}

bool NcclRowReader::take_cell(Column column, std::string_view word) {
  if (column == Column::kSize) row_.size_bytes = whole_number(word).value_or(0);
  if (column < Column::kTime) return true;
  if (column == Column::kTime || column == Column::kCpuTime) placement_ = std::min(placement_ + 1, 1);
  // rccl-tests prints this for a placement that it was told not to run.
  if (word == "N/A") return column >= Column::kWrong || placement_ > 0;

  const bool starred = column == Column::kError && word.ends_with('*');
  const std::optional<double> value = finite_number(starred ? word.substr(0, word.size() - 1) : word);
  if (!value || *value < 0) return false;
  NcclRow::Result& result = row_.results[std::max(placement_, 0)];
  if (column == Column::kTime) result.time_us = value;
  if (column == Column::kAlgbw) result.algbw_gbps = value;
  if (column == Column::kBusbw) result.busbw_gbps = value;
  if (column == Column::kWrong) {
    // A bandwidth in this place means that the columns have slipped.
    if (!whole_number(word) && word.find('e') == std::string_view::npos) return false;
    row_.wrong = row_.wrong.value_or(0) + *value;
  }
  if (starred) row_.wrong = row_.wrong.value_or(0) + 1;
  if (column >= Column::kWrong) row_.checked = true;
  return true;
}

/// The test prints a row in three pieces, and runs the collective between them.
bool NcclRowReader::ends_piece(std::size_t index) const {
  return index + 1 == columns_.size() || columns_[index + 1] == Column::kTime ||
         columns_[index + 1] == Column::kCpuTime;
}

NcclRowReader::Status NcclRowReader::take_row(Words& words) {
  if (Words fresh = words;
      seek_row(fresh) && !starts_nccl_message(words.first(words.size() - fresh.size()))) {
    words = fresh;
    row_ = {};
    next_ = 0;
    placement_ = -1;
  } else if (next_ == 0 || words.empty() || !finite_number(words.front())) {
    return Status::kNoRow;
  }

  for (; next_ < columns_.size() && !words.empty(); ++next_) {
    const Column column = columns_[next_];
    const std::string_view word = words.front();
    // Old tables name this column and leave it blank.
    if (column == Column::kRedop && !is_letter(word.front())) continue;
    // NCCL's message is glued to the last cell of a piece, which is lost: a host's name can start with
    // digits.
    if (ends_piece(next_) && word.find_first_of(":[") != std::string_view::npos &&
        starts_nccl_message(words)) {
      words = {};
      if (++next_ < columns_.size()) return Status::kInterrupted;
      break;
    }
    if (!take_cell(column, word)) break;
    words = words.subspan(1);
  }
  const bool whole = std::exchange(next_, 0) == columns_.size() && row_.results[0].busbw_gbps;
  if (!whole) words = {};
  return whole ? Status::kRow : Status::kGarbled;
}

}  // namespace paceline::logs
