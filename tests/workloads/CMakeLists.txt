paceline_test(catalogue_test unit SOURCES catalogue_test.cpp LINK paceline_workloads)
paceline_test(workloads_test program SOURCES program_test.cpp LINK paceline_workloads paceline_agent NEEDS ${all_programs})
