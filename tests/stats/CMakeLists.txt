paceline_test(stats_test unit SOURCES *_test.cpp LINK paceline_simulation)
