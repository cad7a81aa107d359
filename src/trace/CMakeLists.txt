find_package(simdjson REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw)

# protozero is headers only, in the system's include folder.
paceline_library(paceline_trace SOURCES *.cpp */*.cpp
  PUBLIC paceline_experiment paceline_stats paceline_logs
  PRIVATE simdjson::simdjson PkgConfig::libdw ZLIB::ZLIB Threads::Threads)

target_link_libraries(paceline_trace PRIVATE paceline_yaml fmt::fmt)
paceline_embed(paceline_trace npkit_events.yaml)
add_subdirectory(telemetry/sampler)
