paceline_test(aorta_unit_test unit SOURCES recipe_test.cpp LINK paceline_doors)
paceline_test(aorta_test program SOURCES command_line_test.cpp LINK paceline_agent NEEDS paceline paceline-race)
paceline_test(aorta_torchrun_test extended SOURCES torchrun_test.cpp NEEDS paceline)
