# A program of its own, so that a vendor's library that hangs or crashes takes nothing else with it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(paceline-telemetry ${sources})
paceline_unite(paceline-telemetry)
target_link_libraries(paceline-telemetry PRIVATE paceline_trace_live fmt::fmt-header-only Threads::Threads)
# It runs on nodes where Paceline's libraries are not installed.
if(NOT PACELINE_SANITIZE)
  target_link_options(paceline-telemetry PRIVATE -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL)
endif()
paceline_helper(paceline-telemetry)
