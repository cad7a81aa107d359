# The files of made-up nodes, for these tests and the engine's.
paceline_test_library(made_node SOURCES made_node.cpp PUBLIC paceline_base)
paceline_test(hardware_readers_test unit SOURCES readers_test.cpp LINK paceline_inspect_hardware made_node)
