#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "base/unicode.h"
#include "trace/readers/native/records.h"

namespace paceline::trace::native {

using namespace recorder;

void StackReader::add(const Record& record) {
  if (record.kind == RecordKind::kSample) {
    head_ = record;
    addresses_.clear();
    return;
  }
  // The ring may have lost the start of this sample.
  if (addresses_.size() >= head_.count) return;
  Frames frames;
  std::memcpy(&frames, &record, sizeof(frames));
  const std::size_t count = std::min<std::uint64_t>(kFramesInRecord, head_.count - addresses_.size());
  addresses_.insert(addresses_.end(), frames.addresses, frames.addresses + count);
  if (addresses_.size() == head_.count) add_sample();
}

std::string StackReader::function_at(const LoadedModule& module, std::uint64_t address) {
  const recorder::Module& facts = module.facts;
  const std::string build_id(
      facts.build_id, facts.build_id + std::min<std::size_t>(facts.build_id_size, sizeof(facts.build_id)));
  const auto [file, is_new] = symbols_.try_emplace({module.path, build_id});
  std::shared_ptr<inspect::native::Binary>& binary = file->second;
  if (is_new) binary = inspect::native::Binary::open(module.path);
  if (is_new && binary != nullptr && !build_id.empty() && binary->build_id() != build_id) binary = nullptr;
  if (is_new && binary == nullptr && module.path.starts_with('/')) {  // The kernel's own library has no file.
    process_.table.warn(
        printable(module.path) +
        " is missing here or has changed since the job ran, so its sampled functions have no names");
  }
  return binary != nullptr ? binary->function_at(address) : std::string();
}

const StackReader::Place& StackReader::place_of(std::uint64_t address) {
  const auto [found, is_new] = places_.try_emplace(address);
  if (!is_new) return found->second;
  const std::vector<LoadedModule>& modules = process_.file.modules();
  const auto holds = [&](const LoadedModule& module) {
    return address >= module.facts.start && address < module.facts.end;
  };
  Names& names = process_.table.names;
  const auto module = std::ranges::find_if(modules, holds);
  // Two libraries that were loaded in turn at this address cannot be told apart.
  const auto is_rival = [&](const LoadedModule& other) { return holds(other) && other.path != module->path; };
  if (module == modules.end() || std::any_of(module + 1, modules.end(), is_rival))
    return found->second = {names.intern(fmt::format("{:#x}", address))};
  const std::string file_name = fs::path(module->path).filename().string();
  const std::uint64_t offset = address - module->facts.bias;
  const std::string function = function_at(*module, offset);
  return found->second = {
             names.intern(function.empty() ? fmt::format("{}+{:#x}", file_name, offset) : function),
             names.intern(file_name), module->is_recorder};
}

void StackReader::add_sample() {
  const bool shows_recorder = process_.options.internal_frames || process_.file.has(kShowTracerFrames);
  std::uint32_t frame = StackFrame::kNoCaller;
  for (std::size_t depth = addresses_.size(); depth-- > 0;) {
    // All but the innermost are return addresses, which may lie just past the function that called.
    const Place& place = place_of(addresses_[depth] - (depth == 0 ? 0 : 1));
    if (shows_recorder || !place.is_recorder)
      frame = process_.table.frame_id({place.function, place.module, frame});
  }
  if (frame != StackFrame::kNoCaller)
    samples_.push_back({head_.peer, {process_.clock.time(head_.begin), frame}});
}

void StackReader::finish() {
  const int rank = process_.placement.rank;
  for (auto& [thread, sample] : samples_) {
    sample.track = process_.track(rank, TrackKind::kThread, thread, "thread");
    process_.table.rank(rank).stack_samples.push_back(sample);
  }
  std::ranges::stable_sort(process_.table.rank(rank).stack_samples, {}, &StackSample::time);
}

}  // namespace paceline::trace::native
