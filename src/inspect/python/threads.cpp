#include "inspect/python/threads.h"

namespace paceline::inspect::python {
namespace {

constexpr std::size_t kMostInterpreters = 256;
constexpr std::size_t kMostThreads = 8192;

/// Where glibc keeps the kernel's id behind a pthread_t. That is private, so an id counts only if it exists.
#ifdef __aarch64__
constexpr Address kIdInPthread = 208;
#else
constexpr Address kIdInPthread = 720;
#endif

std::optional<std::vector<Address>> read_list(Memory& memory, Address head, Address next, std::size_t limit) {
  std::vector<Address> items;
  for (auto item = memory.number(head); item && items.size() < limit; item = memory.number(*item + next)) {
    if (*item == 0) return items;
    items.push_back(*item);
  }
  return std::nullopt;
}

/// The thread state that holds this interpreter's GIL, or 0.
Address gil_holder(Memory& memory, const Runtime& runtime, Address interpreter) {
  const Layout& layout = runtime.layout;
  Address base = layout.minor < 12 ? runtime.address : interpreter;
  if (layout.gil_pointer != 0) base = memory.number(interpreter + layout.gil_pointer).value_or(0);
  if (memory.number<std::int32_t>(base + layout.gil_locked) != 1) return 0;
  return memory.number(base + layout.gil_holder).value_or(0);
}

}  // namespace

std::optional<std::map<int, Thread>> read_threads(Memory& memory, const Runtime& runtime,
                                                  const std::set<int>& ids, int main_id) {
  const Layout& layout = runtime.layout;
  const auto interpreters = read_list(memory, runtime.address + layout.first_interpreter,
                                      layout.next_interpreter, kMostInterpreters);
  if (!interpreters) return std::nullopt;
  std::set<Address> holders;
  std::vector<Address> states;
  for (const Address interpreter : *interpreters) {
    holders.insert(gil_holder(memory, runtime, interpreter));
    const auto more = read_list(memory, interpreter + layout.first_thread, layout.next_thread,
                                kMostThreads - states.size());
    if (!more) return std::nullopt;
    states.insert(states.end(), more->begin(), more->end());
  }

  std::map<int, Thread> threads;
  for (const Address state : states) {
    const auto id_at = [&](Address place) { return memory.number<std::int32_t>(place).value_or(0); };
    int id = layout.kernel_id != 0 ? id_at(state + layout.kernel_id) : 0;
    // After a fork, some versions keep the parent's id, whereas glibc's is right.
    if (!ids.contains(id)) id = id_at(memory.number(state + layout.pthread).value_or(0) + kIdInPthread);
    // With another libc, a lone thread is still certain.
    if (!ids.contains(id) && ids.size() == 1 && states.size() == 1) id = main_id;
    if (!ids.contains(id)) continue;
    threads[id].states.push_back(state);
    threads[id].holds_gil |= holders.contains(state);
  }
  return threads;
}

}  // namespace paceline::inspect::python
