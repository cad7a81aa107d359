find_package(simdjson REQUIRED)
find_package(ZLIB REQUIRED)

add_subdirectory(live)
paceline_library(paceline_trace UNITS analysis readers PUBLIC paceline_trace_live paceline_inspect paceline_logs
  PRIVATE simdjson::simdjson ZLIB::ZLIB Threads::Threads)
paceline_embed(paceline_trace npkit_events.yaml)
