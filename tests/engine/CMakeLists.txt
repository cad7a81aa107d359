# Thousands of simulated experiments, for the tests and the benchmark.
paceline_library(paceline_simulation SOURCES simulation.cpp PUBLIC paceline_engine)
target_include_directories(paceline_simulation PUBLIC ${PROJECT_SOURCE_DIR}/tests)

paceline_test(engine_test unit SOURCES statistics_test.cpp verdict_test.cpp remedy_test.cpp slow_trials_test.cpp LINK paceline_simulation)
paceline_test(users_text_test program SOURCES secrets_test.cpp params_test.cpp LINK paceline_base NEEDS paceline)
paceline_test(run_test program SOURCES planner_test.cpp run_test.cpp resume_test.cpp full_disk_test.cpp traced_run_test.cpp
  advice_test.cpp LINK paceline_simulation NEEDS paceline)
