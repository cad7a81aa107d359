paceline_test(driver_test program SOURCES *_test.cpp LINK paceline_simulation NEEDS ${all_programs} faulty_job)
paceline_test(bisect_git_test program SOURCES bisect/bisect_git_test.cpp NEEDS paceline)
paceline_test(bisect_cluster_test extended ONE_TEST SOURCES bisect/bisect_cluster_test.cpp LINK cluster_bed
  NEEDS ${all_programs})
