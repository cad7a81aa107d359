#include "recorder/mpi/library.h"

#include <cstring>
#include <iterator>

namespace paceline::recorder::mpi {

Mpi library;

namespace {

ResetOnFork reset_library(library);

/// A program that is not position-independent holds its own copy of each of these objects.
Handle open_mpi_object(const char* name) {
  void* found = global_symbol(name);
  return address_of(found != nullptr ? found : library_symbol(Family::kMpi, 0, name));
}

/// MPICH can also be built for the standard ABI of MPI 5, whose handles differ.
bool is_of_mpich_family() {
  void* get_version = library_symbol(Family::kMpi, 0, "PMPI_Get_library_version");
  Dl_info place;
  if (get_version == nullptr || dladdr(get_version, &place) == 0 ||
      std::strstr(place.dli_fname, "mpi_abi") != nullptr)
    return false;
  static char version[8192];
  int length = 0;
  if (Real{get_version}(version, &length) != 0) return false;
  return std::strstr(version, "MPICH") != nullptr || std::strstr(version, "MVAPICH") != nullptr ||
         std::strstr(version, "Intel(R) MPI") != nullptr;
}

void use_open_mpi() {
  library.handle_mask = ~Handle{0};
  library.world = open_mpi_object("ompi_mpi_comm_world");
  library.self = open_mpi_object("ompi_mpi_comm_self");
  library.null_communicator = open_mpi_object("ompi_mpi_comm_null");
  library.null_type = open_mpi_object("ompi_mpi_datatype_null");
  library.in_place = 1;
  library.ignored_status = 0;
  library.status_size = 24;
  library.any_source = -1;
  library.no_process = -2;
  library.own_root = -4;
  library.cartesian = 1;
  library.graph = 2;
}

void use_mpich() {
  library.is_mpich = true;
  library.handle_mask = 0xffffffff;
  library.world = 0x44000000;
  library.self = 0x44000001;
  library.null_communicator = 0x04000000;
  library.null_type = 0x0c000000;
  library.in_place = ~std::uintptr_t{0};
  library.ignored_status = 1;
  library.status_size = 20;
  library.any_source = -2;
  library.no_process = -1;
  library.own_root = -3;
  library.cartesian = 2;
  library.graph = 1;
}

bool find_functions() {
  bool found_all = true;
  const auto find = [&](Real& function, const char* name) {
    function.address = library_symbol(Family::kMpi, 0, name);
    found_all = found_all && function.address != nullptr;
  };
  find(library.type_size, "PMPI_Type_size_x");
  find(library.comm_rank, "PMPI_Comm_rank");
  find(library.comm_size, "PMPI_Comm_size");
  find(library.comm_test_inter, "PMPI_Comm_test_inter");
  find(library.comm_group, "PMPI_Comm_group");
  find(library.comm_remote_group, "PMPI_Comm_remote_group");
  find(library.group_size, "PMPI_Group_size");
  find(library.group_translate_ranks, "PMPI_Group_translate_ranks");
  find(library.group_free, "PMPI_Group_free");
  find(library.topo_test, "PMPI_Topo_test");
  find(library.cartdim_get, "PMPI_Cartdim_get");
  find(library.cart_shift, "PMPI_Cart_shift");
  find(library.graph_neighbors_count, "PMPI_Graph_neighbors_count");
  find(library.dist_graph_neighbors_count, "PMPI_Dist_graph_neighbors_count");
  return found_all;
}

Handle handle_for(const MpiConstant& constant) {
  return library.is_mpich ? constant.mpich : open_mpi_object(constant.open_mpi);
}

template <typename T>
T field_at(const void* status, std::size_t offset) {
  T value;
  std::memcpy(&value, static_cast<const char*>(status) + offset, sizeof(T));
  return value;
}

}  // namespace

bool recognise_library() {
  if (library_symbol(Family::kMpi, 0, "ompi_mpi_comm_world") != nullptr) {
    use_open_mpi();
  } else if (is_of_mpich_family()) {
    use_mpich();
  } else {
    return false;
  }
  return find_functions();
}

void learn_constants() {
  // MPICH has the size in the handle. Asking it about a Fortran type that it was built without would be an
  // error.
  constexpr std::size_t kFirstFortranType = 31;
  static_assert(std::string_view(kMpiTypes[kFirstFortranType].name) == "MPI_INTEGER");
  for (std::size_t index = 0; index < std::size(kMpiTypes); ++index) {
    const Handle type = handle_for(kMpiTypes[index]);
    const std::uint64_t size =
        library.is_mpich && index >= kFirstFortranType ? type >> 8 & 0xff : derived_type_size(type);
    if (size > 0) library.types.set(type, static_cast<std::uint32_t>(size << 8 | (index + 1)));
  }
  for (std::size_t index = 0; index < std::size(kMpiReductions); ++index) {
    if (const Handle reduction = handle_for(kMpiReductions[index]))
      library.reductions.set(reduction, static_cast<std::uint8_t>(index + 1));
  }
}

std::uint64_t derived_type_size(Handle type) {
  std::int64_t size = 0;
  // The program's own call is the one to report a null type.
  if (type == 0 || type == library.null_type || library.type_size(type, &size) != 0 || size < 0) return 0;
  return size;
}

Status read_status(const void* status) {
  if (!library.is_mpich) {
    return {.source = field_at<int>(status, 0),
            .tag = field_at<int>(status, 4),
            .bytes = field_at<std::uint64_t>(status, 16),
            .cancelled = field_at<int>(status, 12) != 0};
  }
  const std::uint64_t high_and_cancelled = field_at<std::uint32_t>(status, 4);
  return {.source = field_at<int>(status, 8),
          .tag = field_at<int>(status, 12),
          .bytes = (high_and_cancelled >> 1 << 32) | field_at<std::uint32_t>(status, 0),
          .cancelled = (high_and_cancelled & 1) != 0};
}

}  // namespace paceline::recorder::mpi
