paceline_test_library(rendezvous_test_support SOURCES reserved_port.cpp PUBLIC paceline_rendezvous)

paceline_test(rendezvous_test unit SOURCES *_test.cpp LINK rendezvous_test_support)
