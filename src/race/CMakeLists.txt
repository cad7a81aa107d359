add_subdirectory(settings)
paceline_library(paceline_race PUBLIC paceline_race_settings paceline_rendezvous paceline_stats
  PRIVATE fmt::fmt-header-only ${CMAKE_DL_LIBS})
# These files loop over whole buffers, which GCC 12 vectorises only at -O3.
set_source_files_properties(numbers.cpp payloads.cpp PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
# A fused multiply-add in only one of two loops would make a healthy CPU's results differ from the expected ones.
set_source_files_properties(checks/cpu_exercises.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-ffp-contract=off" SKIP_PRECOMPILE_HEADERS ON)
paceline_embed(paceline_race ${CMAKE_CURRENT_SOURCE_DIR}/checks/kernels.ptx)
paceline_embed(paceline_race ${CMAKE_CURRENT_SOURCE_DIR}/checks/kernels.hip)

add_executable(paceline-race main.cpp)
target_link_libraries(paceline-race PRIVATE paceline_race)
paceline_helper(paceline-race)
