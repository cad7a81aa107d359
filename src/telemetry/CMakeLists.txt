# A program of its own, so that a vendor's library that hangs or crashes takes nothing else with it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(paceline-telemetry ${sources})
paceline_unite(paceline-telemetry)
target_link_libraries(paceline-telemetry PRIVATE paceline_inspect_hardware paceline_trace_live
  fmt::fmt-header-only Threads::Threads)
paceline_helper(paceline-telemetry)
