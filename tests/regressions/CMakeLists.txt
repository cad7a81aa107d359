# Seeded comparisons and histories, for the tests and the benchmark.
paceline_library(paceline_simulated_runs SOURCES simulated_runs.cpp PUBLIC paceline_report)
target_include_directories(paceline_simulated_runs PUBLIC ${PROJECT_SOURCE_DIR}/tests)

paceline_test(comparison_test unit SOURCES comparison_test.cpp LINK paceline_simulated_runs)
paceline_test(regressions_test program SOURCES program_test.cpp LINK paceline_report NEEDS paceline)
