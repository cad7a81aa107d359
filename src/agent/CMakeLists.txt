# The agent links nothing but zlib, libdw and the C and C++ libraries, so that it can be static. A program with the
# property PACELINE_STATIC gets zlib's archive, and any other the shared library.
find_package(ZLIB REQUIRED)
find_library(PACELINE_ZLIB_ARCHIVE libz.a REQUIRED)
paceline_library(paceline_agent PUBLIC paceline_inspect paceline_job paceline_trace_live
  PRIVATE $<IF:$<BOOL:$<TARGET_PROPERTY:PACELINE_STATIC>>,${PACELINE_ZLIB_ARCHIVE},ZLIB::ZLIB>)
paceline_embed(paceline_agent tuning_variables.txt)

add_executable(paceline-agent main.cpp)
target_link_libraries(paceline-agent PRIVATE paceline_agent)
if(NOT PACELINE_SANITIZE)
  set_target_properties(paceline-agent PROPERTIES PACELINE_STATIC ON)
  target_link_options(paceline-agent PRIVATE -static)
  # Before glibc 2.34, a static program that has only a part of this library crashes in the C++ runtime.
  target_link_libraries(paceline-agent PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,pthread>)
endif()
paceline_helper(paceline-agent)
