# What the static node agent shares with the engine.
paceline_library(paceline_job SOURCES job/*.cpp PUBLIC paceline_base)

paceline_library(paceline_experiment SOURCES *.cpp
  PUBLIC paceline_job paceline_yaml fmt::fmt PRIVATE PkgConfig::RE2)
paceline_embed(paceline_experiment mitigations.yaml)
paceline_embed(paceline_experiment profilers.yaml)
