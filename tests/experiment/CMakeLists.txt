paceline_test(experiment_test unit SOURCES *_test.cpp LINK paceline_launch)
