#include "inspect/look.h"

#include "base/lists.h"

namespace paceline::inspect {
namespace {

Value stacks_value(const SeenStacks& stacks) {
  if (stacks.seen.empty()) return {};
  const auto pair = [](const SeenStack& each) { return Value(Value::List{each.stack, each.samples}); };
  return without_empty(
      {{"seen", mapped(stacks.seen, pair)},
       {"still_frames", stacks.still_frames},
       {"advancing_frame", stacks.advancing_frame > 0 ? Value(stacks.advancing_frame) : Value()}});
}

Value thread_value(const ThreadLook& thread) {
  return without_empty({{"id", thread.id},
                        {"name", thread.name},
                        {"states", thread.states},
                        {"system_call", thread.system_call},
                        {"cpu_seconds", thread.cpu_seconds},
                        {"wakeups", thread.wakeups},
                        {"gil_samples", thread.gil_samples},
                        {"python", stacks_value(thread.python)},
                        {"native", stacks_value(thread.native)}});
}

Value process_value(const ProcessLook& process) {
  return Value::map({{"pid", process.pid},
                     {"inner_pid", process.inner_pid},
                     {"rank", process.rank},
                     {"is_helper", process.is_helper},
                     {"name", process.name},
                     {"is_fleeting", process.is_fleeting},
                     {"threads", mapped(process.threads, thread_value)}});
}

Value frame_row(const Frame& frame) {
  return Value::List{frame.function, frame.file, frame.line, frame.library};
}

}  // namespace

std::string look_file_name(Purpose purpose, int node) {
  return (purpose == Purpose::kMoment ? "stacks.node-" : "profile.node-") + std::to_string(node) + ".json";
}

Value to_value(const NodeLook& look) {
  return Value::map({{kLookKey, kLookFormat},
                     {"purpose", look.purpose == Purpose::kMoment ? "moment" : "profile"},
                     {"host", look.host},
                     {"addresses", look.addresses},
                     {"seconds", look.seconds},
                     {"world_size", look.world_size},
                     {"ranks_are_guessed", look.ranks_are_guessed},
                     {"covers_job", look.covers_job},
                     {"absent_ranks", look.absent_ranks},
                     {"error", look.error},
                     {"notes", look.notes},
                     {"frames", mapped(look.stacks.frames(), frame_row)},
                     {"stacks", look.stacks.stacks()},
                     {"processes", mapped(look.processes, process_value)},
                     {"ras_reports", look.ras_reports}});
}

}  // namespace paceline::inspect
