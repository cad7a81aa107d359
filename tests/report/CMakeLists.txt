paceline_library(report_samples SOURCES samples.cpp PUBLIC paceline_report paceline_simulation trace_simulation)
target_compile_options(report_samples PRIVATE -O0)

paceline_test(page_test unit SOURCES page_test.cpp LINK report_samples)
paceline_test(report_test program SOURCES report_test.cpp LINK report_samples NEEDS paceline paceline-recorder faulty_job)
paceline_test(browser_test extended SOURCES browser_test.cpp LINK report_samples NEEDS paceline)
