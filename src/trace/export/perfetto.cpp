#include <algorithm>
#include <bit>
#include <cstring>

#include "base/unicode.h"
#include "trace/export/writer.h"

namespace paceline::trace::exporting {
namespace {

using Field = std::uint32_t;

// The fields of perfetto_trace.proto, by message.
constexpr Field kTracePacket = 1;
namespace packet {
constexpr Field kTimestamp = 8, kSequenceId = 10, kTrackEvent = 11, kInternedData = 12, kSequenceFlags = 13,
                kTrackDescriptor = 60;
constexpr std::uint32_t kStateCleared = 1, kNeedsState = 2;
}  // namespace packet
namespace track {
constexpr Field kUuid = 1, kName = 2, kProcess = 3, kParentUuid = 5, kCounter = 8;
}
namespace process {
constexpr Field kPid = 1, kName = 6;
}
namespace counter {
constexpr Field kUnit = 3, kUnitName = 6;
constexpr int kBytes = 3;
}  // namespace counter
namespace event {
constexpr Field kCategoryIids = 3, kAnnotations = 4, kType = 9, kNameIid = 10, kTrackUuid = 11,
                kDoubleCounterValue = 44, kFlowIds = 47;
constexpr int kBegin = 1, kEnd = 2, kInstant = 3, kCounter = 4;
}  // namespace event
namespace annotation {
constexpr Field kNameIid = 1, kBool = 2, kUnsigned = 3, kInteger = 4, kDouble = 5, kPointer = 7,
                kStringIid = 17;
}
namespace interned {
constexpr Field kCategories = 1, kEventNames = 2, kAnnotationNames = 3, kStrings = 29;
constexpr Field kIid = 1, kText = 2;
}  // namespace interned

constexpr std::uint32_t kOnlySequence = 1;

std::uint64_t uuid_of_process(int process) { return 2 * static_cast<std::uint64_t>(process) + 1; }
std::uint64_t uuid_of(const Lane& lane) { return 2 * lane.serial; }
std::uint64_t iid_of(NameId name) { return std::uint64_t{name} + 1; }

/// Cursor encodes a protocol buffer into room that is known to be enough. Events are nearly all of a file,
/// and a library's writer, which checks its room at each byte, takes three times as long over them.
class Cursor {
 public:
  explicit Cursor(char* room) : at_(room) {}

  const char* position() const { return at_; }

  void add_varint(Field field, std::uint64_t value) {
    add_tag(field, WireType::kVarint);
    at_ = put_varint(at_, value);
  }

  void add_fixed64(Field field, std::uint64_t bits) {
    static_assert(std::endian::native == std::endian::little);
    add_tag(field, WireType::kFixed64);
    std::memcpy(at_, &bits, sizeof bits);
    at_ += sizeof bits;
  }

  void add_string(Field field, std::string_view text) {
    add_message(field, [&] { at_ = std::ranges::copy(text, at_).out; });
  }

  template <typename Fill>
  void add_message(Field field, const Fill& fill) {
    add_tag(field, WireType::kLengthDelimited);
    char* const length = at_++;
    fill();
    const auto size = static_cast<std::size_t>(at_ - length - 1);
    if (size >= kMoreFollows) {
      const std::size_t extra = (std::bit_width(size) - 1) / kDigitBits;
      std::memmove(length + 1 + extra, length + 1, size);
      at_ += extra;
    }
    put_varint(length, size);
  }

 private:
  enum class WireType : std::uint32_t { kVarint, kFixed64, kLengthDelimited };
  static constexpr unsigned kDigitBits = 7;
  static constexpr unsigned kMoreFollows = 1U << kDigitBits;

  static char* put_varint(char* at, std::uint64_t value) {
    for (; value >= kMoreFollows; value >>= kDigitBits) *at++ = static_cast<char>(value | kMoreFollows);
    *at = static_cast<char>(value);
    return at + 1;
  }

  void add_tag(Field field, WireType type) {
    at_ = put_varint(at_, field << 3U | static_cast<std::uint32_t>(type));
  }

