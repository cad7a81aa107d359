# Optimised, unlike the tests, since it plays thousands of ranks.
paceline_library(trace_simulation SOURCES simulation/*.cpp PUBLIC paceline_trace)
target_include_directories(trace_simulation PUBLIC .)

paceline_test(trace_test unit SOURCES *_test.cpp LINK trace_simulation)
paceline_test(trace_simulation_test program SOURCES program/simulation_test.cpp LINK trace_simulation)
