set(programs ${PROJECT_BINARY_DIR}/test-programs/recorder)

# recorder_program(NAME SOURCES...) is a program to be traced, which knows nothing of Paceline but its C header.
function(recorder_program name)
  add_executable(recorder_${name} ${ARGN})
  target_include_directories(recorder_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src/recorder/include)
  target_link_libraries(recorder_${name} PRIVATE Threads::Threads)
  set_target_properties(recorder_${name} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${programs})
endfunction()

pkg_check_modules(open_mpi REQUIRED IMPORTED_TARGET ompi-c)
pkg_check_modules(mpich REQUIRED mpich)
recorder_program(open_mpi programs/mpi.c)
target_link_libraries(recorder_open_mpi PRIVATE PkgConfig::open_mpi)
recorder_program(mpich programs/mpi.c)
target_include_directories(recorder_mpich SYSTEM PRIVATE ${mpich_INCLUDE_DIRS})
find_library(MPICH_LIBRARY NAMES mpich mpi HINTS ${mpich_LIBRARY_DIRS} REQUIRED)
target_link_libraries(recorder_mpich PRIVATE ${MPICH_LIBRARY})
# GCC takes MPICH's MPI_STATUSES_IGNORE for an array of no length.
target_compile_options(recorder_mpich PRIVATE $<$<C_COMPILER_ID:GNU>:-Wno-stringop-overflow>)

recorder_program(annotated programs/annotated.c)
recorder_program(emptied programs/emptied.c)
recorder_program(cut_under_mpi programs/cut_under_mpi.c)
target_link_libraries(recorder_cut_under_mpi PRIVATE PkgConfig::open_mpi)

# One NCCL program, reaching the library in three ways.
add_library(recorder_nccl_code OBJECT programs/nccl.c)
set_target_properties(recorder_nccl_code PROPERTIES POSITION_INDEPENDENT_CODE ON)
recorder_program(nccl_linked $<TARGET_OBJECTS:recorder_nccl_code>)
target_link_libraries(recorder_nccl_linked PRIVATE recorder_stand_in)
recorder_program(nccl_static $<TARGET_OBJECTS:recorder_nccl_code> $<TARGET_OBJECTS:recorder_stand_in_code>)
add_library(recorder_nccl_extension MODULE $<TARGET_OBJECTS:recorder_nccl_code>)
target_link_libraries(recorder_nccl_extension PRIVATE recorder_stand_in_amd)
set_target_properties(recorder_nccl_extension PROPERTIES OUTPUT_NAME extension LIBRARY_OUTPUT_DIRECTORY ${programs})

paceline_test_library(recorder_test_support SOURCES traced.cpp made_file.cpp PUBLIC paceline_trace)

set(tracer paceline paceline-recorder paceline-telemetry)
paceline_test(recorder_program_test program SOURCES mpi_test.cpp nccl_test.cpp process_test.cpp
  LINK recorder_test_support
  NEEDS ${tracer} recorder_open_mpi recorder_mpich recorder_annotated recorder_nccl_linked recorder_nccl_static
    recorder_nccl_extension)
paceline_test(recorder_signals_test program SOURCES signals_test.cpp LINK recorder_test_support
  NEEDS ${tracer} paceline-agent recorder_emptied recorder_cut_under_mpi recorder_stand_in)
paceline_test(recorder_extended_test extended SOURCES extended_test.cpp real_nccl_test.cpp
  LINK recorder_test_support pretend_gpu_bed paceline_agent NEEDS ${tracer} paceline-agent recorder_mpich)
paceline_test(traced_pytorch_test extended SOURCES torch/*_test.cpp LINK pretend_gpu_bed
  NEEDS paceline paceline-recorder stand_in_torch_cuda)
