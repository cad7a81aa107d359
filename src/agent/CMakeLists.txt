# The agent links nothing but the C and C++ libraries, so that it can be static.
paceline_library(paceline_agent PUBLIC paceline_job paceline_trace_live)
paceline_embed(paceline_agent tuning_variables.txt)

add_executable(paceline-agent main.cpp)
target_link_libraries(paceline-agent PRIVATE paceline_agent)
if(NOT PACELINE_SANITIZE)
  target_link_options(paceline-agent PRIVATE -static)
  # Before glibc 2.34, a static program that has only a part of this library crashes in the C++ runtime.
  target_link_libraries(paceline-agent PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,pthread>)
endif()
paceline_helper(paceline-agent)
