paceline_test_library(mongo_server SOURCES mongo_server.cpp PUBLIC paceline_doors)

paceline_test(madengine_unit_test unit SOURCES job_test.cpp results_test.cpp LINK paceline_doors)
paceline_test(madengine_test program SOURCES program_test.cpp report_test.cpp NEEDS paceline)
paceline_test(madengine_database_test extended SOURCES database_test.cpp LINK mongo_server NEEDS paceline)
paceline_test(madengine_extended_test extended ONE_TEST SOURCES extended_test.cpp
  LINK mongo_server cluster_bed NEEDS ${all_programs})
