paceline_test(madengine_unit_test unit SOURCES job_test.cpp LINK paceline_compat)
paceline_test(madengine_program_test program SOURCES program_test.cpp NEEDS paceline)

# One test to CTest, so that each bed starts once.
paceline_development_program(madengine_extended_test test-bin SOURCES extended_test.cpp ../clusters/beds/bed.cpp
  LINK paceline_mongo_server paceline_node GTest::gmock GTest::gtest_main
  NEEDS paceline paceline-race paceline-recorder paceline-telemetry)
target_compile_options(madengine_extended_test PRIVATE -O0)
add_test(NAME madengine_extended_test COMMAND madengine_extended_test)
set_tests_properties(madengine_extended_test PROPERTIES LABELS extended TIMEOUT 1200)
add_dependencies(extended_tests madengine_extended_test)
