paceline_test(driver_test program SOURCES *_test.cpp LINK paceline_simulation NEEDS ${all_programs} faulty_job)
