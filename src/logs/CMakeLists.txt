paceline_library(paceline_logs PUBLIC paceline_experiment paceline_stats PRIVATE PkgConfig::RE2)
paceline_embed(paceline_logs signatures.yaml)
