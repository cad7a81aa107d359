paceline_test_library(race_test_support SOURCES ranks.cpp PUBLIC paceline_race rendezvous_test_support)

paceline_test(race_unit_test unit SOURCES settings_test.cpp detector_test.cpp session_test.cpp
  LINK race_test_support)
paceline_test(race_program_test program SOURCES program_test.cpp libraries_test.cpp
  LINK race_test_support NEEDS paceline paceline-race race_stand_in race_needy)
paceline_test(checks_test program SOURCES checks_test.cpp
  LINK race_test_support paceline_workloads NEEDS ${all_programs} race_stand_in)
paceline_test(race_extended_test extended SOURCES extended_test.cpp
  LINK race_test_support NEEDS paceline paceline-race race_stand_in)
