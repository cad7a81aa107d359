# The workload's settings are all that `paceline` itself needs of it.
paceline_library(paceline_race_settings PUBLIC paceline_base)