  char* at_;
};

/// The most bytes that a packet takes without its texts and arguments, and that each argument adds.
constexpr std::size_t kPacketRoom = 128;
constexpr std::size_t kArgumentRoom = 24;

void add_annotation(const ArgumentKey& key, std::int64_t value, Cursor& cursor) {
  const auto bits = static_cast<std::uint64_t>(value);
  cursor.add_message(event::kAnnotations, [&] {
    cursor.add_varint(annotation::kNameIid, iid_of(key.name));
    switch (key.type) {
      case ArgumentType::kInteger:
        return cursor.add_varint(annotation::kInteger, bits);
      case ArgumentType::kUnsigned:
        return cursor.add_varint(annotation::kUnsigned, bits);
      case ArgumentType::kPointer:
        return cursor.add_varint(annotation::kPointer, bits);
      case ArgumentType::kReal:
        return cursor.add_fixed64(annotation::kDouble, bits);
      case ArgumentType::kText:
        return cursor.add_varint(annotation::kStringIid, iid_of(static_cast<NameId>(value)));
      case ArgumentType::kBoolean:
        return cursor.add_varint(annotation::kBool, bits != 0 ? 1 : 0);
    }
  });
}

/// PerfettoWriter writes Perfetto's protocol buffers.
class PerfettoWriter : public Writer {
 public:
  PerfettoWriter(EventTable& table, Output& output)
      : table_(table),
        output_(output),
        open_key_{table.names.intern("open"), ArgumentType::kBoolean},
        interned_as_(table.names.size()) {
    std::size_t most_keys = 0;
    for (const SpanType& type : table.span_types()) most_keys = std::max(most_keys, type.keys.size());
    room_.resize(kPacketRoom + (most_keys + 1) * kArgumentRoom);
    add_packet(packet::kStateCleared, 0, [](Cursor&) {});
  }

  void add_process(int number, const std::string& name) override {
    const std::string text = valid_utf8(name);
    add_track(uuid_of_process(number), text.size(), [&](Cursor& cursor) {
      cursor.add_message(track::kProcess, [&] {
        // Perfetto takes process 0 for the kernel's idle task.
        cursor.add_varint(process::kPid, static_cast<std::uint64_t>(number) + 1);
        cursor.add_string(process::kName, text);
      });
    });
  }

  void add_lane(const Lane& lane, const std::string& name) override {
    add_lane_track(lane, name, 0, [](Cursor&) {});
  }

  void begin(const Lane& lane, const Span& span, const std::int64_t* values, FlowStep step) override {
    const SpanType& type = table_.span_types()[span.type];
    intern(interned::kEventNames, type.name);
    if (type.category != 0) intern(interned::kCategories, type.category);
    for (std::size_t place = 0; place < type.keys.size(); ++place) {
      intern(interned::kAnnotationNames, type.keys[place].name);
      if (type.keys[place].type == ArgumentType::kText)
        intern(interned::kStrings, static_cast<NameId>(values[place]));
    }
    if (span.end == kNoTime) intern(interned::kAnnotationNames, open_key_.name);
    const int kind = span.end == span.begin ? event::kInstant : event::kBegin;
    add_event(lane, span.begin, kind, [&](Cursor& cursor) {
      cursor.add_varint(event::kNameIid, iid_of(type.name));
      if (type.category != 0) cursor.add_varint(event::kCategoryIids, iid_of(type.category));
      for (std::size_t place = 0; place < type.keys.size(); ++place)
        add_annotation(type.keys[place], values[place], cursor);
      if (span.end == kNoTime) add_annotation(open_key_, 1, cursor);
      if (step.flow != 0) cursor.add_fixed64(event::kFlowIds, step.flow);
    });
  }

  void end(const Lane& lane, const Span& span) override {
    add_event(lane, span.end, event::kEnd, [](Cursor&) {});
  }

