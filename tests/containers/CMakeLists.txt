paceline_library(containers_test_support SOURCES project.cpp PUBLIC paceline_test_support paceline_job)
target_compile_options(containers_test_support PRIVATE -O0)
set(programs paceline paceline-agent paceline-race paceline-telemetry paceline-recorder)

paceline_test(containers_unit_test unit SOURCES settings_test.cpp LINK paceline_launch)
paceline_test(containers_program_test program SOURCES program_test.cpp LINK containers_test_support NEEDS ${programs})

# One test to CTest, so that the bed starts once.
paceline_development_program(containers_extended_test test-bin SOURCES extended_test.cpp
  LINK containers_test_support paceline_node GTest::gmock GTest::gtest_main NEEDS ${programs})
target_compile_options(containers_extended_test PRIVATE -O0)
add_test(NAME containers_extended_test COMMAND containers_extended_test)
set_tests_properties(containers_extended_test PROPERTIES LABELS extended TIMEOUT 900)
add_dependencies(extended_tests containers_extended_test)
