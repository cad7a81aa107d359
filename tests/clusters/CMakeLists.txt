paceline_test(clusters_unit_test unit SOURCES targets_test.cpp schedulers_test.cpp LINK paceline_launch)

# One process for each bed, since Kubernetes is too slow to start for each test.
paceline_development_program(clusters_extended_test test-bin SOURCES beds/*.cpp
  LINK paceline_test_support GTest::gmock GTest::gtest_main
  NEEDS paceline paceline-race paceline-recorder paceline-telemetry)
target_compile_options(clusters_extended_test PRIVATE -O0)
add_dependencies(extended_tests clusters_extended_test)
foreach(bed Slurm Kubernetes Ssh)
  add_test(NAME Clusters.${bed} COMMAND clusters_extended_test --gtest_filter=*${bed}*)
  set_tests_properties(Clusters.${bed} PROPERTIES LABELS extended TIMEOUT 1200)
endforeach()

paceline_test(clusters_program_test program SOURCES program_test.cpp LINK paceline_node
  NEEDS paceline paceline-race paceline-recorder paceline-telemetry)
paceline_fuzzer(inventory_fuzzer SOURCES inventory_fuzzer.cpp LINK paceline_experiment)
