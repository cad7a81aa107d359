paceline_test(cloudai_files_test unit SOURCES files_test.cpp LINK paceline_compat)
paceline_test(cloudai_test program SOURCES project.cpp command_line_test.cpp reports_test.cpp
  LINK paceline_toml NEEDS paceline)
paceline_test(cloudai_cluster_test extended SOURCES project.cpp cluster_test.cpp ../clusters/beds/bed.cpp
  LINK paceline_toml paceline_node NEEDS paceline paceline-race paceline-recorder paceline-telemetry)
paceline_fuzzer(cloudai_fuzzer SOURCES cloudai_fuzzer.cpp LINK paceline_compat)
