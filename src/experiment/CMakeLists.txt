paceline_library(paceline_experiment SOURCES *.cpp PUBLIC paceline_yaml fmt::fmt)
