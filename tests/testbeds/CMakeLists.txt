paceline_test_library(cluster_bed SOURCES bed.cpp)