  void add_counter(const Lane& lane, const Counter& counter) override {
    const std::string unit = valid_utf8(counter.unit);
    add_lane_track(lane, counter.name, unit.size(), [&](Cursor& cursor) {
      cursor.add_message(track::kCounter, [&] {
        if (unit == "bytes")
          cursor.add_varint(counter::kUnit, counter::kBytes);
        else
          cursor.add_string(counter::kUnitName, unit);
      });
    });
    for (const CounterSample& sample : counter.samples) {
      add_event(lane, sample.time, event::kCounter, [&](Cursor& cursor) {
        cursor.add_fixed64(event::kDoubleCounterValue, std::bit_cast<std::uint64_t>(sample.value));
      });
    }
  }

  void finish() override {}

 private:
  /// `text_bytes` is the size of the texts that `fill` adds.
  template <typename Fill>
  void add_packet(std::uint32_t flags, std::size_t text_bytes, const Fill& fill) {
    if (room_.size() < kPacketRoom + text_bytes) room_.resize(kPacketRoom + text_bytes);
    Cursor cursor(room_.data());
    cursor.add_message(kTracePacket, [&] {
      cursor.add_varint(packet::kSequenceId, kOnlySequence);
      if (flags != 0) cursor.add_varint(packet::kSequenceFlags, flags);
      fill(cursor);
    });
    output_.buffer().append(room_.data(), static_cast<std::size_t>(cursor.position() - room_.data()));
  }

  template <typename Fill>
  void add_track(std::uint64_t uuid, std::size_t text_bytes, const Fill& fill) {
    add_packet(0, text_bytes, [&](Cursor& cursor) {
      cursor.add_message(packet::kTrackDescriptor, [&] {
        cursor.add_varint(track::kUuid, uuid);
        fill(cursor);
      });
    });
  }

  template <typename Fill>
  void add_lane_track(const Lane& lane, const std::string& name, std::size_t more_text_bytes,
                      const Fill& fill) {
    const std::string text = valid_utf8(name);
    add_track(uuid_of(lane), text.size() + more_text_bytes, [&](Cursor& cursor) {
      cursor.add_varint(track::kParentUuid, uuid_of_process(lane.process));
      cursor.add_string(track::kName, text);
      fill(cursor);
    });
  }

  /// In a large unit GCC would not inline the encoding, which folds most tags to constants.
  template <typename Fill>
  [[gnu::flatten]] void add_event(const Lane& lane, Nanoseconds time, int type, const Fill& fill) {
    const bool has_names = type == event::kBegin || type == event::kInstant;
    add_packet(has_names ? packet::kNeedsState : 0, 0, [&](Cursor& cursor) {
      cursor.add_varint(packet::kTimestamp, static_cast<std::uint64_t>(std::max<Nanoseconds>(time, 0)));
      cursor.add_message(packet::kTrackEvent, [&] {
        cursor.add_varint(event::kType, static_cast<std::uint64_t>(type));
        cursor.add_varint(event::kTrackUuid, uuid_of(lane));
        fill(cursor);
      });
    });
  }

  void intern(Field list, NameId name) {
    if ((interned_as_[name] >> list & 1U) == 0) add_interned(list, name);
  }

  void add_interned(Field list, NameId name) {
    interned_as_[name] |= 1U << list;
    const std::string text = valid_utf8(table_.names[name]);
    add_packet(packet::kNeedsState, text.size(), [&](Cursor& cursor) {
      cursor.add_message(packet::kInternedData, [&] {
        cursor.add_message(list, [&] {
          cursor.add_varint(interned::kIid, iid_of(name));
          cursor.add_string(interned::kText, text);
        });
      });
    });
  }

  const EventTable& table_;
  Output& output_;
  ArgumentKey open_key_;
  /// Enough for any one event, and for the largest other packet so far.
  std::vector<char> room_;
  /// By name, a bit for each of Perfetto's lists that it has been added to.
  std::vector<std::uint32_t> interned_as_;
};

}  // namespace

std::unique_ptr<Writer> perfetto_writer(EventTable& table, Output& output) {
  return std::make_unique<PerfettoWriter>(table, output);
}

}  // namespace paceline::trace::exporting
