#include "job/node_record.h"

#include <algorithm>

#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"

namespace paceline {
namespace {

constexpr int kRecordFormat = 1;

const EnumNames<StopReason> kStopReasons = {"time-limit", "hang", "cancelled", "process-failed"};

Value process_value(const ProcessRecord& process) {
  const bool signalled = process.status.signal != 0;
  return Value::map({{"step", process.step},
                     {"rank", process.rank},
                     {"output", process.output},
                     {"traced", process.traced},
                     {"pid", process.pid},
                     {"started", process.started},
                     {"ended", process.ended},
                     {"exit_code", signalled ? Value() : Value(process.status.code)},
                     {"signal", signalled ? Value(process.status.signal) : Value()},
                     {"stopped_by_agent", process.stopped_by_agent}});
}

ProcessRecord read_process(const Field& field) {
  ProcessRecord process{.step = field.at("step").text(),
                        .output = field.value()["output"].text(),
                        .traced = field.value()["traced"].boolean(),
                        .pid = field.at("pid").small_integer(),
                        .started = field.at("started").number(),
                        .ended = field.at("ended").number(),
                        .stopped_by_agent = field.at("stopped_by_agent").boolean()};
  if (const auto rank = field.find("rank")) process.rank = rank->small_integer();
  if (const auto code = field.find("exit_code")) process.status.code = code->small_integer();
  if (const auto signal = field.find("signal")) process.status.signal = signal->small_integer();
  return process;
}

}  // namespace

std::string_view name_of(StopReason reason) { return kStopReasons[reason]; }

std::optional<StopReason> stop_reason_named(std::string_view name) { return kStopReasons.find(name); }

std::string node_record_name(int node) { return "node-" + std::to_string(node) + ".json"; }

Value to_value(const NodeRecord& record) {
  return Value::map({{"format", kRecordFormat},
                     {"node", record.node},
                     {"host", record.host},
                     {"world_size", record.world_size},
                     {"stopped", record.stopped ? Value(name_of(*record.stopped)) : Value()},
                     {"error", null_if_empty(record.error)},
                     {"worth_retrying", record.worth_retrying},
                     {"storage_error", null_if_empty(record.storage_error)},
                     {"processes", mapped(record.processes, process_value)},
                     {"went_idle", record.went_idle},
                     {"vram_before_mib", record.vram_before_mib},
                     {"vram_after_mib", record.vram_after_mib},
                     {"redundant_variables", record.redundant_variables},
                     {"environment", record.environment},
                     {"hardware", record.hardware}});
}

NodeRecord read_node_record_file(const fs::path& path) {
  const Value document = parse_json(read_file(path), path);
  const Field root(document, path);
  root.check_format(kRecordFormat);
  NodeRecord record{.host = root.at("host").text(),
                    .error = root.value()["error"].text(),
                    .worth_retrying = root.value()["worth_retrying"].boolean(),
                    .storage_error = root.value()["storage_error"].text(),
                    .went_idle = root.value()["went_idle"].boolean(),
                    .environment = root.value()["environment"],
                    .hardware = root.value()["hardware"]};
  if (const auto node = root.find("node")) record.node = node->small_integer();
  if (const auto size = root.find("world_size")) record.world_size = size->small_integer();
  if (const auto reason = root.find("stopped")) record.stopped = kStopReasons.read(*reason);
  for (const Field& process : root.at("processes").items()) record.processes.push_back(read_process(process));
  if (const auto vram = root.find("vram_before_mib")) record.vram_before_mib = vram->integer(0);
  if (const auto vram = root.find("vram_after_mib")) record.vram_after_mib = vram->integer(0);
  if (const auto names = root.find("redundant_variables")) record.redundant_variables = names->texts();
  return record;
}

std::vector<NodeRecord> read_node_records(const fs::path& trial_folder) {
  std::vector<NodeRecord> records;
  for (const fs::path& path : folder_entries(trial_folder)) {
    const std::string name = path.filename();
    if (!name.starts_with("node-") || !name.ends_with(".json")) continue;
    if (name.find_first_not_of("0123456789", name.find('-') + 1) != name.find('.')) continue;
    records.push_back(read_node_record_file(path));
  }
  std::ranges::sort(records, {}, &NodeRecord::node);
  return records;
}

std::vector<NodeRecord> readable_node_records(const fs::path& trial_folder) {
  try {
    return read_node_records(trial_folder);
  } catch (const InputError&) {
    return {};
  }
}

std::string find_storage_error(const fs::path& trial_folder) {
  for (const NodeRecord& record : readable_node_records(trial_folder)) {
    if (!record.storage_error.empty()) return "on " + record.host + ", " + record.storage_error;
  }
  return "";
}

std::string find_transient_error(const fs::path& trial_folder) {
  for (const NodeRecord& record : readable_node_records(trial_folder)) {
    if (record.worth_retrying) return record.error;
  }
  return "";
}

bool ran_to_its_end(int nodes, const fs::path& trial_folder) {
  const std::vector<NodeRecord> records = readable_node_records(trial_folder);
  return std::ssize(records) >= nodes &&
         std::ranges::count(records, StopReason::kCancelled, &NodeRecord::stopped) == 0;
}

}  // namespace paceline
