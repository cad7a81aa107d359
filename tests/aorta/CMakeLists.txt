paceline_test(recipe_test unit SOURCES recipe_test.cpp redactor_test.cpp LINK paceline_compat)
paceline_test(aorta_test program SOURCES command_line_test.cpp bundle_test.cpp LINK paceline_node NEEDS paceline)
paceline_test(aorta_torchrun_test extended SOURCES torchrun_test.cpp NEEDS paceline)
