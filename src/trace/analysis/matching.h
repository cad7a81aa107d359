#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trace/table.h"

// This header finds which operations of different ranks are one collective or one message.
namespace paceline::trace {

/// Part is one rank's part in an exchange.
struct Part {
  int rank;
  /// An index into the rank's `operations`.
  std::uint32_t index;
  const Operation* operation;
};
/// One collective or one message: the parts that were recorded, by rank. Never empty.
using Exchange = std::span<const Part>;

/// Series is the exchanges that one counter numbers: a communicator's collectives, or one rank's messages to
/// another.
struct Series {
  CommunicatorId communicator = 0;
  bool point_to_point = false;
  /// The most parts that any of its exchanges has.
  std::size_t width = 0;
  std::size_t first = 0;
  std::size_t count = 0;
};

/// Matching joins the ranks' operations into exchanges by their sequence numbers, in linear time and 8 bytes
/// a part. The table must outlive it, and keep its operations.
class Matching {
 public:
  explicit Matching(const EventTable& table);

  const std::vector<Series>& series() const { return series_; }

  /// Visits the series' exchanges in the order of their numbers.
  template <typename Visit>
  void for_each(const Series& series, Visit visit) const {
    std::vector<Part> parts;
    for (std::size_t exchange = series.first; exchange < series.first + series.count; ++exchange) {
      gather(exchange, parts);
      if (!parts.empty()) visit(Exchange(parts));
    }
  }

 private:
  struct Place {
    std::uint32_t rank;
    std::uint32_t index;
  };

  void gather(std::size_t exchange, std::vector<Part>& parts) const;

  std::vector<Series> series_;
  /// Where each exchange's places begin, and then where the last ends.
  std::vector<std::uint32_t> starts_;
  std::vector<Place> places_;
  /// By rank.
  std::vector<const Operation*> operations_;
};

/// Whether every part finished, with times that cover the transfer and not only its queueing.
bool is_timed(Exchange exchange);
/// Whether no part can have ended before the last began. A library may skip a collective that carries
/// nothing.
bool synchronises(const EventTable& table, const Operation& operation);

}  // namespace paceline::trace
