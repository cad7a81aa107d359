paceline_test(experiment_test unit SOURCES *_test.cpp LINK paceline_launch)
paceline_fuzzer(inventory_fuzzer SOURCES inventory_fuzzer.cpp LINK paceline_experiment)
