paceline_test_library(report_samples SOURCES samples.cpp PUBLIC paceline_report paceline_simulation trace_simulation)
# Seeded comparisons and histories, for the tests and the benchmark.
paceline_library(paceline_simulated_runs SOURCES compare/simulated_runs.cpp PUBLIC paceline_report)

paceline_test(report_test unit SOURCES page_test.cpp compare/comparison_test.cpp compare/divergence_test.cpp
  bundle/redactor_test.cpp LINK report_samples paceline_simulated_runs)
paceline_test(report_program_test program SOURCES report_test.cpp compare/program_test.cpp bundle/bundle_test.cpp
  stacks_test.cpp status/status_test.cpp LINK report_samples NEEDS paceline paceline-telemetry paceline-recorder faulty_job)
paceline_test(browser_test extended SOURCES browser_test.cpp LINK report_samples NEEDS paceline)
paceline_test(fleet_report_test unit SOURCES fleet_test.cpp LINK paceline_report paceline_simulated_fleet)
