#include <unistd.h>

#include "base/text.h"
#include "race/transport/transport.h"

namespace paceline::race {
namespace {

constexpr int kThreadSerialized = 2;

/// The variables of `mpirun` tell its family even where torchrun's are set over them, as `paceline run` does.
std::vector<std::string> library_names() {
  if (environment_variable("OMPI_COMM_WORLD_RANK")) return {"libmpi.so.40", "libmpi.so"};
  const bool under_hydra =
      environment_variable("PMI_RANK") &&
      (environment_variable("MPI_LOCALRANKID") || !environment_variable("SLURM_STEP_NUM_TASKS"));
  if (under_hydra) return {"libmpich.so.12", "libmpi.so.12", "libmpi.so"};
  return {"libmpi.so.40", "libmpich.so.12", "libmpi.so.12", "libmpi.so"};
}

/// The folder in which the MPI launcher above this process is installed, unless that is the system's.
std::optional<fs::path> launcher_prefix() {
  for (std::int64_t pid = getppid(); pid > 1;) {
    const fs::path process = fs::path("/proc") / std::to_string(pid);
    std::error_code hidden;
    const fs::path program = fs::read_symlink(process / "exe", hidden);
    if (is_among(program.filename().string(), "orterun orted prterun prte prted hydra_pmi_proxy")) {
      const fs::path prefix = program.parent_path().parent_path();
      return prefix == "/usr" ? std::nullopt : std::optional(prefix);
    }
    pid = parse_integer(labelled_value(read_system_file(process / "status"), "PPid:")).value_or(0);
  }
  return std::nullopt;
}

/// The launcher's own come first. An MPI from conda or Spack is not on the library path, where another may
/// be.
std::vector<std::string> library_candidates() {
  if (const auto chosen = environment_variable("PACELINE_MPI_LIBRARY")) return {*chosen};
  std::vector<std::string> candidates;
  const std::vector<std::string> names = library_names();
  const auto prefix = launcher_prefix();
  for (const std::string& name : names) {
    for (const char* folder : {"lib", "lib64"}) {
      std::error_code absent;
      if (prefix && fs::exists(*prefix / folder / name, absent))
        candidates.push_back(*prefix / folder / name);
    }
  }
  candidates.insert(candidates.end(), names.begin(), names.end());
  return candidates;
}

template <typename... Arguments>
void call(const char* name, Arguments... arguments) {
  const int status = global_symbol<int(Arguments...)>(name)(arguments...);
  if (status != 0) throw RunError(std::string(name) + " failed with code " + std::to_string(status));
}

/// MPI has no 16-bit floating-point types.
template <Dtype kDtype>
void add_terms(void* terms, void* sums, const int* count, void* /*type*/) {
  add(kDtype, sums, sums, terms, static_cast<std::size_t>(*count));
}

}  // namespace

SharedLibrary load_mpi() { return SharedLibrary(library_candidates(), SharedLibrary::Scope::kGlobal); }

Mpi::Mpi(const rendezvous::Placement& placement) {
  const SharedLibrary library = load_mpi();
  const bool open_mpi = library.find<char>("ompi_mpi_comm_world") != nullptr;
  const auto constant = [&](const char* open_mpi_name, Handle mpich_value) {
    return open_mpi ? reinterpret_cast<Handle>(global_symbol<char>(open_mpi_name)) : mpich_value;
  };
  world_ = constant("ompi_mpi_comm_world", 0x44000000);
  byte_ = constant("ompi_mpi_byte", 0x4c00010d);
  short_ = constant("ompi_mpi_unsigned_short", 0x4c000204);
  float_ = constant("ompi_mpi_float", 0x4c00040a);
  in_place_ = open_mpi ? 1 : ~Handle{0};

  int threads = 0;
  call<int*, char***, int, int*>("MPI_Init_thread", nullptr, nullptr, kThreadSerialized, &threads);
  if (threads < kThreadSerialized) throw RunError(library.name() + " cannot be called from a second thread");
  int ranks = 0;
  call("MPI_Comm_size", world_, &ranks);
  if (ranks != placement.ranks) {
    throw RunError("the launcher started " + std::to_string(placement.ranks) + " ranks, but " +
                   library.name() + " sees " + std::to_string(ranks) +
                   ": start them with that library's mpirun or with srun --mpi=pmix, or name the launcher's "
                   "library in PACELINE_MPI_LIBRARY");
  }
  int rank = 0;
  call("MPI_Comm_rank", world_, &rank);
  if (rank != placement.rank)
    throw RunError("MPI numbers the ranks otherwise than the launcher's variables do");

  const auto sum_of = [&](Dtype dtype) { return &sums_[static_cast<std::size_t>(dtype)]; };
  constexpr int kCommutes = 1;
  call("MPI_Op_create", &add_terms<Dtype::kBfloat16>, kCommutes, sum_of(Dtype::kBfloat16));
  call("MPI_Op_create", &add_terms<Dtype::kFloat16>, kCommutes, sum_of(Dtype::kFloat16));
  *sum_of(Dtype::kFloat32) = constant("ompi_mpi_op_sum", 0x58000003);
}

void Mpi::finalize() { call("MPI_Finalize"); }

rendezvous::Endpoint Mpi::broadcast(const rendezvous::Endpoint& endpoint) const {
  struct {
    std::array<char, 256> address{};
    int port = 0;
  } message;
  endpoint.address.copy(message.address.data(), message.address.size() - 1);
  message.port = endpoint.port;
  call("MPI_Bcast", static_cast<void*>(&message), static_cast<int>(sizeof message), byte_, 0, world_);
  return {message.address.data(), message.port};
}

void Mpi::run(const Collective& collective, void* /*stream*/) {
  const auto& [operation, dtype, input, output, elements] = collective;
  const Handle type = dtype == Dtype::kFloat32 ? float_ : short_;
  const Handle sum = sums_[static_cast<std::size_t>(dtype)];
  const int count = static_cast<int>(elements);
  if (operation == Operation::kAllReduce) {
    call("MPI_Allreduce", in_place_, output, count, type, sum, world_);
  } else if (operation == Operation::kReduceScatter) {
    call("MPI_Reduce_scatter_block", input, output, count, type, sum, world_);
  } else {
    const char* name = operation == Operation::kAllGather ? "MPI_Allgather" : "MPI_Alltoall";
    call(name, input, count, type, output, count, type, world_);
  }
}

}  // namespace paceline::race
