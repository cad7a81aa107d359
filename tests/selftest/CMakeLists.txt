set(programs ${all_programs} paceline-selftest)
paceline_test(selftest_unit_test unit SOURCES answers_test.cpp LINK paceline_selftest)
paceline_test(selftest_program_test program SOURCES program_test.cpp transcript.cpp
  LINK paceline_selftest NEEDS ${programs} race_stand_in)
paceline_test(selftest_extended_test extended SOURCES extended_test.cpp transcript.cpp
  LINK paceline_selftest pretend_gpu_bed NEEDS ${programs})
