# Simulated experiments and made-up search spaces, for the tests and the benchmarks.
paceline_library(paceline_simulation SOURCES simulation.cpp search/spaces.cpp PUBLIC paceline_engine)

paceline_test(engine_test unit SOURCES verdict_test.cpp remedy_test.cpp slow_trials_test.cpp search/file_test.cpp
  LINK paceline_simulation)
paceline_test(workload_rules_test unit SOURCES apply_workload_test.cpp performance_test.cpp LINK paceline_engine)
paceline_test(run_loop_test unit SOURCES run_loop_test.cpp hang_watch_test.cpp fake_backend.cpp LINK paceline_engine)
# The planners' tests simulate thousands of experiments, which is too slow under the sanitizers.
paceline_test(planner_test program SOURCES planner_test.cpp search/planner_test.cpp search/program_test.cpp
  LINK paceline_simulation NEEDS paceline)
paceline_test(screen_test program SOURCES screen_test.cpp LINK paceline_simulation NEEDS paceline)
paceline_library(bisect_simulation SOURCES bisect_simulation.cpp PUBLIC paceline_simulation)
paceline_test(bisect_planner_test program SOURCES bisect_test.cpp LINK bisect_simulation)
paceline_library(paceline_simulated_fleet SOURCES fleet/simulated_fleet.cpp PUBLIC paceline_engine)
paceline_test(fleet_test program SOURCES fleet/fleet_test.cpp LINK paceline_simulated_fleet)
