#include "race/stepper.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/units.h"
#include "stats/random.h"

namespace paceline::race {
namespace {

/// A prime, so that the columns of a matrix that repeats the tile still differ.
constexpr std::size_t kTileElements = 32'749;

}  // namespace

Stepper::Stepper(const Schedule& schedule, int rank, std::uint64_t seed, const std::vector<Fault>& faults,
                 Device& device, Pulse& pulse)
    : schedule_(schedule),
      rank_(rank),
      device_(device),
      pulse_(pulse),
      copy_stream_(schedule.config.same_stream_mode ? Stream::kExchange : Stream::kCopy),
      buffers_(allocate_buffers(schedule, device)),
      load_(schedule, device),
      payloads_(schedule, rank, seed),
      injector_(schedule, payloads_, device, faults, rank),
      checker_(schedule, payloads_, device, pulse) {
  for (const Payloads::Pool pool : {Payloads::kCopies, Payloads::kTerms}) {
    const Bytes bytes = payloads_.pool(pool);
    pools_on_device_[pool] = bytes.data();
    if (schedule.hardware == Hardware::kCpu) continue;
    std::byte* copy = device.allocate(bytes.size(), Memory::kDevice);
    device.copy(Stream::kMain, copy, bytes.data(), bytes.size());
    pools_on_device_[pool] = copy;
  }
  if (checks_compute(schedule.config)) {
    std::byte* result = device.allocate(load_.result_bytes(), Memory::kPinned);
    device.copy(Stream::kMain, result, load_.forward(0), load_.result_bytes());
    drain();
    payloads_.set_computed({result, load_.result_bytes()});
  }
  drain();
}

std::map<int, Stepper::Buffers> Stepper::allocate_buffers(const Schedule& schedule, Device& device) {
  std::map<int, Buffers> all;
  for (int index = 0; index < static_cast<int>(schedule.tasks.size()); ++index) {
    const Task& task = schedule.task(index);
    const bool is_batch = task.operation == Operation::kH2d;
    for (int turn = 0; turn < (is_batch && schedule.config.h2d_prefetch ? 2 : 1); ++turn) {
      Buffers& buffers = all[task.buffers + turn];
      if (buffers.output != nullptr) continue;
      buffers.input = buffers.output = device.allocate(schedule.bytes(index, Part::kOutput), Memory::kDevice);
      if (is_batch) {
        const Memory memory = schedule.config.pin_memory ? Memory::kPinned : Memory::kPageable;
        buffers.input = device.allocate(schedule.chunk_bytes(index), memory);
      } else if (is_collective(task.operation) && task.operation != Operation::kAllReduce) {
        buffers.input = device.allocate(schedule.bytes(index, Part::kInput), Memory::kDevice);
      }
    }
  }
  return all;
}

Stepper::Buffers& Stepper::buffers_of(std::int64_t iteration, int task) {
  const bool alternates = task == Schedule::kBatchTask && schedule_.config.h2d_prefetch;
  return buffers_.at(schedule_.task(task).buffers + (alternates ? static_cast<int>(iteration % 2) : 0));
}

void Stepper::drain() {
  const Event done = device_.record(Stream::kMain);
  const Waiting waiting(pulse_);
  device_.synchronize(done);
}

void Stepper::start_batch(std::int64_t iteration) {
  injector_.disturb(iteration, Operation::kH2d);
  Buffers& buffers = buffers_of(iteration, Schedule::kBatchTask);
  const Bytes batch = payloads_.at({iteration, Schedule::kBatchTask, Part::kOutput, rank_});
  device_.fill(Stream::kMain, buffers.output, kPoison, batch.size());
  device_.wait(copy_stream_, device_.record(Stream::kMain));
  std::memcpy(buffers.input, batch.data(), batch.size());
  device_.copy(copy_stream_, buffers.output, buffers.input, batch.size());
  buffers.done = device_.record(copy_stream_);
}

void Stepper::start(std::int64_t iteration, int task, Operation operation, Transport& transport) {
  injector_.disturb(iteration, operation);
  Buffers& buffers = buffers_of(iteration, task);
  const bool in_place = schedule_.task(task).operation == Operation::kAllReduce;
  if (!in_place) device_.fill(Stream::kMain, buffers.output, kPoison, schedule_.bytes(task, Part::kOutput));
  if (operation == Operation::kCompute) {
    load_.forward(*schedule_.task(task).layer, buffers.output);
    return;
  }

  const Place input{iteration, task, Part::kInput, rank_};
  std::byte* to = buffers.input;
  for (Place place = input; place.chunk < schedule_.chunks(task, Part::kInput); ++place.chunk) {
    const auto [pool, offset] = payloads_.window(place);
    device_.copy(Stream::kMain, to, pools_on_device_[pool] + offset, schedule_.chunk_bytes(task));
    to += schedule_.chunk_bytes(task);
  }
  injector_.damage(Side::kSender, input, operation, buffers.input);
  if (in_place) checker_.check(input, buffers.input);
  injector_.damage(Side::kLink, input, operation, buffers.input);

  device_.wait(Stream::kExchange, device_.record(Stream::kMain));
  const Collective collective{schedule_.task(task).operation, schedule_.config.dtype, buffers.input,
                              buffers.output, schedule_.task(task).elements};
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
  if (iteration == 0 || !schedule_.config.h2d_prefetch) start_batch(iteration);
  for (const auto& [kind, index] : schedule_.actions) {
    switch (kind) {
      case Action::Kind::kStart:
        start(iteration, index, schedule_.task(index).operation, transport);
        break;
      case Action::Kind::kFinish:
        finish(iteration, index, schedule_.task(index).operation);
        break;
      case Action::Kind::kPrefetch:
        if (iteration + 1 < schedule_.iterations) start_batch(iteration + 1);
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
  for (int task = schedule_.first_follow_up; task < static_cast<int>(schedule_.tasks.size()); ++task) {
    start(iteration, task, operation, transport);
    // Some faults show only under load.
    if (schedule_.config.simulate_compute) load_.forward(0);
    finish(iteration, task, operation);
  }
  drain();
}

Load::Load(const Schedule& schedule, Device& device) : schedule_(schedule), device_(device) {
  if (schedule.model.products.empty()) return;
  const Dtype dtype = schedule.config.dtype;
  const std::size_t width = width_of(dtype);
  std::size_t activation_bytes = 0;
  for (const Shape& shape : schedule.model.products) {
    activation_bytes = std::max(activation_bytes, area(shape.m, shape.k) * width);
    weight_bytes_ = std::max(weight_bytes_, area(shape.k, shape.n) * width);
    result_bytes_ += area(shape.m, shape.n) * width;
  }

  // Random operands draw more power than constant ones, as real training does.
  stats::Random random(0);
  std::vector<float> numbers(kTileElements);
  for (float& number : numbers) number = static_cast<float>(2 * random.uniform() - 1);
  tile_ = device.allocate(kTileElements * width, Memory::kPinned);
  from_floats(dtype, numbers.data(), tile_, kTileElements);

  const int layers = schedule.config.shared_layer_weights ? 1 : schedule.model.layers;
  activations_ = random_matrices(activation_bytes);
  weights_ = random_matrices(weight_bytes_ * static_cast<std::size_t>(layers));
  scratch_ = device.allocate(result_bytes_, Memory::kDevice);
  if (schedule.config.optimizer != Optimizer::kNone) {
    optimizer_state_ = device.allocate(weight_bytes_, Memory::kDevice);
  }
}

std::byte* Load::random_matrices(std::size_t bytes) {
  std::byte* block = device_.allocate(bytes, Memory::kDevice);
  std::size_t filled = std::min(bytes, kTileElements * width_of(schedule_.config.dtype));
  device_.copy(Stream::kMain, block, tile_, filled);
  for (; filled < bytes; filled *= 2) {
    device_.copy(Stream::kMain, block + filled, block, std::min(filled, bytes - filled));
  }
  return block;
}

std::byte* Load::weights(int layer) const {
  return weights_ +
         (schedule_.config.shared_layer_weights ? 0 : weight_bytes_ * static_cast<std::size_t>(layer));
}

const std::byte* Load::forward(int layer, std::byte* results) {
  if (results == nullptr) results = scratch_;
  std::byte* next = results;
  for (const auto& [m, n, k] : schedule_.model.products) {
    const float scale = 1 / std::sqrt(static_cast<float>(k));
    device_.multiply(schedule_.config.dtype, {m, n, k, scale, activations_, weights(layer), next});
    next += area(m, n) * width_of(schedule_.config.dtype);
  }
  return results;
}

void Load::backward(int layer) {
  forward(layer);
  // A real backward pass also finds the gradient of the weights.
  if (schedule_.config.real_backward) forward(layer);
}

void Load::optimize(int layer) {
  // An optimizer is bound by memory: one pass over the weights for each moment that it keeps.
  const Optimizer optimizer = schedule_.config.optimizer;
  for (int pass = 0; pass < (optimizer == Optimizer::kSgd ? 1 : 2); ++pass) {
    device_.copy(Stream::kMain, optimizer_state_, weights(layer), weight_bytes_);
  }
  if (optimizer == Optimizer::kShampoo) forward(layer);
}

}  // namespace paceline::race
