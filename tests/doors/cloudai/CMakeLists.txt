paceline_test_library(cloudai_test_support SOURCES project.cpp)

paceline_test(cloudai_unit_test unit SOURCES files_test.cpp LINK paceline_doors)
paceline_test(cloudai_test program SOURCES command_line_test.cpp reports_test.cpp same_judge_test.cpp
  LINK cloudai_test_support NEEDS paceline)
paceline_test(cloudai_cluster_test extended SOURCES cluster_test.cpp
  LINK cloudai_test_support cluster_bed paceline_agent NEEDS ${all_programs})
paceline_fuzzer(cloudai_fuzzer SOURCES cloudai_fuzzer.cpp LINK paceline_doors)
