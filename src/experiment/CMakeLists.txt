paceline_library(paceline_experiment PUBLIC paceline_job fmt::fmt PRIVATE PkgConfig::RE2)
paceline_embed(paceline_experiment mitigations.yaml)
paceline_embed(paceline_experiment profilers.yaml)
