paceline_library(paceline_engine SOURCES *.cpp planners/*.cpp verdicts/*.cpp
  PUBLIC paceline_launch paceline_stats PRIVATE paceline_logs paceline_trace)
