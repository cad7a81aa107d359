#include "trace/simulation/looked_job.h"

#include <algorithm>

#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"

namespace paceline::testing {
namespace {

constexpr int kSamplesOfStack = 100;

std::string in_torch(const std::string& function, const std::string& file) {
  return function + " /env/lib/python3.12/site-packages/torch/" + file + " 100";
}

inspect::Frame played_frame(const std::string& text, bool is_native) {
  const auto words = mapped(split(text, ' '), [](std::string_view word) { return std::string(word); });
  if (!is_native) return {words.at(0), words.at(1), std::stoi(words.at(2))};
  if (words.size() == 2) return {words[0], "/lib/" + words[1], 0, words[1]};
  return {words.at(0), words.at(2), std::stoi(words.at(3)), words.at(1)};
}

inspect::ThreadLook played_thread(const PlayedThread& played, int id, inspect::StackTable& table) {
  const auto seen = [&](const std::vector<std::vector<std::string>>& stacks, bool is_native) {
    inspect::SeenStacks result;
    for (const auto& stack : stacks) {
      const auto frames =
          mapped(stack, [&](const std::string& text) { return played_frame(text, is_native); });
      result.seen.push_back({table.stack_id(frames), kSamplesOfStack});
    }
    if (stacks.empty()) return result;
    // A loop goes round in the innermost frame that is of the program itself.
    const auto is_own = [](const std::string& frame) { return contains_any(frame, {" /job/", " app"}); };
    const auto own = std::min(std::ranges::find_if(stacks.front(), is_own), stacks.front().end() - 1);
    result.still_frames =
        static_cast<int>(played.loops ? stacks.front().end() - own - 1 : std::ssize(stacks.front()));
    result.advancing_frame = played.advances ? 1 : 0;
    return result;
  };
  return {.id = id,
          .name = played.name,
          .states = played.states,
          .system_call = played.system_call,
          .cpu_seconds = played.cpu_seconds,
          .wakeups = played.wakeups,
          .gil_samples = played.holds_gil ? kSamplesOfStack * static_cast<int>(played.python.size()) : 0,
          .python = seen(played.python, false),
          .native = seen(played.native, true)};
}

}  // namespace

void LookedJob::write(const fs::path& folder) const {
  const int size = static_cast<int>(ranks.size());
  for (int first = 0; first < size; first += ranks_on_node) {
    inspect::NodeLook look = node;
    look.host = "node" + std::to_string(first / ranks_on_node);
    look.addresses = {"192.0.2." + std::to_string(first / ranks_on_node)};
    look.world_size = std::max(look.world_size, size);
    for (int rank = first; rank < std::min(first + ranks_on_node, size); ++rank) {
      const PlayedRank& played = ranks[static_cast<std::size_t>(rank)];
      int id = 1000 + 100 * (rank - first);
      const auto add = [&](const std::vector<PlayedThread>& threads, bool is_helper) {
        inspect::ProcessLook process{.pid = id, .inner_pid = id, .rank = rank, .is_helper = is_helper};
        for (const PlayedThread& thread : threads)
          process.threads.push_back(played_thread(thread, id++, look.stacks));
        look.processes.push_back(std::move(process));
      };
      if (!played.threads.empty()) add(played.threads, false);
      for (const PlayedThread& helper : played.helpers) add({helper}, true);
    }
    write_file_atomically(folder / look_file_name(look.purpose, first / ranks_on_node),
                          to_json(to_value(look)));
  }
}

PlayedThread in_collective(const std::string& function, int line) {
  return {.python = {{in_torch(function, "distributed/distributed_c10d.py"),
                      in_torch("wrapper", "distributed/c10d_logger.py"),
                      "main /job/train.py " + std::to_string(line)}},
          .native = {{"pthread_cond_wait libc.so.6", "c10d::Work::wait libtorch_cpu.so",
                      "_PyEval_EvalFrameDefault python3"}}};
}

PlayedThread asleep_in(const std::string& function, int line) {
  return {.python = {{function + " /job/train.py " + std::to_string(line), "main /job/train.py 44"}},
          .native = {{"clock_nanosleep libc.so.6", "_PyEval_EvalFrameDefault python3"}},
          .system_call = "clock_nanosleep"};
}

PlayedThread awaiting_loader() {
  return {.python = {{"select /env/lib/python3.12/selectors.py 415",
                      in_torch("_try_get_data", "utils/data/dataloader.py"), "main /job/train.py 41"}},
          .native = {{"poll libc.so.6", "_PyEval_EvalFrameDefault python3"}},
          .system_call = "poll",
          .wakeups = 1};
}

PlayedThread loader_worker(bool is_fetching) {
  std::vector<std::string> stack = {"select /env/lib/python3.12/selectors.py 415"};
  if (is_fetching) stack = {"__getitem__ /job/train.py 20", in_torch("fetch", "utils/data/_utils/fetch.py")};
  extend(stack, {in_torch("_worker_loop", "utils/data/_utils/worker.py"), "main /job/train.py 41"});
  return {.python = {stack}, .name = "pt_data_worker"};
}

}  // namespace paceline::testing
