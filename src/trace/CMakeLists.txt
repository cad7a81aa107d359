find_package(simdjson REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw)

add_subdirectory(live)
paceline_library(paceline_trace UNITS analysis readers PUBLIC paceline_trace_live paceline_inspect paceline_logs
  PRIVATE simdjson::simdjson PkgConfig::libdw ZLIB::ZLIB Threads::Threads)
paceline_embed(paceline_trace npkit_events.yaml)
