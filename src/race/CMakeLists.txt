# The settings are all that `paceline` itself needs.
paceline_library(paceline_race SOURCES config*.cpp PUBLIC paceline_experiment)

find_library(GLOO_LIBRARY gloo REQUIRED)
file(GLOB rank_sources CONFIGURE_DEPENDS *.cpp device/*.cpp meeting/*.cpp transport/*.cpp)
list(FILTER rank_sources EXCLUDE REGEX "/config[a-z_]*\\.cpp$")
paceline_library(paceline_race_rank SOURCES ${rank_sources}
  PUBLIC paceline_race paceline_stats Threads::Threads PRIVATE ${GLOO_LIBRARY} ${CMAKE_DL_LIBS})

# The loops over whole buffers. GCC 12 vectorises them only at -O3.
set_source_files_properties(numbers.cpp payloads.cpp PROPERTIES COMPILE_OPTIONS -O3)

add_executable(paceline-race program/main.cpp)
target_link_libraries(paceline-race PRIVATE paceline_race_rank)
paceline_helper(paceline-race)
