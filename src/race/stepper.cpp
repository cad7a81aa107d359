#include "race/stepper.h"

#include <cstring>
#include <utility>

#include "base/units.h"

namespace paceline::race {

Stepper::Stepper(const Plan& plan, int rank, std::uint64_t seed, const std::vector<Fault>& faults,
                 Device& device, Pulse& pulse)
    : plan_(plan),
      rank_(rank),
      device_(device),
      pulse_(pulse),
      copy_stream_(plan.config.same_stream_mode ? Stream::kExchange : Stream::kCopy),
      buffers_(allocate_buffers(plan, device)),
      load_(plan, device),
      payloads_(plan, rank, seed),
      injector_(plan, payloads_, device, faults, rank),
      checker_(plan, payloads_, device, pulse) {
  for (const Payloads::Pool pool : {Payloads::kCopies, Payloads::kTerms}) {
    const Bytes bytes = payloads_.pool(pool);
    pools_on_device_[pool] = bytes.data();
    if (plan.hardware == Hardware::kCpu) continue;
    std::byte* copy = device.allocate(bytes.size(), Memory::kDevice);
    device.copy(Stream::kMain, copy, bytes.data(), bytes.size());
    pools_on_device_[pool] = copy;
  }
  if (checks_compute(plan.config)) {
    std::byte* result = device.allocate(load_.result_bytes(), Memory::kPinned);
    device.copy(Stream::kMain, result, load_.forward(0), load_.result_bytes());
    drain();
    payloads_.set_computed({result, load_.result_bytes()});
  }
  drain();
}

std::map<int, Stepper::Buffers> Stepper::allocate_buffers(const Plan& plan, Device& device) {
  std::map<int, Buffers> all;
  for (int index = 0; index < static_cast<int>(plan.tasks.size()); ++index) {
    const Task& task = plan.task(index);
    const bool is_batch = task.operation == Operation::kH2d;
    for (int turn = 0; turn < (is_batch && plan.config.h2d_prefetch ? 2 : 1); ++turn) {
      Buffers& buffers = all[task.buffers + turn];
      if (buffers.output != nullptr) continue;
      buffers.input = buffers.output = device.allocate(plan.bytes(index, Part::kOutput), Memory::kDevice);
      if (is_batch) {
        const Memory memory = plan.config.pin_memory ? Memory::kPinned : Memory::kPageable;
        buffers.input = device.allocate(plan.chunk_bytes(index), memory);
      } else if (is_collective(task.operation) && task.operation != Operation::kAllReduce) {
        buffers.input = device.allocate(plan.bytes(index, Part::kInput), Memory::kDevice);
      }
    }
  }
  return all;
}

Stepper::Buffers& Stepper::buffers_of(std::int64_t iteration, int task) {
  const bool alternates = task == Plan::kBatchTask && plan_.config.h2d_prefetch;
  return buffers_.at(plan_.task(task).buffers + (alternates ? static_cast<int>(iteration % 2) : 0));
}

void Stepper::drain() {
  const Event done = device_.record(Stream::kMain);
  const Waiting waiting(pulse_);
  device_.synchronize(done);
}

void Stepper::start_batch(std::int64_t iteration) {
  injector_.disturb(iteration, Operation::kH2d);
  Buffers& buffers = buffers_of(iteration, Plan::kBatchTask);
  const Bytes batch = payloads_.at({iteration, Plan::kBatchTask, Part::kOutput, rank_});
  device_.fill(Stream::kMain, buffers.output, kPoison, batch.size());
  device_.wait(copy_stream_, device_.record(Stream::kMain));
  std::memcpy(buffers.input, batch.data(), batch.size());
  device_.copy(copy_stream_, buffers.output, buffers.input, batch.size());
  buffers.done = device_.record(copy_stream_);
}

void Stepper::start(std::int64_t iteration, int task, Operation operation, Transport& transport) {
  injector_.disturb(iteration, operation);
  Buffers& buffers = buffers_of(iteration, task);
  const bool in_place = plan_.task(task).operation == Operation::kAllReduce;
  if (!in_place) device_.fill(Stream::kMain, buffers.output, kPoison, plan_.bytes(task, Part::kOutput));
  if (operation == Operation::kCompute) {
    load_.forward(*plan_.task(task).layer, buffers.output);
    return;
  }

  const Place input{iteration, task, Part::kInput, rank_};
  std::byte* to = buffers.input;
  for (Place place = input; place.chunk < plan_.chunks(task, Part::kInput); ++place.chunk) {
    const auto [pool, offset] = payloads_.window(place);
    device_.copy(Stream::kMain, to, pools_on_device_[pool] + offset, plan_.chunk_bytes(task));
    to += plan_.chunk_bytes(task);
  }
  injector_.damage(Side::kSender, input, operation, buffers.input);
  if (in_place) checker_.check(input, buffers.input);
  injector_.damage(Side::kLink, input, operation, buffers.input);

  device_.wait(Stream::kExchange, device_.record(Stream::kMain));
  const Collective collective{plan_.task(task).operation, plan_.config.dtype, buffers.input, buffers.output,
                              plan_.task(task).elements};
  ++pulse_.collectives_issued;
  device_.launch(Stream::kExchange,
                 [&transport, collective](void* stream) { transport.run(collective, stream); });
  buffers.done = device_.record(Stream::kExchange);
}

void Stepper::finish(std::int64_t iteration, int task, Operation operation) {
  Buffers& buffers = buffers_of(iteration, task);
  if (buffers.done) device_.wait(Stream::kMain, std::exchange(buffers.done, nullptr));
  const Place output{iteration, task, Part::kOutput, rank_};
  injector_.damage(Side::kReceiver, output, operation, buffers.output);
  checker_.check(output, buffers.output);

  // A send buffer is read afterwards where it can be, so that nothing stands between its fill and its use.
  if (is_collective(operation) && buffers.input != buffers.output) {
    const Place input{iteration, task, Part::kInput, rank_};
    injector_.mend(input, buffers.input);
    checker_.check(input, buffers.input);
  }
}

double Stepper::step(std::int64_t iteration, Transport& transport) {
  const double began = monotonic_seconds();
  if (iteration == 0 || !plan_.config.h2d_prefetch) start_batch(iteration);
  for (const auto& [kind, index] : plan_.actions) {
    switch (kind) {
      case Action::Kind::kStart:
        start(iteration, index, plan_.task(index).operation, transport);
        break;
      case Action::Kind::kFinish:
        finish(iteration, index, plan_.task(index).operation);
        break;
      case Action::Kind::kPrefetch:
        if (iteration + 1 < plan_.iterations) start_batch(iteration + 1);
        break;
      case Action::Kind::kForward:
        load_.forward(index);
        break;
      case Action::Kind::kBackward:
        load_.backward(index);
        break;
      case Action::Kind::kOptimize:
        load_.optimize(index);
        break;
    }
  }
  drain();
  return monotonic_seconds() - began;
}

void Stepper::follow_up(std::int64_t iteration, Operation operation, Transport& transport) {
  for (int task = plan_.first_follow_up; task < static_cast<int>(plan_.tasks.size()); ++task) {
    start(iteration, task, operation, transport);
    // Some faults show only under load.
    if (plan_.config.simulate_compute) load_.forward(0);
    finish(iteration, task, operation);
  }
  drain();
}

}  // namespace paceline::race
