paceline_test_library(containers_test_support SOURCES containers/project.cpp PUBLIC paceline_job)

paceline_test(launch_test unit SOURCES backends/targets_test.cpp backends/schedulers_test.cpp backends/sealed_stream_test.cpp
  backends/kubernetes_test.cpp fleet_hosts_test.cpp containers/settings_test.cpp
  LINK paceline_launch)
paceline_test(launch_program_test program SOURCES */program_test.cpp
  LINK containers_test_support paceline_agent paceline_rendezvous NEEDS ${all_programs})
paceline_test(outer_launch_test program SOURCES backends/outer_test.cpp
  LINK paceline_launch paceline_rendezvous NEEDS ${all_programs})
paceline_test(placed_extended_test extended ONE_TEST SOURCES placed/*.cpp LINK paceline_launch cluster_bed
  NEEDS ${all_programs})
paceline_test(containers_extended_test extended ONE_TEST SOURCES containers/extended_test.cpp
  LINK containers_test_support paceline_agent NEEDS ${all_programs})
