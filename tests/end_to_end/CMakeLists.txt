add_test(NAME Layers.EachFolderUsesOnlyThoseBeforeIt
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_layers.sh ${PROJECT_SOURCE_DIR}/src ${PACELINE_ROOMS})
add_test(NAME Layers.PlantedBreachesAreFound COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_layers_test.sh)
set_tests_properties(Layers.EachFolderUsesOnlyThoseBeforeIt Layers.PlantedBreachesAreFound PROPERTIES LABELS program)

# Each bed gets one process, since Kubernetes is too slow to start for each test.
paceline_test(clusters_extended_test extended NO_TEST SOURCES clusters/*.cpp LINK attach_test_support cluster_bed paceline_agent
  NEEDS ${all_programs} faulty_job)
foreach(bed Kubernetes Ssh)
  add_test(NAME Clusters.${bed} COMMAND clusters_extended_test --gtest_filter=*${bed}*)
  set_tests_properties(Clusters.${bed} PROPERTIES LABELS extended TIMEOUT 1200)
endforeach()
# The slow tests in which Slurm's release plays no part run on only one of the two.
add_test(NAME Clusters.Slurm COMMAND clusters_extended_test
  --gtest_filter=*Slurm*:-*Lightning*:*EachMpiConnects*:*InAContainer*:*AnAbsence*:*ALateNode*)
add_test(NAME Clusters.SlurmOfDebian13 COMMAND clusters_extended_test --gtest_filter=*Slurm*:-*RealPyTorch*:*RacePasses*)
add_test(NAME Clusters.MpiOnOneMachine COMMAND clusters_extended_test --gtest_filter=*MpiOnOneMachine*)
add_test(NAME CloudaiOnSlurm.OfDebian13 COMMAND cloudai_cluster_test --gtest_filter=*ASmallCase*)
set_tests_properties(Clusters.Slurm Clusters.SlurmOfDebian13 CloudaiOnSlurm.OfDebian13 Clusters.MpiOnOneMachine
  PROPERTIES LABELS extended TIMEOUT 1200)
set_tests_properties(Clusters.SlurmOfDebian13 CloudaiOnSlurm.OfDebian13
  PROPERTIES ENVIRONMENT PACELINE_TEST_SLURM=debian13)

paceline_test(fleet_extended_test extended NO_TEST SOURCES fleet_test.cpp LINK cluster_bed NEEDS ${all_programs})
foreach(bed Slurm Ssh)
  add_test(NAME Fleet.${bed} COMMAND fleet_extended_test --gtest_filter=*${bed}*)
  set_tests_properties(Fleet.${bed} PROPERTIES LABELS extended TIMEOUT 1500)
endforeach()
paceline_test(fleet_program_test program SOURCES fleet_program_test.cpp NEEDS paceline)
