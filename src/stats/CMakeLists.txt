paceline_library(paceline_stats SOURCES *.cpp)
