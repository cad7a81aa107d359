paceline_library(paceline_race SOURCES config.cpp PUBLIC paceline_experiment)
