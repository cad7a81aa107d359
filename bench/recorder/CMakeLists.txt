pkg_check_modules(bench_open_mpi REQUIRED IMPORTED_TARGET ompi-c)
add_executable(recorder_bench_loop loop.cpp)
target_compile_definitions(recorder_bench_loop PRIVATE OMPI_SKIP_MPICXX)
target_link_libraries(recorder_bench_loop PRIVATE PkgConfig::bench_open_mpi)

paceline_benchmark(recorder_bench SOURCES recorder_bench.cpp LINK paceline_trace
  NEEDS recorder_bench_loop paceline-recorder)
target_compile_definitions(recorder_bench PRIVATE LOOP_PROGRAM="$<TARGET_FILE:recorder_bench_loop>")
