#include <bit>
#include <protozero/pbf_writer.hpp>

#include "base/unicode.h"
#include "trace/export/writer.h"

namespace paceline::trace::exporting {
namespace {

using Message = protozero::pbf_writer;
using Field = protozero::pbf_tag_type;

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
constexpr Field kNameIid = 1, kBool = 2, kUnsigned = 3, kInteger = 4, kDouble = 5, kPointer = 7, kName = 10,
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

void add_annotation(const ArgumentKey& key, std::int64_t value, Message& event) {
  Message argument(event, event::kAnnotations);
  argument.add_uint64(annotation::kNameIid, iid_of(key.name));
  switch (key.type) {
    case ArgumentType::kInteger:
      return argument.add_int64(annotation::kInteger, value);
    case ArgumentType::kUnsigned:
      return argument.add_uint64(annotation::kUnsigned, static_cast<std::uint64_t>(value));
    case ArgumentType::kPointer:
      return argument.add_uint64(annotation::kPointer, static_cast<std::uint64_t>(value));
    case ArgumentType::kReal:
      return argument.add_double(annotation::kDouble, std::bit_cast<double>(value));
    case ArgumentType::kText:
      return argument.add_uint64(annotation::kStringIid, iid_of(static_cast<NameId>(value)));
    case ArgumentType::kBoolean:
      return argument.add_bool(annotation::kBool, value != 0);
  }
}

class PerfettoWriter : public Writer {
 public:
  PerfettoWriter(const EventTable& table, Output& output)
      : table_(table), output_(output), interned_as_(table.names.size()) {
    add_packet(packet::kStateCleared, [](Message&) {});
  }

  void add_process(int number, const std::string& name) override {
    add_track(uuid_of_process(number), [&](Message& descriptor) {
      Message process(descriptor, track::kProcess);
      // Perfetto takes process 0 for the kernel's idle task.
      process.add_int32(process::kPid, number + 1);
      process.add_string(process::kName, valid_utf8(name));
    });
  }

  void add_lane(const Lane& lane, const std::string& name) override {
    add_track(uuid_of(lane), [&](Message& descriptor) { describe(lane, name, descriptor); });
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
    add_event(lane, span.begin, span.end == span.begin ? event::kInstant : event::kBegin,
              [&](Message& event) {
                event.add_uint64(event::kNameIid, iid_of(type.name));
                if (type.category != 0) event.add_uint64(event::kCategoryIids, iid_of(type.category));
                for (std::size_t place = 0; place < type.keys.size(); ++place)
                  add_annotation(type.keys[place], values[place], event);
                if (span.end == kNoTime) {
                  Message open(event, event::kAnnotations);
                  open.add_string(annotation::kName, "open");
                  open.add_bool(annotation::kBool, true);
                }
                if (step.flow != 0) event.add_fixed64(event::kFlowIds, step.flow);
              });
  }

  void end(const Lane& lane, const Span& span) override {
    add_event(lane, span.end, event::kEnd, [](Message&) {});
  }

  void add_counter(const Lane& lane, const Counter& counter) override {
    add_track(uuid_of(lane), [&](Message& descriptor) {
      describe(lane, counter.name, descriptor);
      // Even an empty unit is written, since protozero would drop a message with nothing in it.
      Message units(descriptor, track::kCounter);
      if (counter.unit == "bytes")
        units.add_enum(counter::kUnit, counter::kBytes);
      else
        units.add_string(counter::kUnitName, valid_utf8(counter.unit));
    });
    for (const CounterSample& sample : counter.samples) {
      add_event(lane, sample.time, event::kCounter,
                [&](Message& event) { event.add_double(event::kDoubleCounterValue, sample.value); });
    }
  }

  void finish() override {}

 private:
  template <typename Fill>
  void add_packet(std::uint32_t flags, const Fill& fill) {
    Message trace(output_.buffer());
    Message packet(trace, kTracePacket);
    packet.add_uint32(packet::kSequenceId, kOnlySequence);
    if (flags != 0) packet.add_uint32(packet::kSequenceFlags, flags);
    fill(packet);
  }

  template <typename Fill>
  void add_track(std::uint64_t uuid, const Fill& fill) {
    add_packet(0, [&](Message& packet) {
      Message descriptor(packet, packet::kTrackDescriptor);
      descriptor.add_uint64(track::kUuid, uuid);
      fill(descriptor);
    });
  }

  template <typename Fill>
  void add_event(const Lane& lane, Nanoseconds time, int type, const Fill& fill) {
    const bool has_names = type == event::kBegin || type == event::kInstant;
    add_packet(has_names ? packet::kNeedsState : 0, [&](Message& packet) {
      packet.add_uint64(packet::kTimestamp, static_cast<std::uint64_t>(std::max<Nanoseconds>(time, 0)));
      Message event(packet, packet::kTrackEvent);
      event.add_enum(event::kType, type);
      event.add_uint64(event::kTrackUuid, uuid_of(lane));
      fill(event);
    });
  }

  static void describe(const Lane& lane, const std::string& name, Message& descriptor) {
    descriptor.add_uint64(track::kParentUuid, uuid_of_process(lane.process));
    descriptor.add_string(track::kName, valid_utf8(name));
  }

  void intern(Field list, NameId name) {
    const std::uint32_t bit = std::uint32_t{1} << list;
    if ((interned_as_[name] & bit) != 0) return;
    interned_as_[name] |= bit;
    add_packet(packet::kNeedsState, [&](Message& packet) {
      Message data(packet, packet::kInternedData);
      Message entry(data, list);
      entry.add_uint64(interned::kIid, iid_of(name));
      entry.add_string(interned::kText, valid_utf8(table_.names[name]));
    });
  }

  const EventTable& table_;
  Output& output_;
  /// By name, a bit for each of Perfetto's lists that it has been added to.
  std::vector<std::uint32_t> interned_as_;
};

}  // namespace

std::unique_ptr<Writer> perfetto_writer(const EventTable& table, Output& output) {
  return std::make_unique<PerfettoWriter>(table, output);
}

}  // namespace paceline::trace::exporting
