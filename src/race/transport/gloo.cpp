#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>
#include <sched.h>

#include <algorithm>

#include "base/process.h"
#include "base/text.h"
#include "race/transport/transport.h"
#include "recorder/include/paceline.h"

namespace paceline::race {
namespace {

/// GlooStore lets Gloo do its rendezvous through the ranks' store.
class GlooStore : public gloo::rendezvous::Store {
 public:
  explicit GlooStore(rendezvous::Team& team) : team_(team) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    team_.store().set(team_.key("gloo/" + key), {data.data(), data.size()});
  }

  std::vector<char> get(const std::string& key) override {
    const std::string value = team_.store().get(team_.key("gloo/" + key));
    return {value.begin(), value.end()};
  }

  using gloo::rendezvous::Store::wait;
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) get(key);
  }

 private:
  rendezvous::Team& team_;
};

paceline_operation traced(Operation operation) {
  if (operation == Operation::kAllReduce) return PACELINE_ALL_REDUCE;
  if (operation == Operation::kAllGather) return PACELINE_ALL_GATHER;
  return operation == Operation::kReduceScatter ? PACELINE_REDUCE_SCATTER : PACELINE_ALL_TO_ALL;
}

paceline_type traced(Dtype dtype) {
  if (dtype == Dtype::kFloat32) return PACELINE_FLOAT32;
  return dtype == Dtype::kFloat16 ? PACELINE_FLOAT16 : PACELINE_BFLOAT16;
}

/// Gloo is the CPU transport that needs no MPI.
class Gloo : public Transport {
 public:
  Gloo(rendezvous::Team& team, const std::string& address, double patience)
      : context_(std::make_shared<gloo::rendezvous::Context>(team.rank(), team.size())),
        communicator_(paceline_declare_communicator("gloo", team.rank(), team.size(), nullptr)) {
    gloo::transport::tcp::attr where;
    if (const auto interfaces = environment_variable("GLOO_SOCKET_IFNAME")) {
      where.iface = split(*interfaces, ',').front();
    } else {
      where.hostname = address;
    }
    std::shared_ptr<gloo::transport::Device> device = gloo::transport::tcp::CreateDevice(where);
    // The watchdog keeps the time. This limit is only a last resort.
    context_->setTimeout(std::chrono::seconds(static_cast<int>(std::min(2 * patience, 2e6))));
    GlooStore store(team);
    context_->connectFullMesh(store, device);
  }

  void run(const Collective& collective, void* /*stream*/) override {
    paceline_operation_begin(communicator_, traced(collective.operation), collective.elements,
                             traced(collective.dtype),
                             is_sum(collective.operation) ? PACELINE_SUM : PACELINE_NO_REDUCTION, 0);
    try {
      if (collective.dtype == Dtype::kFloat32) {
        run_as<float>(collective);
      } else {
        run_as<std::uint16_t>(collective);
      }
    } catch (...) {
      paceline_operation_end(1);
      throw;
    }
    paceline_operation_end(0);
  }

 private:
  template <typename Element>
  void run_as(const Collective& collective) {
    auto* input = static_cast<Element*>(collective.input);
    auto* output = static_cast<Element*>(collective.output);
    const Dtype dtype = collective.dtype;
    const std::size_t chunk = collective.elements;
    const std::size_t whole = chunk * static_cast<std::size_t>(context_->size);
    if (collective.operation == Operation::kAllReduce) {
      gloo::AllreduceOptions options(context_);
      options.setOutput(output, chunk);
      options.setReduceFunction([dtype](void* sum, const void* left, const void* right, std::size_t count) {
        add(dtype, sum, left, right, count);
      });
      gloo::allreduce(options);
    } else if (collective.operation == Operation::kAllGather) {
      gloo::AllgatherOptions options(context_);
      options.setInput(input, chunk);
      options.setOutput(output, whole);
      gloo::allgather(options);
    } else if (collective.operation == Operation::kAllToAll) {
      all_to_all(input, output, whole);
    } else {
      // Gloo's own reduce-scatter gives wrong sums when it is repeated on 3, 5 or 6 ranks.
      scratch_.resize(std::max(scratch_.size(), whole * sizeof(Element)));
      auto* terms = reinterpret_cast<Element*>(scratch_.data());
      all_to_all(input, terms, whole);
      for (std::size_t at = chunk; at < whole; at += chunk) {
        add(dtype, output, at == chunk ? terms : output, terms + at, chunk);
      }
    }
  }

  template <typename Element>
  void all_to_all(Element* input, Element* output, std::size_t elements) {
    gloo::AlltoallOptions options(context_);
    options.setInput(input, elements);
    options.setOutput(output, elements);
    gloo::alltoall(options);
  }

  std::shared_ptr<gloo::rendezvous::Context> context_;
  paceline_communicator communicator_;
  std::vector<std::byte> scratch_;
};

}  // namespace

std::unique_ptr<Transport> connect_gloo(rendezvous::Team& team, const std::string& address, double patience) {
  return std::make_unique<Gloo>(team, address, patience);
}

void schedule_for_gloo() {
  const sched_param priority{};
  sched_setscheduler(0, SCHED_BATCH, &priority);
}

}  // namespace paceline::race
