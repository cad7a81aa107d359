#include "inspect/support/target.h"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <stdexcept>

#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"
#include "inspect/thread_status.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {

using namespace inspect;

Target::Target(std::vector<std::string> arguments, Environment environment)
    : pid_(spawn({.arguments = std::move(arguments),
                  .environment = std::move(environment),
                  .input = input_.read.get(),
                  .output = output_.write.get(),
                  .dies_with_parent = true})) {
  output_.write.close();
}

Target::~Target() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  finish();
}

std::string Target::read_line() {
  std::string line;
  for (char letter = 0; read(output_.read.get(), &letter, 1) == 1 && letter != '\n';) line += letter;
  return line;
}

std::string Target::ask() {
  write_all(input_.write.get(), "?", "the target");
  return read_line();
}

ExitStatus Target::finish() {
  input_.write.close();
  return wait_for(std::exchange(pid_, 0));
}

std::string inspected_program(const std::string& name) {
  return build_dir() / "test-programs/inspect" / name;
}

std::string inspected_source(const std::string& name) {
  return source_dir() / "tests/inspect/programs" / name;
}

int line_of(const std::string& source, const std::string& comment) {
  const std::string text = read_file(inspected_source(source));
  const std::size_t at = text.find((source.ends_with(".py") ? "# " : "// ") + comment + "\n");
  if (at == std::string::npos) throw std::runtime_error("no line ends in " + comment);
  return static_cast<int>(split(std::string_view(text).substr(0, at), '\n').size());
}

void await_rest(int pid) {
  const auto rests = [&](int id) {
    return read_thread_status(pid, id).value_or(ThreadStatus{}).state == 'S';
  };
  if (!eventually([&] { return std::ranges::all_of(thread_ids(pid), rests); }))
    throw std::runtime_error("the process did not come to rest");
}

NodeLook look_until(const std::vector<int>& pids, const std::function<bool(const NodeLook&)>& is_enough,
                    Purpose purpose) {
  std::vector<Subject> subjects;
  subjects.reserve(pids.size());
  for (const int pid : pids) subjects.push_back({pid, static_cast<int>(subjects.size())});
  Sampler sampler(purpose);
  for (const double end = monotonic_seconds() + 60; monotonic_seconds() < end; usleep(7000)) {
    sampler.sample(subjects);
    if (NodeLook look = sampler.look(); is_enough(look)) return look;
  }
  throw std::runtime_error("the samples never sufficed: " + join(sampler.look().notes, " "));
}

NodeLook look_natively(const std::vector<int>& pids, int samples) {
  return look_until(pids, [&](const NodeLook& look) {
    return std::ranges::all_of(look.processes, [&](const ProcessLook& process) {
      return sample_count(process.threads.front().native) >= samples;
    });
  });
}

int sample_count(const SeenStacks& stacks) {
  int count = 0;
  for (const SeenStack& each : stacks.seen) count += each.samples;
  return count;
}

std::vector<Frame> usual_frames(const NodeLook& look, const SeenStacks& stacks) {
  return stacks.seen.empty() ? std::vector<Frame>() : look.stacks.frames_of(stacks.seen.front().stack);
}

std::vector<std::string> usual_places(const NodeLook& look, const SeenStacks& stacks) {
  return mapped(usual_frames(look, stacks),
                [](const Frame& frame) { return frame.function + ":" + std::to_string(frame.line); });
}

std::vector<std::string> still_functions(const NodeLook& look, const SeenStacks& stacks) {
  const std::vector<std::string> all = mapped(usual_frames(look, stacks), &Frame::function);
  return {all.end() - stacks.still_frames, all.end()};
}

void without_capabilities(const std::vector<int>& capabilities, const std::function<void()>& work) {
  std::async(std::launch::async, [&] {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
    __user_cap_data_struct sets[2] = {};
    syscall(SYS_capget, &header, sets);
    for (const int each : capabilities) sets[each / 32].effective &= ~(1U << each % 32);
    if (syscall(SYS_capset, &header, sets) != 0) throw std::runtime_error("cannot drop capabilities");
    work();
  }).get();
}

}  // namespace paceline::testing
