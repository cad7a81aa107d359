add_subdirectory(settings)
paceline_library(paceline_race PUBLIC paceline_race_settings paceline_rendezvous paceline_stats
  PRIVATE fmt::fmt-header-only ${CMAKE_DL_LIBS})
# These files loop over whole buffers, which GCC 12 vectorises only at -O3.
set_source_files_properties(numbers.cpp payloads.cpp PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)

add_executable(paceline-race main.cpp)
target_link_libraries(paceline-race PRIVATE paceline_race)
paceline_helper(paceline-race)
