# What runs on a node. It links nothing but the C and C++ libraries, so that the agent can be static.
file(GLOB agent_sources CONFIGURE_DEPENDS agent/*.cpp)
list(FILTER agent_sources EXCLUDE REGEX "/main\\.cpp$")
paceline_library(paceline_node SOURCES ${agent_sources} PUBLIC paceline_job paceline_trace_live)

add_executable(paceline-agent agent/main.cpp)
target_link_libraries(paceline-agent PRIVATE paceline_node)
if(NOT PACELINE_SANITIZE)
  target_link_options(paceline-agent PRIVATE -static)
endif()
paceline_helper(paceline-agent)

file(GLOB launch_sources CONFIGURE_DEPENDS *.cpp */*.cpp backends/*/*.cpp)
list(FILTER launch_sources EXCLUDE REGEX "/agent/[^/]*$")
paceline_library(paceline_launch SOURCES ${launch_sources}
  PUBLIC paceline_node paceline_experiment PRIVATE paceline_trace paceline_race_rank paceline_stats)
add_dependencies(paceline_launch paceline-agent)
