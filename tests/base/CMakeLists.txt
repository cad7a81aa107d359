paceline_test(base_test unit SOURCES *_test.cpp)
