find_package(simdjson REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw)

# What the static node agent needs to watch a running job.
file(GLOB live_sources live.cpp native/clocks.cpp native/life.cpp native/process_file.cpp)
paceline_library(paceline_trace_live SOURCES ${live_sources} PUBLIC paceline_base)

file(GLOB trace_sources CONFIGURE_DEPENDS *.cpp */*.cpp)
list(REMOVE_ITEM trace_sources ${live_sources})
# protozero is headers only, in the system's include folder.
paceline_library(paceline_trace SOURCES ${trace_sources}
  PUBLIC paceline_trace_live paceline_experiment paceline_stats paceline_logs
  PRIVATE simdjson::simdjson PkgConfig::libdw ZLIB::ZLIB Threads::Threads)

target_link_libraries(paceline_trace PRIVATE paceline_yaml fmt::fmt)
paceline_embed(paceline_trace npkit_events.yaml)
add_subdirectory(telemetry/sampler)
