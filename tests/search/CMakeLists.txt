# Made-up spaces, for the tests and the benchmark.
paceline_library(paceline_search_spaces SOURCES spaces.cpp PUBLIC paceline_simulation)

paceline_test(search_unit_test unit SOURCES file_test.cpp LINK paceline_search_spaces)
paceline_test(search_test program SOURCES planner_test.cpp program_test.cpp
  LINK paceline_search_spaces NEEDS paceline)
